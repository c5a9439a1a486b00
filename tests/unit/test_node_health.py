"""The node's side of verification, on files that stand for a node's. No GPU is opened."""

import json

import pytest

from provisioner.node import active_checks, gpu_users, health, smi, system
from tests.unit import nodes
from tests.unit.smi_xml import uuid

MIG = "<mig_mode><current_mig>Enabled</current_mig></mig_mode>"
INSTANCES = f"{MIG}<mig_devices><mig_device/><mig_device/></mig_devices>"
LISTING = f"""\
GPU 0: NVIDIA A100 (UUID: {uuid(0)})
GPU 1: NVIDIA A100 (UUID: {uuid(1)})
  MIG 3g.20gb     Device  0: (UUID: MIG-a)
  MIG 3g.20gb     Device  1: (UUID: MIG-b)
"""


@pytest.fixture
def started(monkeypatch):
    """The programs that would have been given the GPUs, each with its device."""
    calls = []

    def with_gpus(argv, deadline, env=None):
        calls.append((env or {}).get("CUDA_VISIBLE_DEVICES", argv[0]))
        return {"status": 0, "stdout": LISTING, "stderr": ""}

    monkeypatch.setattr(smi, "with_gpus", with_gpus)
    monkeypatch.setattr(smi, "read", lambda _: "CapEff:\t0\n")
    monkeypatch.setattr(gpu_users, "claims", lambda _: {})
    return calls


def exercise(second_gpu="", deep=False, **changes):
    survey = nodes.survey("converged", {"smi": {"only": {1: second_gpu}}, **changes})
    survey["smi"].setdefault("status", 0)
    return active_checks.run_all(survey, deep, 5)


@pytest.mark.parametrize(
    ("xml", "claims", "reason"),
    [
        ("<processes><process_info/></processes>", {}, "in use by a process"),
        ("<compute_mode>Exclusive_Process</compute_mode>", {}, "in compute mode Exclusive_Process"),
        ("<compute_mode>Prohibited</compute_mode>", {}, "in compute mode Prohibited"),
        (MIG, {}, "in MIG mode with no instance"),
        ("", {uuid(1): "a pod"}, "allocated to a pod"),
        (INSTANCES, {"MIG-b": "a pod"}, "allocated to a pod"),
        ("<minor_number>3</minor_number>", {"nvidia3": "a container"}, "allocated to a container"),
    ],
)
def test_a_gpu_that_is_someones_gets_no_kernel(started, monkeypatch, xml, claims, reason):
    monkeypatch.setattr(gpu_users, "claims", lambda _: claims)
    assert exercise(xml)["left_alone"] == {uuid(1): reason}
    assert set(started) - {"nvidia-smi"} == {uuid(0)}


def test_each_mig_device_gets_a_kernel(started):
    probes = exercise(INSTANCES)["probes"]
    assert {gpu: list(runs) for gpu, runs in probes.items()} == {
        uuid(0): [uuid(0)],
        uuid(1): ["MIG-a", "MIG-b"],
    }


def test_nothing_is_started_after_a_hang_or_without_the_uvm_device(started):
    exercise(deep=True, smi={"status": "timeout", "stdout": ""})
    exercise(paths={"/dev/nvidia-uvm": None})
    assert started == []


def test_dcgm_leaves_a_node_with_a_busy_gpu_alone(started, monkeypatch):
    monkeypatch.setattr(system, "which", lambda *_, **__: "/usr/bin/dcgmi")
    busy = exercise("<processes><process_info/></processes>", deep=True)
    assert (busy["deep"]["diag_left_out"], "dcgmi" in started) == (
        "a GPU is busy or allocated",
        False,
    )
    assert exercise(deep=True)["deep"]["diag_left_out"] is None
    assert "dcgmi" in started


def test_the_probe_starts_from_its_code_alone_and_says_what_it_lacks(monkeypatch, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library, but found before any that is" * 9)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setattr(smi, "confined", lambda: False)
    monkeypatch.setattr(gpu_users, "claims", lambda _: {})
    answer = json.loads(exercise()["probes"][uuid(0)][uuid(0)]["stdout"])
    assert (answer["call"], str(tmp_path) in answer["error"]) == ("dlopen", True)


def test_only_verification_starts_nvidia_smi_without_a_module(started, monkeypatch):
    monkeypatch.setattr(system, "which", lambda *_, **__: "/usr/bin/nvidia-smi")
    assert (health.query(loaded=False, verifying=False), started) == (None, [])
    assert health.query(loaded=False, verifying=True)
    assert started == ["nvidia-smi"]


def test_nvidia_smi_is_kept_from_loading_a_module_beside_a_loaded_driver(started, monkeypatch):
    monkeypatch.setattr(smi, "read", lambda _: "CapEff:\t000001ffffffffff\n")
    monkeypatch.setattr(system, "which", lambda name, **_: name)
    monkeypatch.setattr(smi.os.path, "exists", lambda _: False)
    health.query(loaded=True, verifying=False)
    health.query(loaded=False, verifying=True)
    assert started == ["setpriv", "nvidia-smi"]


def test_a_confined_login_steps_outside_its_cgroup(monkeypatch):
    monkeypatch.setattr(smi, "confined", lambda: True)
    monkeypatch.setattr(smi, "run", lambda argv, *_: {"status": 0, "stdout": " ".join(argv)})
    assert smi.report(5)["stdout"].startswith("systemd-run --quiet --scope ")


def test_no_nvidia_smi_is_added_to_one_that_is_stuck(started, monkeypatch):
    monkeypatch.setattr(smi, "_unkillable", lambda: ["4711"])
    answer = smi.report(5)
    assert (answer["status"], "4711" in answer["stderr"], started) == (None, True, [])


@pytest.mark.parametrize(
    ("state", "pending", "stuck"),
    [("D", "100", True), ("R", "4100", True), ("D", "000", False), ("Z", "100", False)],
)
def test_only_a_process_that_outlives_its_kill_is_stuck(state, pending, stuck):
    assert smi.survives_kill(f"State:\t{state} (x)\nShdPnd:\t{pending:0>16}\n") is stuck


def test_a_flood_in_the_kernel_log_pushes_out_no_xid():
    fell = "[ 1.0] NVRM: Xid (PCI:0000:17:00): 79, GPU has fallen off the bus.\n"
    flood = "[ 2.0] NVRM: Xid (PCI:0000:18:00): 13, Graphics Exception\n[ 2.0] NVRM: noise\n"
    kept = health.relevant_lines(fell + flood * 5000 + "[ 3.0] usb 1-1: new device\n")
    assert kept.startswith(fell)
    assert (kept.count("\n"), kept.count("Xid"), "usb" in kept) == (health.LOG_LINES + 1, 2, False)


@pytest.fixture
def no_containers(monkeypatch):
    monkeypatch.setattr(gpu_users, "pids", list)


@pytest.mark.parametrize(
    ("said", "steps", "taken"),
    [
        ("Gres=(null) GresUsed= State=ALLOCATED", [], True),
        ("State=MIXED GresUsed=gpu:a100:2(IDX:0-1)", [], True),
        ("State=MIXED GresUsed=gpu:1", [], True),
        ("State=MIXED GresUsed=gpu:(null):0(IDX:N/A),shard:4(4/8)", [], True),
        ("State=MIXED GresUsed=gpu:4090:0(IDX:N/A)", ["slurmstepd"], False),
        ("State=ALLOCATED", [], True),
        ("", ["slurmstepd"], True),
        ("", [], False),
    ],
)
def test_slurms_allocations(no_containers, monkeypatch, said, steps, taken):
    monkeypatch.setattr(gpu_users, "run", lambda *_: {"stdout": said})
    assert gpu_users.claims(["slurmd", *steps]) == ({"*": "a Slurm job"} if taken else {})


def test_the_kubelets_allocations(no_containers, monkeypatch, tmp_path):
    entries = [
        {"PodUID": "live", "ResourceName": "nvidia.com/gpu", "DeviceIDs": {"0": [f"{uuid(0)}::1"]}},
        {"PodUID": "gone", "ResourceName": "nvidia.com/gpu", "DeviceIDs": {"0": [uuid(1)]}},
        {"PodUID": "live", "ResourceName": "rdma/hca", "DeviceIDs": {"-1": ["7"]}},
    ]
    checkpoint = tmp_path / "device-plugins/kubelet_internal_checkpoint"
    checkpoint.parent.mkdir()
    (tmp_path / "pods/live").mkdir(parents=True)
    monkeypatch.setattr(gpu_users, "KUBELET", str(tmp_path))
    checkpoint.write_text(json.dumps({"Data": {"PodDeviceEntries": entries}}))
    assert gpu_users.claims(["kubelet"]) == {uuid(0): "a Kubernetes pod"}
    checkpoint.write_text("{")
    assert list(gpu_users.claims(["kubelet"])) == ["*"]
