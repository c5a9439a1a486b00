"""The controller's side of a WML CE release, with scripts for Helm and objects for a cluster."""

import json
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from provisioner.catalog import load_catalog
from provisioner.planning.model import FleetConstraints, Node
from provisioner.platforms.kubernetes.facts import ClusterNode, ObservedNode
from provisioner.platforms.kubernetes.kubectl import Kubectl, KubectlFailed
from provisioner.platforms.wmlce import apply as wmlce
from provisioner.platforms.wmlce.apply import OWN_PROCESSES, STAGE, Cluster, benchmark_command
from provisioner.platforms.wmlce.facts import Team
from provisioner.stages.state import Record
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Survey
from tests.unit import nodes
from tests.unit.test_wmlce import installed, settings_of

HISTORY = """history) echo '[{"status":"deployed","chart":"ibm-wmlce-1.0.0"}]' ;;"""
NOWHERE = {"kubernetes_kubectl": "/no/such/kubectl", "kubernetes_kubeconfig": "/no/such/config"}


@pytest.fixture
def with_helm(tmp_path, monkeypatch):
    monkeypatch.setattr(Kubectl, "server", "https://cluster.example")

    def with_helm(cases, version=3, **more):
        helm = tmp_path / "helm"
        helm.write_text(f"#!/bin/sh\ncase $1 in\nversion) echo v{version}.9.0 ;;\n{cases}\nesac\n")
        helm.chmod(0o755)
        settings = settings_of(NOWHERE, helm=str(helm), **more)
        return Cluster(Record(name="gpu01", mode="apply", settings=settings))

    return with_helm


@pytest.mark.parametrize("answer", ["", "[]", "[1]", "[{}]", "{", "words"])
def test_a_garbled_answer_is_no_missing_release_and_no_chart(with_helm, answer):
    cluster = with_helm(f"*) echo '{answer}' ;;")
    assert cluster.look().failure.code == "helm-failed"
    with pytest.raises(KubectlFailed):
        cluster.helm.describe("/chart")


def test_a_small_number_stays_one(with_helm):
    cluster = with_helm(HISTORY + """get) echo '{"rate":1e-7}' ;;""")
    assert cluster.helm.release().values == {"rate": 1e-7}


def test_helm_2_tells_of_a_release_in_another_namespace(with_helm):
    cluster = with_helm(HISTORY + """status) echo '{"namespace":"team-b"}' ;;""", version=2)
    assert cluster.helm.release().elsewhere == "team-b"


def test_helm_that_is_cut_off_may_record_that(with_helm, tmp_path):
    cluster = with_helm("""upgrade) trap 'touch "$0.failed"; exit 1' TERM; sleep 30 & wait ;;""")
    with pytest.raises(KubectlFailed) as failed:
        replace(cluster.helm, timeout=1).deploy("/chart", {}, exists=True)
    assert "did not end within 1 s" in failed.value.finding.message
    assert (tmp_path / "helm.failed").exists()


def test_helm_gets_the_operators_values_too(with_helm, tmp_path):
    cases = """history) echo 'release: not found' >&2; exit 1 ;; upgrade) cat >"$0.values" ;;"""
    cluster = with_helm(cases, chart=str(tmp_path), values={"password": "hunter2"})
    cluster.deploy("1.0.0", {"resources": {"gpu": 4}})
    given = json.loads((tmp_path / "helm.values").read_text())
    assert given == {"password": "hunter2", "resources": {"gpu": 4, "gputype": ""}}


def test_a_benchmark_that_hangs_is_stopped_in_its_pod(tmp_path):
    (tmp_path / "ddlrun").write_text('#!/bin/sh\necho "$1"\nexec sleep 30\n')
    (tmp_path / "ddlrun").chmod(0o755)
    done = subprocess.run(
        benchmark_command("tcp", (), 1),
        env={"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin"},
        input="",
        capture_output=True,
        text=True,
        start_new_session=True,
        check=False,
    )
    message = wmlce.result(done, "ddl-0", 2, "tcp").message
    assert "stopped after provision_wmlce_timeout in the pod ddl-0: --mpiarg" in message


def stateful_set(name, replicas, **labels):
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas"), replicas)
    about = {"name": name, "namespace": "default", "uid": name, "generation": 1}
    return {
        "metadata": about | {"labels": labels},
        "spec": {"replicas": replicas, "selector": {}, "template": {"spec": {}}},
        "status": {"observedGeneration": 1, **counts},
    }


@pytest.fixture
def with_pods(monkeypatch):
    """The release has a pod on each of the hosts, beside a stranger's with its label."""

    def with_pods(*hosts, seen=(2,)):
        placed = [*(("ddl", host) for host in hosts), ("theirs", "gpu01")]
        objects = {
            "statefulsets": [
                stateful_set("ddl", len(hosts), release="ddl-instance", heritage="Tiller"),
                stateful_set("theirs", 1, release="ddl-instance"),
            ],
            "pods": [
                {
                    "metadata": {"name": f"{owner}-{host}", "ownerReferences": [{"uid": owner}]},
                    "spec": {"nodeName": host},
                    "status": {"containerStatuses": [{"state": {"running": {}}}]},
                }
                for owner, host in placed
            ],
        }
        touched = []
        listings = ("".join(f"GPU {n}: A100\n" for n in range(count)) for count in seen)
        kubectl = SimpleNamespace(
            items=lambda kind, *_: objects[kind],
            exec=lambda *_: subprocess.CompletedProcess((), 0, next(listings), ""),
            apply=lambda wanted: touched.append(wanted["metadata"]["name"]),
            delete=lambda _, name, __: touched.append(name),
        )
        monkeypatch.setattr(Kubectl, "of", lambda _: kubectl)
        return touched

    return with_pods


@pytest.mark.parametrize(
    ("status", "used", "more", "work"),
    [
        (0, 3, "", None),
        (0, 3, "python", "the process python in the pod ddl-gpu01"),
        (0, 15000, "python", "the GPU job in the pod ddl-gpu01"),
        (255, 0, "", "nvidia-smi fails"),
    ],
)
def test_a_pod_is_idle_only_if_it_is_seen_to_be(with_pods, status, used, more, work):
    with_pods("gpu01")
    cluster = Cluster(Record(name="gpu01", mode="apply", settings=settings_of()))
    shown = f"<fb_memory_usage><total>40960 MiB</total><used>{used} MiB</used></fb_memory_usage>"
    said = {"nvidia-smi": shown, "sh": f"tail\nsshd\nsh\n{more}"}
    cluster.kubectl.exec = lambda *a: subprocess.CompletedProcess((), status, said[a[2][0]], "")
    assert [work in each for each in cluster.training()] == [True] * bool(work)


def test_the_list_of_a_pods_processes_has_a_job_without_a_gpu():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
        listed = subprocess.check_output(["sh", "-c", OWN_PROCESSES], text=True)
    assert "cat" in listed.splitlines()


def test_only_the_releases_own_pods_are_started_anew(with_pods):
    touched = with_pods("gpu01", "gpu02")
    Cluster(Record(name="gpu01", mode="apply", settings=settings_of())).give_runtime("nvidia")
    assert touched == ["ddl", "ddl-gpu01", "ddl-gpu02"]


@pytest.mark.parametrize(
    ("hosts", "seen", "found"),
    [
        (("gpu01", "gpu02"), [2], []),
        (("gpu01", "gpu02"), [1, 2], []),
        (("gpu01", "gpu02"), [1, 1], ["wmlce-pod-gpus"]),
        ((), [], ["wmlce-release-state"]),
        (("gpu01",), [2], ["wmlce-release-state"]),
        (("gpu02", "gpu03"), [], ["wmlce-pod-elsewhere"]),
    ],
)
def test_the_check_misses_a_pod_or_its_gpus(with_pods, hosts, seen, found):
    constraints = FleetConstraints(
        platforms={"wmlce": Team(leader="gpu01", leads=True, gpus={"gpu01": 2, "gpu02": 2})},
        clusters={"kubernetes": ObservedNode(node=ClusterNode(name="gpu01")), "wmlce": installed()},
    )
    facts = parse_survey(Survey.model_validate(nodes.survey("converged", {})))
    node = Node(settings_of(), facts, load_catalog(), constraints=constraints)
    with_pods(*hosts, seen=seen)
    record = SimpleNamespace(settings=node.settings, mode="verify", node=lambda: node)
    assert [each.code for each in STAGE.check(record, None)] == found
