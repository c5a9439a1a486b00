"""A release's life, with the real Helm and the real API server. The scenario has InfiniBand."""

import base64
import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from provisioner.platforms.wmlce import apply as wmlce
from provisioner.platforms.wmlce.facts import Chart
from provisioner.settings.validate import validate
from provisioner.stages.state import Record
from tests.lab import conda
from tests.platforms.kubernetes import Cluster, tools
from tests.platforms.wmlce.site import CHART, start

SECRET = "/api/v1/namespaces/training/secrets/sshkeys-secret"


@pytest.fixture(scope="module")
def cluster(lab):
    cluster = Cluster(lab, "release")
    cluster.given = start(cluster, [])
    yield cluster
    cluster.down()


@pytest.fixture(scope="module")
def repository(cluster, tmp_path_factory):
    """Its URL. It has the versions 1.0.0 and 1.1.0."""
    folder = tmp_path_factory.mktemp("charts")
    for version in ("1.0.0", "1.1.0"):
        cluster.helm("package", CHART, f"--version={version}", f"--destination={folder}")
    cluster.helm("repo", "index", folder)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def helm_3():
    return conda.environment("kubernetes-helm=3.19.0") / "bin/helm"


@pytest.fixture
def reach(cluster, tmp_path, monkeypatch):
    """The controller's side alone."""
    monkeypatch.setenv("HOME", str(tmp_path))

    def reach(**more):
        settings = validate(cluster.given | {f"provision_{k}": v for k, v in more.items()})
        return wmlce.Cluster(Record(name="gpu01", mode="apply", settings=settings))

    return reach


@pytest.mark.slow
def test_a_release_is_installed_changed_explained_and_removed(site, cluster, repository):
    (node,) = site.boot("converged")
    cluster.join(node)
    settings = cluster.given | {"provision_wmlce_benchmark": True, "provision_approve": True}
    settings |= {"provision_wmlce_chart": "ibm-wmlce", "provision_wmlce_repo_url": repository}

    def provision(*arguments, **more):
        settings.update({f"provision_wmlce_{name}": value for name, value in more.items()})
        (site.inventory / "wmlce.yml").write_text(
            json.dumps({"all": {"hosts": {"gpu01": settings}}})
        )
        return site.provision(*arguments, env={"HOME": str(site.folder)})

    def said(result, code):
        (finding,) = (each for each in result.nodes["gpu01"]["findings"] if each["code"] == code)
        return finding["message"]

    first = provision("-vvv")
    assert first.states == {"gpu01": "changed"}, first
    assert "570.62 images/s on 1 pod (tcp)" in said(first, "wmlce-benchmark")
    key = cluster.api("GET", SECRET)["data"]["id_rsa"]
    traces = (key[:80], base64.b64decode(key).decode().splitlines()[1])
    left = [path.read_text(errors="replace") for path in site.folder.rglob("*") if path.is_file()]
    assert not any(trace in text for trace in traces for text in (*left, repr(first)))

    stuck = provision(image=f"{cluster.lab.services.registry}/wmlce:typo", timeout=20)
    assert stuck.states == {"gpu01": "failed"}, stuck
    assert "ErrImagePull" in said(stuck, "wmlce-pods-not-ready")

    moved = provision(
        mode="host-network", image=cluster.given["provision_wmlce_image"], timeout=240
    )
    assert moved.changes("gpu01") == ["wmlce-upgrade"], moved
    assert "(host-network)" in said(moved, "wmlce-benchmark")

    removed = provision(state="absent")
    assert removed.nodes["gpu01"]["applied"] == ["wmlce-remove"], removed
    assert not cluster.kubectl("get", "statefulsets", "--namespace=training").stdout
    assert cluster.api("GET", SECRET)["data"]["id_rsa"] == key


def test_the_pods_keep_to_the_inventory_and_an_upgrade_waits_for_their_job(site):
    (node,) = site.boot("converged")
    cluster = Cluster(site.lab, "placement")
    try:
        given = start(cluster, [node])
        # A GPU node outside the inventory, which no kubelet runs.
        room = {"cpu": "640", "memory": "5120Gi", "pods": "110", "nvidia.com/gpu": "8"}
        far = {"metadata": {"name": "far"}, "status": {"capacity": room, "allocatable": room}}
        cluster.api("POST", "/api/v1/nodes", far)

        def provision(*arguments, **more):
            settings = json.dumps(given | {f"provision_wmlce_{k}": v for k, v in more.items()})
            home = {"HOME": str(site.folder)}
            return site.provision("--yes", *arguments, "-e", settings, env=home)

        def pod():
            (only,) = cluster.api("GET", "/api/v1/namespaces/training/pods")["items"]
            return only

        first = provision()
        assert first.states == {"gpu01": "changed"}, first
        before = pod()
        labels = cluster.node("gpu01")["metadata"]["labels"]
        assert before["spec"]["nodeSelector"] == {"gputype": labels["gputype"]}

        node.run("systemd-run --unit job sh -c 'exec sleep 1h </dev/nvidia0'")
        late = provision("--drain-timeout", "2", ssh_port=2201)
        assert (late.states, late.codes("gpu01")[0]) == ({"gpu01": "pending"}, "drain-timeout"), (
            late
        )
        assert pod()["metadata"]["uid"] == before["metadata"]["uid"]
    finally:
        cluster.down()


@pytest.mark.parametrize(
    "helm", [pytest.param(helm_3, marks=pytest.mark.slow), lambda: tools() / "helm"], ids=["3", "4"]
)
def test_an_upgrade_keeps_what_the_operator_gave_the_release(cluster, reach, repository, helm):
    given = {"wmlce_chart": "ibm-wmlce", "wmlce_repo_url": repository, "wmlce_namespace": "default"}
    own = reach(wmlce_helm=str(helm()), **given)
    assert own.look().release is None
    own.create_secret()
    key = cluster.api("GET", SECRET.replace("training", "default"))["data"]
    own.create_secret()
    assert cluster.api("GET", SECRET.replace("training", "default"))["data"] == key

    values = {"paiDistributed": {"mode": True, "sshKeySecret": "sshkeys-secret"}}
    own.deploy("1.0.0", values | {"persistence": {"enabled": True}})
    own.give_runtime("nvidia")
    observed = own.look()
    assert (observed.release.chart, observed.chart.version) == ("ibm-wmlce-1.0.0", "1.0.0")
    assert observed.secret_keys == ("id_rsa", "id_rsa.pub")
    assert reach(upgrade=True, **given).look().chart == Chart(name="ibm-wmlce", version="1.1.0")

    own.deploy("1.1.0", {"paiDistributed": {"sshPort": 2200}})
    claim = "/api/v1/namespaces/default/persistentvolumeclaims/ddl-instance-ibm-wmlce"
    assert "deletionTimestamp" not in cluster.api("GET", claim)["metadata"]
    assert own.workers()[0]["spec"]["template"]["spec"]["runtimeClassName"] == "nvidia"
    own.helm.remove()
    assert own.look().release is None
    cluster.api("PATCH", claim, {"metadata": {"finalizers": None}})  # no controller here does


@pytest.mark.parametrize(
    ("chart", "in_repository", "words"),
    [
        ("/no/such/chart", False, "the controller has no /no/such/chart"),
        (str(CHART / "templates"), False, "Chart.yaml"),
        ("unknown/ibm-wmlce", False, "repo unknown not found"),
        ("ibm-wmlcee", True, "not found"),
    ],
)
def test_a_missing_chart_is_explained(reach, repository, chart, in_repository, words):
    more = {"wmlce_repo_url": repository} if in_repository else {}
    finding = reach(wmlce_chart=chart, **more).look().chart
    assert finding.code == "wmlce-chart-missing"
    assert words in finding.message


@pytest.mark.parametrize(
    ("wrong", "code"),
    [
        ({"kubernetes_kubeconfig": "/no/such/kubeconfig"}, "kubeconfig-unusable"),
        ({"kubernetes_context": "ops"}, "cluster-right-refused"),
        ({"wmlce_helm": "/no/such/helm"}, "helm-missing"),
    ],
)
def test_a_wrong_way_to_the_cluster_is_explained(reach, wrong, code):
    assert reach(**wrong).look().failure.code == code
