"""Determined from a bundle, on two nodes that reach only each other."""

import json

import pytest

from tests.e2e.air_gap import Outside, cut_off, reached
from tests.e2e.test_air_gap import LEFTOVERS
from tests.e2e.test_platform_determined import Cluster, messages
from tests.lab.shell import run as on_host

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(lab, tmp_path):
    cluster = Cluster(lab, tmp_path / "inside")
    try:
        cluster.start()
        for node, peer in ((cluster.cpu, cluster.gpu), (cluster.gpu, cluster.cpu)):
            cut_off(node)
            rule = ("ip", "-netns", lab.network.namespace(node.name).name, "rule", "add")
            on_host(*rule, "priority", 10, "to", peer.address, "lookup", "main")
        yield cluster
    finally:
        cluster.remove()


def test_a_bare_master_and_a_gpu_node_become_a_cluster(cluster, lab, tmp_path):
    surveyed = cluster.provision("plan", "--save-survey", "surveys")
    assert "docker-install" in surveyed.changes("cpu01"), surveyed
    outside = Outside(lab, tmp_path / "outside")
    surveys = ("-i", cluster.inventory, "--from-survey", cluster.folder / "surveys")
    bundle = outside.create("site.bundle", *surveys, "-e", json.dumps(cluster.settings))

    options = ("--bundle", bundle, "--trust", outside.trust)
    first = cluster.provision(*options)
    assert first.states == {"gpu01": "changed", "cpu01": "changed"}, first
    assert {"docker-install", "image-load"} <= set(first.nodes["cpu01"]["applied"])
    assert "JupyterLab ran on a GPU" in messages(first, "cpu01")
    again = cluster.provision("plan", *options)
    assert (again.status, again.changes("cpu01"), again.changes("gpu01")) == (0, [], []), again
    for node in (cluster.cpu, cluster.gpu):
        assert (reached(node), node.run(LEFTOVERS).stdout) == ([], "")
