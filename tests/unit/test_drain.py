"""A drain and its end, against a Slurm node that is a few variables."""

import itertools
import json
from pathlib import Path

import pytest

from provisioner.errors import ParseError
from provisioner.outcome import State
from provisioner.planning.fleet.work import Running, at_stake
from provisioner.platforms.slurm.facts import Slurm
from provisioner.platforms.slurm.plan import held
from provisioner.settings import secrets
from provisioner.settings.validate import InvalidSettings, validate
from provisioner.stages import lock, reload
from provisioner.stages.drain import drain, resume
from provisioner.stages.drain.base import DrainContext
from provisioner.stages.drain.commands import without_words_of
from provisioner.stages.remote_call import RemoteError
from provisioner.survey.journal import REASON
from tests.unit.pipeline import module_of, plan_cases
from tests.unit.slurm_hosts import host, planned, shown

LEFT = json.loads((Path(__file__).parent / "journals/drain-1.json").read_text())
LOW = "gres/gpu count reported lower than configured (0 < 2)"
ALLOWED = {"provision_approve": True, "provision_reboot": True, "provision_drain_timeout": 1}


class Killed(BaseException):
    pass


class Node:
    def __init__(self, store, state="IDLE", reason="", jobs="", journal=None):
        self.store, self.state, self.reason, self.jobs = store, state, reason, jobs
        self.journal, self.is_behind, self.stopping = journal, True, False
        self.visits_left, self.behind = -1, {"loaded": "595.58.03 open"}

    def call(self, function, arguments, limit):
        if self.visits_left == 0:
            raise Killed
        self.visits_left -= 1
        if function.__name__ in ("save", "clear"):
            self.journal = arguments.get("entry")
        elif module_of(function) in ("journal", "work") or function.__name__ == "power_state":
            return {}
        elif function.__name__ == "look":
            node = {
                "node": shown(state=self.state, reason=self.reason),
                "jobs": {"stdout": self.jobs},
            }
            return {"runs": True, "aliases": None, "nodes": {"n1": node}}
        elif function.__name__ == "restart":
            self.state = self.state.replace("+INVALID_REG", "")
        elif arguments["state"] == ("State=RESUME",):
            self.state, self.reason = "IDLE", ""
        else:
            assert self.journal, "drained before the journal was written"
            self.state, self.reason = "IDLE+DRAIN", arguments["state"][1].removeprefix("Reason=")
        return None

    def run(self, change=lambda: None, ends=State.CHANGED, **settings):
        collected = {
            "processes": ["slurmd"],
            "journal": {"drain": self.journal} if self.journal else {},
        }
        collected |= self.behind if self.is_behind else {}
        case = {"node": "converged", "collected": collected, "settings": ALLOWED | settings}
        plan_cases(self.store, {"gpu01": case}, "apply")
        record = self.store.load("gpu01")
        if not record.consent.steps.drain:
            return record
        context = DrainContext(self.call, self.store, lambda _: {}, lambda: self.stopping)
        while not (record.final or (record.drain and not record.drain.waits_for)):
            record = drain.drain(record, context)
        if not record.final:
            change()
            self.is_behind = ends is not State.CHANGED
            record = record.finish(record.outcome.ended_by(ends))
        return resume.resume(record, context)

    @property
    def seen(self):
        return self.state, self.reason, self.journal


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    ticks = itertools.count(step=0.1)
    monkeypatch.setattr(drain.time, "monotonic", lambda: next(ticks))
    monkeypatch.setattr(drain.time, "sleep", lambda _: None)


def codes(record):
    return {finding.code for finding in record.outcome.findings}


@pytest.mark.parametrize("reason", ["", "new fan"])
def test_a_run_killed_at_any_visit_is_finished_by_the_next(store, reason):
    before = ("IDLE+DRAIN" if reason else "IDLE", reason, None)

    for visits in itertools.count():
        node = Node(store, *before[:2])
        node.visits_left = visits

        def reboot(node=node):
            assert "DRAIN" in node.state
            node.state, node.reason = "IDLE+DRAIN+INVALID_REG", LOW

        try:
            node.run(reboot)
            break
        except Killed:
            node.visits_left = -1
        assert node.run().outcome.state is State.CHANGED
        assert node.seen == before
    assert (visits > 6, node.seen) == (True, before)


def test_a_timeout_puts_back_only_a_node_that_no_run_has_changed(store):
    node = Node(store, "MIXED", jobs="7 of ann\n")
    record = node.run(pytest.fail)
    assert (record.outcome.state, node.seen) == (State.PENDING, ("IDLE", "", None))
    assert not record.drained

    node = Node(store, "MIXED+DRAIN", REASON, "7 of ann\n", LEFT)
    record = node.run(pytest.fail)
    assert codes(record) >= {"drain-timeout", "node-still-drained"}
    assert (record.drained, node.reason) == (True, REASON)


def test_ctrl_c_ends_the_wait_and_puts_the_node_back(store):
    node = Node(store, "MIXED", jobs="7 of ann\n")
    call = node.call

    def stop_once_drained(*arguments):
        node.stopping = node.stopping or "DRAIN" in node.state
        return call(*arguments)

    node.call = stop_once_drained
    assert "drain-stopped" in codes(node.run(pytest.fail, provision_drain_timeout=3600))
    assert node.seen == ("IDLE", "", None)


@pytest.mark.parametrize(
    ("ends", "goes_back"),
    [(State.FAILED, False), (State.REBOOT_NEEDED, False), (State.BLOCKED, True)],
)
def test_only_a_node_that_is_verified_or_unchanged_goes_back(store, ends, goes_back):
    node = Node(store)
    record = node.run(ends=ends)
    assert (node.state == "IDLE", node.journal is None) == (goes_back, goes_back)
    assert record.drained == ("node-still-drained" in codes(record)) == (not goes_back)


def test_a_node_that_someone_drains_during_the_change_stays_theirs(store):
    node = Node(store)
    record = node.run(lambda: setattr(node, "reason", "new fan"))
    assert node.seen == ("IDLE+DRAIN", "new fan", None)
    assert ("drained-by-another" in codes(record), record.drained) == (True, False)


@pytest.mark.parametrize(
    ("failure", "state"),
    [(ParseError("cut off"), "IDLE"), (RemoteError(State.FAILED, lock.TAKEN_OVER), "IDLE+DRAIN")],
)
def test_a_wait_that_fails_puts_the_node_back_unless_another_run_has_it(store, failure, state):
    node, failures = Node(store, "MIXED", jobs="7 of ann\n"), [failure]
    call = node.call

    def fail_once_drained(*arguments):
        if "DRAIN" in node.state and failures:
            raise failures.pop()
        return call(*arguments)

    node.call = fail_once_drained
    assert (node.run(pytest.fail).outcome.state, node.state) == (State.FAILED, state)


@pytest.mark.parametrize("is_going_back", [False, True])
def test_a_module_that_will_not_unload_frees_only_an_unchanged_node(store, is_going_back):
    node = Node(store)
    collected = {"processes": ["slurmd"], **node.behind}
    settings = ALLOWED | {"provision_reboot": False}
    case = {"node": "converged", "collected": collected, "settings": settings}
    plan_cases(store, {"gpu01": case}, "apply")
    context = DrainContext(node.call, store, lambda _: {}, lambda: False)
    record = drain.drain(store.load("gpu01"), context)
    record = record.changed(failure=record.outcome if is_going_back else None)
    record = reload.unload(record, lambda *_: {"jobs": [], "failure": {"status": 1}})
    assert resume.resume(record, context).drained == ("DRAIN" in node.state) == is_going_back


def test_a_reboot_that_is_withheld_drains_nothing(store):
    node = Node(store, jobs="7 of ann\n")
    node.visits_left, node.behind = (
        1,  # for Slurm's power saving
        {"loaded": "595.58.03 open", "files": {"/sys/module/nvidia_drm/refcnt": "1"}},
    )
    record = node.run(ends=State.REBOOT_NEEDED, provision_reboot=False)
    assert {"drain", "reboot"} <= {change.id for change in record.plan.changes}
    assert (record.drain.waits_for, node.seen) == ("", ("IDLE", "", None))


RUNNING = Running.model_validate(
    {
        "containers": [
            {"id": "a", "name": "web", "space": "moby", "image": "nginx"},
            {"id": "b", "name": "idle", "has_gpus": True},
            {"id": "c", "name": "pod", "space": "k8s.io"},
            {"id": "d", "name": "provision-determined-agent", "space": "moby", "has_gpus": True},
        ],
        "processes": [
            {"pid": "1", "name": "nvidia-persiste"},
            {"pid": "2", "name": "python"},
            {"pid": "3", "name": "exporter", "container": "c"},
        ],
    }
)


@pytest.mark.parametrize(
    ("harms", "live_restore", "pods_drained", "expected"),
    [
        (["docker"], False, False, "web"),
        (["docker"], True, False, ""),
        (["gpu-containers"], False, False, "idle pod"),
        (["gpus"], False, False, "idle pod python"),
        (["gpus"], False, True, "idle python"),
        (["gpus", "containers"], True, True, "web idle python"),
    ],
)
def test_only_work_that_the_change_would_end_counts(harms, live_restore, pods_drained, expected):
    running = RUNNING.model_copy(update={"live_restore": live_restore})
    stake = at_stake(running, harms, pods_drained, own_pods=False)
    assert [each.name for each in (*stake.containers, *stake.processes)] == expected.split()


def test_of_cdsws_pods_only_those_on_a_gpu_are_jobs():
    service = RUNNING.containers[2].model_copy(update={"id": "e", "name": "service"})
    running = RUNNING.model_copy(update={"containers": (service, RUNNING.containers[2])})
    stake = at_stake(running, ["containers"], pods_drained=False, own_pods=True)
    assert stake.names == ["the container pod"]


def test_the_commands_come_as_a_pair_and_reach_no_record_or_node():
    with pytest.raises(InvalidSettings) as refusal:
        validate({"provision_drain_command": "close hunter22"})
    assert "without provision_resume_command" in str(refusal.value.problems)
    assert "hunter22" not in str(refusal.value.problems)

    settings = validate(dict.fromkeys(secrets.COMMANDS, "close hunter22"))
    assert "hunter22" not in settings.model_dump_json()
    assert set(secrets.COMMANDS).isdisjoint(secrets.needed(settings))


@pytest.mark.parametrize("command", ["curl -u ops:{}", "T={}; x", "close --token '{}'"])
def test_a_commands_output_loses_the_commands_words(command):
    said = without_words_of(command.format("hunter22"), "denied for hunter22!")
    assert said == "denied for [hidden]!"


@pytest.mark.parametrize(
    ("journal", "expected"),
    [
        ({}, ""),
        ({"slurm-reason": {"format": 1, "reason": "new fan"}}, "new fan"),
        ({"drain": LEFT}, REASON),
    ],
)
def test_the_slurm_platform_knows_whose_reason_slurm_has_written_over(store, journal, expected):
    case = host("n1", "NodeName=n1", node=shown(state="IDLE+DRAIN", reason=LOW))
    case["collected"]["journal"] = journal
    node = planned(store, n1=case)["n1"].node()
    assert held(node, node.platform_facts(Slurm)) == expected


def test_a_reboot_does_not_take_over_from_a_reload_while_a_container_runs(store):
    collected = {"loaded": "595.58.03 open", "processes": ["conmon"]}
    case = {"node": "converged", "collected": collected, "settings": ALLOWED}
    plan_cases(store, {"gpu01": case}, "apply")
    answers = {
        "reload": {"jobs": [], "failure": {"status": 1, "stderr": "Module nvidia is in use"}},
        "work": {"containers": [{"id": "a", "name": "web"}]},
    }
    outcome = reload.unload(
        store.load("gpu01"), lambda function, *_: answers[module_of(function)]
    ).outcome
    assert outcome.state is State.PENDING
    assert any("A reboot would end the container web" in each.message for each in outcome.findings)


def test_no_cdsw_node_changes_while_a_session_on_another_has_a_gpu(store, monkeypatch):
    monkeypatch.setattr(drain, "in_window", lambda _: True)
    node = Node(store)
    save = store.save

    def with_a_busy_peer(record):
        save(record)
        save(record.changed(name="gpu02", is_idle=False).finish())

    monkeypatch.setattr(store, "save", with_a_busy_peer)
    record = node.run(pytest.fail)
    assert "the sessions on gpu02" in record.outcome.findings[0].message
    assert (record.outcome.state, node.seen) == (State.PENDING, ("IDLE", "", None))
