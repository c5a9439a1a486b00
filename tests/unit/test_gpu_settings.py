"""Power limits and compute modes outlast a reload or a reboot."""

import pytest

from provisioner.outcome import State
from provisioner.stages import reload
from provisioner.survey.smi import parse_report
from tests.command import ROOT
from tests.unit import nodes
from tests.unit.pipeline import plan_cases

RELOADS = {"loaded": "595.58.03 open"}
REBOOTS = RELOADS | {"files": {"/sys/module/nvidia_drm/refcnt": "1"}}
EXCLUSIVE = "<compute_mode>Exclusive_Process</compute_mode>"


def limited(watts):
    limits = f"<requested_power_limit>{watts}.00 W</requested_power_limit>"
    limits += "<default_power_limit>400.00 W</default_power_limit>"
    return f"<gpu_power_readings>{limits}</gpu_power_readings>"


def planned(store, collected):
    case = {"node": "converged", "collected": collected, "settings": {"provision_reboot": True}}
    plan_cases(store, {"gpu01": case}, "apply")
    return store.load("gpu01")


def summary(record):
    return "".join(each.summary for each in record.plan.changes if each.id == "gpu-settings")


class Node:
    """As it is once the driver has been loaded anew."""

    def __init__(self, smi, refusal=None):
        self.smi = nodes.survey("converged", {"smi": smi})["smi"]
        self.entry, self.ran, self.refusal = None, [], refusal

    def __call__(self, function, arguments, limit):
        if function.__name__ in ("save", "clear"):
            self.entry = arguments.get("entry")
        self.ran += map(" ".join, arguments.get("commands", ()))
        return {"load": self.entry, "report": self.smi, "control": self.refusal or {}}.get(
            function.__name__
        )

    def through(self, record):
        return reload.restore_gpu_settings(reload.save_gpu_settings(record, self), self)


@pytest.mark.parametrize("behind", [RELOADS, REBOOTS])
def test_they_are_in_the_plan_and_are_set_again(store, behind):
    record = planned(store, behind | {"smi": {"only": {0: limited(250) + EXCLUSIVE}}})
    assert "250 W on 1 GPU and the compute mode Exclusive_Process on 1 GPU" in summary(record)
    node = Node({"extra": limited(400)})
    assert not node.through(record).final
    assert node.ran == [
        f"-i {nodes.uuid(0)} {each}" for each in ("-pl 250", "-c EXCLUSIVE_PROCESS")
    ]
    assert node.entry is None


def test_a_default_limit_or_a_driver_that_stays_needs_nothing(store):
    assert summary(planned(store, RELOADS | {"smi": {"extra": limited(400)}})) == ""
    assert planned(store, {"smi": {"extra": limited(250)}}).plan.changes == ()


def test_a_node_that_only_awaits_its_reboot_is_still_called_so(store):
    collected = REBOOTS | {"smi": {"extra": limited(250)}}
    plan_cases(store, {"gpu01": {"node": "converged", "collected": collected}})
    assert store.load("gpu01").outcome.state is State.REBOOT_NEEDED


def test_what_the_site_has_set_since_stays(store):
    node = Node({"extra": limited(300)})
    node.through(planned(store, RELOADS | {"smi": {"extra": limited(250)}}))
    assert (node.ran, node.entry) == ([], None)


def test_the_next_run_sets_what_one_without_a_working_driver_could_not(store):
    node = Node({"status": 18, "stdout": "Driver/library version mismatch"})
    assert not node.through(planned(store, REBOOTS | {"smi": {"extra": limited(250)}})).final
    later = planned(store, {"journal": {"gpu-settings": node.entry}})
    assert [each.id for each in later.plan.changes] == ["gpu-settings"]
    assert "250 W" in summary(later)


def test_a_limit_that_is_refused_fails_the_node(store):
    node = Node({}, {"failed": "-pl 250", "result": {"status": 2, "stdout": "not a valid limit"}})
    outcome = node.through(planned(store, RELOADS | {"smi": {"extra": limited(250)}})).outcome
    assert (outcome.state, outcome.findings[0].code) == (State.FAILED, "gpu-setting-lost")
    assert node.entry


@pytest.mark.parametrize(("name", "watts"), [("a100-sxm4-v12", 500), ("tesla-t4", 70)])
def test_both_generations_of_the_real_report(name, watts):
    path = ROOT.parent / f"shared/captures/xml/{name}.xml"
    if not path.exists():
        pytest.skip("needs ../shared")
    text = path.read_text()
    assert parse_report(text).gpus[0].settings.power_limit is None
    raised = text.replace(f"<default_power_limit>{watts}", "<default_power_limit>999")
    assert parse_report(raised).gpus[0].settings.power_limit == watts
