"""The client, on a script in kubectl's place. The real one is in the platform's lab tests."""

import pytest

from provisioner.platforms.kubernetes import kubectl
from provisioner.platforms.kubernetes.kubectl import Kubectl, KubectlFailed

SCRIPT = """#!/bin/sh
echo "$@" >>"$0.calls"
case "$*" in *"config view"*) {view}; exit ;; esac
{rest}
"""


@pytest.fixture
def client(tmp_path):
    def client(rest, view="printf https://ops:hunter2@cluster.example", name="kubectl"):
        path = tmp_path / name
        path.write_text(SCRIPT.format(view=view, rest=rest))
        path.chmod(0o755)
        return Kubectl("config", "prod", str(path))

    return client


def failure(action, *arguments, **options):
    with pytest.raises(KubectlFailed) as failed:
        action(*arguments, **options)
    return failed.value.finding


def test_oc_stands_in_for_a_missing_kubectl(client, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert failure(Kubectl("config").items, "nodes").code == "kubectl-missing"
    client("""echo '{"items": [{}]}'""", name="oc")
    assert Kubectl("config").items("nodes") == [{}]


def test_nothing_is_asked_without_a_cluster_in_the_kubeconfig(client, tmp_path):
    kubectl = client("true", view="echo 'error loading config file: token: hunter2' >&2; false")
    finding = failure(kubectl.items, "nodes")
    assert (finding.code, "hunter2" in finding.message) == ("kubeconfig-unusable", False)
    assert "nodes" not in (tmp_path / "kubectl.calls").read_text()


def test_a_silent_cluster_is_given_up_on_and_its_login_is_not_repeated(client, monkeypatch):
    monkeypatch.setattr(kubectl, "DEADLINE", 1)
    finding = failure(client("sleep 60").run, "version")
    assert finding.code == "cluster-unreachable"
    assert "at https://cluster.example:" in finding.message


def test_a_secret_reaches_neither_argv_nor_a_finding(client, tmp_path):
    secret = {"kind": "Secret", "stringData": {"key": "hunter2"}}
    finding = failure(client("cat >&2; false").apply, secret)
    assert finding.code == "cluster-request-refused"
    assert "hunter2" not in finding.message + (tmp_path / "kubectl.calls").read_text()


def test_an_answer_that_is_no_json_is_a_failure(client):
    assert "no JSON" in failure(client("echo '<html>'").get, "nodes", "a").message


@pytest.mark.parametrize(
    ("given", "shown"),
    [("ops:hunter2@cluster.example", "cluster.example"), ("https://ops:hunter2@[a", "https://[a")],
)
def test_an_address_that_is_no_url_loses_its_login_too(client, given, shown):
    assert client("true", view=f"printf '{given}'").server == shown
