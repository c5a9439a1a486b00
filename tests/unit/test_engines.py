"""The engines' scripts on a node, and the causes that a failed test container is given."""

import base64
import json
import os

import pytest

from provisioner.node import system
from provisioner.node.containers import daemons, engines, runs
from provisioner.node.containers.daemons import qualified
from provisioner.stages import on_node
from tests.unit import nodes
from tests.unit.pipeline import plan_cases

NO_CGROUPS = {"engines": {"toolkit_config": "[nvidia-container-cli]\nno-cgroups = true"}}
SPEC = "/var/run/cdi/nvidia.yaml"
TOO_NEW = {
    "engines": {"podman": {"version": "podman version 4.9.3"}},
    "files": {SPEC: "cdiVersion: 0.7.0\nkind: nvidia.com/gpu\nhostPath: libcuda.so.595.71.05"},
}
UNKNOWN_ERROR = "Failed to initialize NVML: Unknown Error"
NO_PERMISSION = "Failed to initialize NVML: Insufficient Permissions"
UNRESOLVABLE = "setting up CDI devices: unresolvable CDI devices nvidia.com/gpu=all"
LISTING = "".join(f"GPU {n}: NVIDIA A100 (UUID: {nodes.uuid(n)})\n" for n in (0, 1))


def errors(store, node, collected, run, pull=None):
    plan_cases(store, {"gpu01": {"node": node, "collected": collected}}, "verify")
    answer = {
        "survey": nodes.survey(node, collected),
        "containers": {"pull": pull or {}, "tests": dict.fromkeys(("runtime", "gpus", "cdi"), run)},
    }
    findings = on_node.verify(store.load("gpu01"), lambda *_: answer).outcome.findings
    return {finding.code for finding in findings if finding.severity == "error"}


@pytest.mark.parametrize(
    ("node", "collected", "said", "code"),
    [
        ("converged", {}, UNKNOWN_ERROR, "test-container-failed"),
        ("converged", NO_CGROUPS, UNKNOWN_ERROR, "no-cgroups-conflict"),
        ("converged", {}, "bpf_prog_query(BPF_CGROUP_DEVICE) failed", "no-cgroups-conflict"),
        (
            "converged",
            {"engines": {"device_links": {"/dev/nvidia0": False}}},
            UNKNOWN_ERROR,
            "reload-strips-gpus",
        ),
        ("converged", {}, "unsatisfied condition: cuda>=13.4", "image-needs-newer-driver"),
        (
            "converged",
            {"packages": {"libnvidia-container1": "1.20.0-1"}},
            "symbol lookup error",
            "toolkit-version-skew",
        ),
        ("podman", {}, NO_PERMISSION, "test-container-failed"),
        ("podman", {"engines": {"selinux": "Enforcing"}}, NO_PERMISSION, "selinux-denies-gpu"),
        ("podman", {}, UNRESOLVABLE, "test-container-failed"),
        ("podman", TOO_NEW, UNRESOLVABLE, "cdi-spec-too-new"),
        (
            "podman",
            {"engines": {"cdi_missing": {SPEC: ["/usr/lib/gone.so"]}}},
            "crun: cannot stat `/usr/lib/gone.so`",
            "cdi-spec-stale",
        ),
        ("crio", {}, "failed to find runtime handler nvidia", "runtime-not-registered"),
    ],
)
def test_one_message_has_many_causes(store, node, collected, said, code):
    assert errors(store, node, collected, {"status": 1, "stdout": said}) == {code}


@pytest.mark.parametrize(
    ("collected", "code"),
    [
        ({}, "test-image-unavailable"),
        ({"site": {"package_proxy": "http://proxy.example:3128"}}, "proxy-missing"),
        (
            {"engines": {"docker": {"image": {"exact": False, "tags": ["a:1"]}}}},
            "image-digest-lost",
        ),
    ],
)
def test_so_has_a_pull_that_times_out(store, collected, code):
    pull = {"status": 1, "stderr": "dial tcp: i/o timeout"}
    assert errors(store, "converged", collected, {}, pull) == {code}


def test_a_container_of_ctr_does_not_vouch_for_the_cri_plugin(store):
    assert errors(store, "containerd", {}, {"stdout": LISTING}) == set()
    unloaded = {"engines": {"containerd": {"cri": {"runtimes": {"nvidia": None}}}}}
    assert errors(store, "containerd", unloaded, {"stdout": LISTING}) == {"runtime-not-registered"}


@pytest.mark.parametrize(
    ("instances", "codes"),
    [("", set()), ("<mig_devices><mig_device/></mig_devices>", {"test-container-gpus-differ"})],
)
def test_a_container_may_lack_a_gpu_in_mig_mode_that_has_no_instance(store, instances, codes):
    mig = {
        "smi": {"only": {1: f"<mig_mode><current_mig>Enabled</current_mig></mig_mode>{instances}"}}
    }
    whole = LISTING + f"  MIG 7g.40gb     Device  0: (UUID: MIG{nodes.uuid(9)[3:]})\n"
    assert errors(store, "podman", mig, {"stdout": whole}) == set()
    assert errors(store, "podman", mig, {"stdout": LISTING.splitlines()[0]}) == codes


@pytest.mark.parametrize(
    ("name", "whole"),
    [
        ("ubuntu", "docker.io/library/ubuntu:latest"),
        ("nvidia/cuda:12.4.1-base", "docker.io/nvidia/cuda:12.4.1-base"),
        ("registry:5000/base", "registry:5000/base:latest"),
        ("localhost/base@sha256:0a", "localhost/base@sha256:0a"),
    ],
)
def test_an_image_gets_its_whole_name(name, whole):
    assert qualified(name) == whole


def test_no_secret_leaves_in_an_excerpt_or_a_proxy():
    text = '[a.auth]\npassword = "hunter2"\n[a."b.c"] # x\n  mode = "cdi"\n#mode = "legacy"\n'
    assert daemons.toml_excerpt(text, "mode") == '[a."b.c"] # x\nmode = "cdi"\n'
    assert daemons.safe_url("me:hunter2@proxy.example:3128") == "http://proxy.example:3128"


CRICTL = """#!/bin/sh
shift 6
echo "$*" >>{folder}/calls
case $1 in
inspecti) exit 1 ;;
pull) echo "$CRICTL_AUTH" >{folder}/auth ;;
run) cp "$5" {folder}/container.json; echo c1 ;;
inspect) echo CONTAINER_EXITED 9 ;;
logs) echo no driver ;;
pods) echo p1 ;;
esac
"""


def test_crio_runs_a_pod_and_removes_it(tmp_path, monkeypatch):
    (tmp_path / "crictl").write_text(CRICTL.format(folder=tmp_path))
    monkeypatch.setattr(runs, "MEMORY", str(tmp_path))
    monkeypatch.setitem(system.SECRETS, "placeholder", "me:hunter2")
    engine = {
        "address": f"{tmp_path}/none.sock",
        "crictl": ["sh", f"{tmp_path}/crictl"],
        "login": {"secret": "placeholder"},
    }
    result = runs.run_crio("base:1", {"runtime": ["--runtime", "nvidia"]}, engine)

    assert result["tests"] == {"runtime": {"status": 9, "stdout": "no driver\n", "stderr": ""}}
    calls = (tmp_path / "calls").read_text()
    assert "run --no-pull --runtime nvidia" in calls
    assert calls.endswith("rmp --force p1\n")
    assert "hunter2" not in calls
    assert base64.b64decode((tmp_path / "auth").read_text()) == b"me:hunter2"
    assert json.loads((tmp_path / "container.json").read_text())["image"] == {"image": "base:1"}
    assert sorted(os.listdir(tmp_path)) == ["auth", "calls", "container.json", "crictl"]


@pytest.mark.parametrize(
    ("answers", "kept"),
    [
        ([(0, LISTING)], LISTING),
        ([(1, "")], ""),
        ([(0, LISTING[:-9]), (0, LISTING)], LISTING),
        ([(0, ""), (0, LISTING[:-9])], LISTING[:-9]),
    ],
)
def test_a_container_whose_listing_is_cut_short_runs_once_more(monkeypatch, answers, kept):
    left = [{"status": status, "stdout": text} for status, text in answers]
    monkeypatch.setattr(runs, "first_known", lambda *_: "image")
    monkeypatch.setattr(runs, "run_like_docker", lambda *_: left.pop(0))
    monkeypatch.setattr(engines, "has_program", "podman".__eq__)
    survey = {"smi": {"status": 0, "stdout": '<gpu id="0"/><gpu id="1"/>'}}
    found = engines.run_tests(survey, "image", {"cdi": []}, {"name": "podman"})
    assert (found["tests"]["cdi"]["stdout"], left) == (kept, [])


@pytest.mark.parametrize(("is_the_nodes", "pulls"), [(True, ["image"]), (False, [])])
def test_a_daemon_in_a_container_is_no_reason_to_wake_the_nodes(monkeypatch, is_the_nodes, pulls):
    pulled = []
    monkeypatch.setattr(system, "pids", lambda: ["7"])
    monkeypatch.setattr(system, "process_name", lambda _: "dockerd")
    monkeypatch.setattr(system, "link_target", lambda path: is_the_nodes or path)
    monkeypatch.setattr(engines.docker, "_is_rootless", lambda _: False)
    monkeypatch.setattr(engines.docker, "run_containers", lambda image, *_: pulled.append(image))
    engines.pull("image", {})
    assert pulled == pulls
