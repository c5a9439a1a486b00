"""A new device plugin, on two nodes whose GPUs the real control plane hands out."""

import json

from provisioner.platforms.kubernetes.objects import PLUGIN_LABEL
from tests.e2e.test_platform_kubernetes import UNREACHABLE
from tests.platforms.kubernetes import Cluster


def test_a_plugin_that_does_not_start_reaches_one_node_and_is_taken_back(site):
    nodes, cluster = site.boot("converged", "converged"), Cluster(site.lab, "canary").up()

    def provision(**more):
        given = {"provision_platforms": ["kubernetes"], "provision_engine": "containerd"}
        return site.provision("--yes", "-e", json.dumps(given | cluster.settings() | more))

    def plugins():
        return [cluster.node(node.name)["metadata"]["labels"][PLUGIN_LABEL] for node in nodes]

    try:
        for node in nodes:
            cluster.join(node)
        first = provision()
        assert set(first.states.values()) == {"changed"}, first
        before = plugins()
        bad = provision(
            provision_kubernetes_plugin_image=UNREACHABLE, provision_kubernetes_timeout=8
        )
        assert sorted(bad.states.values()) == ["failed", "skipped"], bad
        assert plugins() == before
    finally:
        cluster.down()
