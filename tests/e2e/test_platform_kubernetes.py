"""The platform kubernetes, on the real control plane and containerd.

The tests share two nodes, and each leaves them to the next. gpu01 is the cluster's `worker-1`.
gpu02 is the GPU Operator's: its driver is in a container, and someone else's plugin serves it.
"""

import json
import shutil
import socket

import pytest

from provisioner.builder.context import BuildContext
from provisioner.builder.downloads import Downloads
from provisioner.builder.images import fetch_image
from provisioner.builder.urls import RepoMap
from provisioner.bundle.manifest import Contents
from provisioner.bundle.progress import Reporter
from provisioner.bundle.writer import write_bundle
from provisioner.platforms.kubernetes.kubectl import Kubectl, KubectlFailed
from provisioner.platforms.kubernetes.objects import PLUGIN_LABEL, SOCKETS
from tests.e2e.conftest import Site
from tests.lab.shell import wait_until
from tests.platforms.kubernetes import Cluster, tools

UNREACHABLE = "registry.example/nvidia/k8s-device-plugin:v0.20.0"
OPERATORS = "nvidia.com/gpu.deploy.device-plugin"
INTO_A_CONTAINER = """set -e
root=/run/nvidia/driver
mkdir -p $root /run/nvidia/validations /opt/bin
mount --rbind / $root && mount --make-rprivate $root
mount --bind /usr/bin $root/opt/bin && mount -t tmpfs none $root/usr/bin
(cd $root/usr/bin && for name in $(ls /usr/bin); do echo /opt/bin/$name; done | xargs ln -st .)
cp --remove-destination /usr/bin/nvidia-smi $root/usr/bin/
"""


def their_plugin(image, **more):
    container = {"name": "c", "image": image, "volumeMounts": [{"name": "s", "mountPath": SOCKETS}]}
    pod = {
        "nodeSelector": {OPERATORS: "true"},
        "containers": [container],
        "volumes": [{"name": "s", "hostPath": {"path": SOCKETS}}],
    }
    labels = {"app": "theirs"}
    template = {"metadata": {"labels": labels}, "spec": pod | more}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "nvidia-device-plugin-daemonset", "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }


class Shared(Site):
    def __init__(self, lab, folder):
        super().__init__(lab, folder)
        self.cluster = Cluster(lab, "tests").up()
        self.kubectl = Kubectl(str(self.cluster.kubeconfig), None, str(tools() / "kubectl"))

    def run(self, *arguments, limit="gpu01", **settings):
        given = {"provision_platforms": ["kubernetes"], "provision_engine": "containerd"}
        given |= self.cluster.settings() | {f"provision_{k}": v for k, v in settings.items()}
        return self.provision(*arguments, "--limit", limit, "-e", json.dumps(given))

    def offers(self, name):
        found = self.cluster.node(name)["status"]["allocatable"]
        return {kind: count for kind, count in found.items() if "/" in kind and count != "0"}

    def plugins(self):
        return [
            each["metadata"]["name"] for each in self.kubectl.items("daemonsets", "kube-system")
        ]


@pytest.fixture(scope="module")
def shared(lab, tmp_path_factory):
    site = Shared(lab, tmp_path_factory.mktemp("site"))
    first, _ = site.boot("converged", "converged")
    site.cluster.join(first, "worker-1")
    yield site
    site.cluster.down()
    lab.remove(*site.names)


def message(result, name):
    return " ".join(f"{each['message']} {each['fix']}" for each in result.nodes[name]["findings"])


def test_the_client_names_what_is_wrong_with_a_kubeconfig(shared, tmp_path):
    good, record = shared.cluster.kubeconfig.read_text(), shared.cluster.record
    token, authority = record["tokens"]["admin"], str(shared.cluster.folder / "ca.crt")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = good.replace(f":{record['api']}", f":{closed.getsockname()[1]}")
        for text, context, code in (
            (good, "staging", "kubeconfig-unusable"),
            (good[:-20], None, "kubeconfig-unusable"),
            (
                good.replace(authority, str(shared.lab.services.authority)),
                None,
                "kubeconfig-unusable",
            ),
            (good.replace(token, f"{token}0"), None, "cluster-login-refused"),
            (good, "ops", "cluster-right-refused"),
            (nobody, None, "cluster-unreachable"),
        ):
            (tmp_path / "config").write_text(text)
            with pytest.raises(KubectlFailed) as failed:
                Kubectl(str(tmp_path / "config"), context, shared.kubectl.client).items("nodes")
            assert failed.value.finding.code == code, failed.value.finding
            assert token not in repr(failed.value.finding)


def test_a_refused_right_or_a_node_outside_the_cluster_changes_nothing(shared):
    kinds = "--resource=nodes,daemonsets,runtimeclasses,pods"
    shared.cluster.kubectl("create", "clusterrole", "reader", "--verb=get,list", kinds)
    shared.cluster.kubectl(
        "create", "clusterrolebinding", "r", "--clusterrole=reader", "--user=ops"
    )

    result = shared.run(limit="all", kubernetes_context="ops")
    assert result.states == {"gpu01": "blocked", "gpu02": "blocked"}, result
    assert result.codes("gpu01") == ["cluster-right-refused"]
    assert "patch nodes" in message(result, "gpu01")
    assert result.codes("gpu02") == ["kubernetes-node-absent"]
    assert "nvidia" not in shared.lab.node("gpu01").run("containerd config dump").stdout
    assert shared.plugins() == []


def test_a_plugin_that_cannot_start_gives_its_own_reason(shared):
    shared.cluster.join(shared.lab.node("gpu02"))
    result = shared.run(limit="all", kubernetes_plugin_image=UNREACHABLE, kubernetes_timeout=10)
    assert result.codes("gpu01") == ["kubernetes-gpus-missing"], result
    assert f'ErrImagePull: failed to pull "{UNREACHABLE}"' in message(result, "gpu01")
    assert shared.offers("worker-1") == {}


@pytest.fixture
def bundle(lab, tmp_path, monkeypatch):
    authority = tmp_path / f".config/containers/certs.d/{lab.services.registry}/ca.crt"
    authority.parent.mkdir(parents=True)
    shutil.copy(lab.services.authority, authority)
    reporter, mapped = (
        Reporter(),
        RepoMap.parse([f"registry.example=https://{lab.services.registry}"]),
    )
    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(tmp_path))
        downloads = Downloads(tmp_path / "cache", reporter)
        context = BuildContext(tmp_path, tmp_path / "cache", downloads, mapped, reporter)
        fetched = [
            fetch_image(n, "x86_64", context) for n in (UNREACHABLE, lab.services.test_image)
        ]
    blobs = {checksum: blob for _, own in fetched for checksum, blob in own.items()}
    contents = Contents(images=[image for image, _ in fetched])
    made = write_bundle(tmp_path / "site.bundle", contents, blobs, reporter=reporter)
    return "--bundle", made.name, "--digest", made.id


def test_a_bundle_brings_the_plugin_to_the_nodes_of_the_run_alone(shared, bundle):
    (old,) = shared.plugins()
    result = shared.run(*bundle, kubernetes_plugin_image=UNREACHABLE)
    assert result.states == {"gpu01": "changed"}, result
    assert shared.offers("worker-1") == {"nvidia.com/gpu": "2"}
    (pod,) = shared.kubectl.items("pods", fields="spec.nodeName=worker-1")
    assert pod["spec"]["containers"][0]["imagePullPolicy"] == "Never"
    assert old in shared.plugins()
    assert old.endswith(shared.cluster.node("gpu02")["metadata"]["labels"][PLUGIN_LABEL])


@pytest.mark.slow
def test_a_mig_layout_replaces_the_plugin(shared):
    before = set(shared.plugins())
    result = shared.run("--yes", "--reboot", mig={"0": ["3g.20gb", "3g.20gb"]})
    assert result.states == {"gpu01": "changed"}, result
    assert shared.offers("worker-1") == {"nvidia.com/gpu": "1", "nvidia.com/mig-3g.20gb": "2"}
    assert len(before - set(shared.plugins())) == 1


@pytest.mark.slow
def test_a_node_of_the_gpu_operator_is_only_verified(shared):
    cluster, node = shared.cluster, shared.lab.node("gpu02")
    cluster.kubectl("label", "node", "gpu02", f"{PLUGIN_LABEL}-", f"{OPERATORS}=true")
    shared.kubectl.apply(their_plugin(cluster.plugin_image))
    node.run(INTO_A_CONTAINER)
    failed = shared.run("verify", limit="gpu02", kubernetes_timeout=10)
    assert failed.codes("gpu02") == ["kubernetes-gpus-missing", "gpu-operator-managed"], failed
    assert "CrashLoopBackOff" in message(failed, "gpu02")
    assert "invalid device discovery strategy" in message(failed, "gpu02")
    assert "runtimeClassName" in message(failed, "gpu02")

    shared.kubectl.apply(their_plugin(cluster.plugin_image, runtimeClassName="nvidia"))
    assert wait_until(lambda: shared.offers("gpu02"), 60)
    node.run("rm /usr/bin/nvidia-smi /usr/lib/*/libcuda.so*")
    columns = "custom-columns=NAME:metadata.name,EDITS:metadata.generation,LABELS:metadata.labels"
    listing = ("get", "daemonsets,nodes", "--all-namespaces", f"--output={columns}")
    before = cluster.kubectl(*listing).stdout
    result = shared.run(limit="gpu02")
    assert (result.states, result.changes("gpu02")) == ({"gpu02": "ok"}, []), result
    assert cluster.kubectl(*listing).stdout == before


def test_no_token_reached_a_log(shared):
    logs = "".join(path.read_text() for path in shared.folder.glob("provision/*.log"))
    assert "worker-1" in logs
    assert not [token for token in shared.cluster.record["tokens"].values() if token in logs]
