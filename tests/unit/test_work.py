"""The look before each step that would end work, and what the node's script counts as work."""

import itertools
import os
import pty
import subprocess
import time

import pytest

from provisioner.node import activity
from provisioner.outcome import State
from provisioner.stages import reload
from provisioner.stages.diagnosis import diagnose
from provisioner.stages.drain import drain, guard
from provisioner.stages.drain.base import DrainContext
from provisioner.survey.activity import parse_activity
from provisioner.survey.sections import RawActivity
from tests.lab.shell import wait_until
from tests.unit.pipeline import module_of, plan_cases

RELOADS = {"loaded": "595.58.03 open"}
REBOOTS = RELOADS | {"files": {"/sys/module/nvidia_drm/refcnt": "1"}}
GPU_JOB = {"processes": [{"pid": "7", "name": "train"}]}
CPU_JOB = {"activity": {"processes": [{"pid": "7", "name": "solve"}]}}
IDLE_ON_GPU = {"containers": [{"id": "a", "name": "idle", "space": "moby", "has_gpus": True}]}
SERVICE = {
    "activity": {
        "processes": [{"pid": "7", "name": "db", "cgroup": "/system.slice/db.service"}],
        "units": {"db.service": "boot"},
    }
}
SLURM_JOB = {"activity": {"processes": [{"pid": "7", "name": "slurmstepd", "slurm_job": "12"}]}}
INHIBITOR = {"activity": {"inhibitors": None}}


@pytest.fixture
def clock(monkeypatch):
    ticks = itertools.count(step=0.1)
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    monkeypatch.setattr(time, "sleep", lambda _: None)


class Node:
    """It was idle when it was planned, unless `collected` says otherwise."""

    def __init__(self, store, collected, running, looks=10**6, **settings):
        settings = {f"provision_{name}": value for name, value in settings.items()}
        settings = {"provision_reboot": True, "provision_drain_timeout": 60} | settings
        case = {"node": "converged", "collected": collected, "settings": settings}
        plan_cases(store, {"gpu01": case}, "apply")
        self.record, self.running, self.looks, self.ended = store.load("gpu01"), running, looks, []
        self.reach = DrainContext(self.call, store, lambda _: {}, lambda: False)

    def call(self, function, arguments, limit):
        if function.__name__ == "end":
            self.ended += [*arguments["processes"], *arguments["containers"]]
            self.running = {}
        self.looks -= module_of(function) == "work"
        return self.running if module_of(function) == "work" and self.looks >= 0 else {}

    def guard(self, moment):
        assert guard.harms(self.record, moment)
        while True:
            self.record = guard.guard(self.record, self.reach, moment)
            if self.record.final or not self.record.drain.waits_for:
                return self.record.outcome.state if self.record.final else "goes on"

    def said(self, code):
        return "".join(f.message for f in self.record.outcome.findings if f.code == code)


@pytest.mark.usefixtures("clock")
class TestBeforeAStep:
    @pytest.mark.parametrize("running", [GPU_JOB, CPU_JOB, IDLE_ON_GPU, SERVICE, INHIBITOR])
    @pytest.mark.parametrize(
        ("moment", "state"), [("start", State.PENDING), ("reboot", State.REBOOT_NEEDED)]
    )
    def test_new_work_stops_a_run_that_has_no_yes(self, store, running, moment, state):
        node = Node(store, REBOOTS, running, force=True)
        assert (node.guard(moment), node.ended) == (state, [])
        assert "found just before it" in node.said("work-appeared")

    def test_a_reload_minds_only_what_it_would_harm(self, store):
        assert Node(store, RELOADS, CPU_JOB).guard("start") == "goes on"
        assert Node(store, RELOADS, IDLE_ON_GPU).guard("start") == State.PENDING

    def test_what_is_soon_gone_stops_nothing(self, store):
        assert Node(store, REBOOTS, CPU_JOB, looks=3).guard("reboot") == "goes on"

    def test_with_yes_a_job_is_waited_for_longer_and_a_service_not_at_all(self, store):
        assert Node(store, REBOOTS, CPU_JOB, looks=9).guard("reboot") == State.REBOOT_NEEDED
        assert Node(store, REBOOTS, CPU_JOB, looks=9, approve=True).guard("reboot") == "goes on"
        assert Node(store, REBOOTS, SERVICE, approve=True).guard("reboot") == "goes on"

    @pytest.mark.parametrize("running", [SLURM_JOB, INHIBITOR])
    def test_force_overrides_neither_slurm_nor_an_inhibitor(self, store, running):
        node = Node(store, REBOOTS, running | GPU_JOB, approve=True, force=True)
        assert (node.guard("reboot"), node.ended) == (State.REBOOT_NEEDED, [])
        assert not node.said("work-ended")

    def test_force_ends_new_work_and_says_so(self, store):
        node = Node(store, REBOOTS, GPU_JOB, approve=True, force=True)
        assert (node.guard("reboot"), node.ended) == ("goes on", ["7"])
        assert "the GPU process train" in node.said("work-ended")

    @pytest.mark.parametrize(("behind", "stopped"), [(RELOADS, ["a"]), (REBOOTS, [])])
    def test_force_stops_an_idle_gpu_container_that_no_reboot_ends(self, store, behind, stopped):
        serving = behind | {"processes": ["conmon"]}
        node = Node(store, serving, IDLE_ON_GPU, approve=True, force=True)
        while not (node.record.drain and not node.record.drain.waits_for):
            assert not node.record.final
            node.record = drain.drain(node.record, node.reach)
        assert (node.ended, node.guard("start")) == (stopped, "goes on")


def test_no_reboot_takes_over_from_a_reload_on_a_node_that_has_since_got_a_job(store):
    answers = {"reload": {"jobs": [], "failure": {"status": 1}}, "work": CPU_JOB}
    record = reload.unload(
        Node(store, RELOADS, {}).record, lambda function, *_: answers[module_of(function)]
    )
    assert (record.outcome.state, record.consent.steps.reboot) == (State.PENDING, None)


def test_a_refused_reboot_is_no_failure_of_the_change(store):
    result = {"rebooted": False, "msg": "Reboot command failed. Error was: ', Access denied'"}
    outcome = diagnose(Node(store, REBOOTS, {}).record, "Reboot", result, pytest.fail).outcome
    assert (outcome.state, outcome.findings[0].code) == (State.REBOOT_NEEDED, "reboot-refused")


@pytest.mark.parametrize(
    ("typed", "kind"), [(b"", "login"), (b"while :; do :; done\n", "job")], ids=["idle", "loop"]
)
def test_a_shell_is_a_login_only_at_its_prompt(monkeypatch, typed, kind):
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    monkeypatch.setattr(os, "getpid", lambda: 0)  # or the shell would count as the script's own
    monkeypatch.setattr(activity, "containers", lambda _: [])
    monkeypatch.setattr(activity, "_inhibitors", list)

    def kinds():
        raw = RawActivity.model_validate(activity.collect())
        own = [p.model_copy(update={"cgroup": ""}) for p in raw.processes if p.pid == pid]
        return [each.kind for each in parse_activity(RawActivity(processes=own)).work]

    with subprocess.Popen(["sh", "-i"], start_new_session=True, **streams) as shell:
        pid = str(shell.pid)
        try:
            assert wait_until(lambda: kinds() == ["login"], 20)
            os.write(keyboard, typed)
            assert wait_until(lambda: kinds() == [kind], 20)
        finally:
            shell.kill()
            os.close(keyboard)
            os.close(terminal)


def test_who_holds_an_inhibitor_stays_on_the_node(monkeypatch):
    listed = r'a(ssssuu) 1 "shutdown" "flash --key \"hunter2\"" "firmware" "block" 0 1'
    monkeypatch.setattr(activity, "listing", lambda _: ["1"])
    monkeypatch.setattr(activity, "run", lambda _: {"status": 0, "stdout": listed})
    (found,) = activity._inhibitors()
    assert (found["why"], found["mode"], found["pid"]) == ("firmware", "block", "1")
    assert "hunter2" not in str(found)
