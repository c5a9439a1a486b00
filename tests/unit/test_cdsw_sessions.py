"""CDSW's restarts wait for its sessions, and its workers rejoin one at a time."""

import os
import subprocess

import pytest

from provisioner.node.platforms import cdsw
from provisioner.outcome import State, error
from provisioner.platforms.cdsw.apply import await_rejoin, await_restart
from provisioner.stages.drain import drain, resume
from provisioner.stages.drain.base import DrainContext
from provisioner.stages.outcomes import end
from provisioner.stages.remote_call import RemoteError
from tests.unit.cdsw_nodes import BEGUN, OLD, master, plan, take_turn, worker
from tests.unit.pipeline import module_of


def node_with(*engines):
    return lambda function, *_: {"engines": engines} if function is cdsw.engines else {}


def codes(record):
    return [each.code for each in record.outcome.findings if each.severity != "info"]


@pytest.fixture
def due(store):
    def due(**settings):
        cut = {"m": master(journal=BEGUN), "w": worker(journal=BEGUN), "x": worker(journal=BEGUN)}
        plan(store, cut, mode="apply", approve=True, **{"drain_timeout": 1} | settings)
        take_turn(store, cut)
        return map(store.load, cut)

    return due


def to_the_end(wait):
    while (result := wait())[1]:
        assert result[1].startswith("Waiting for ")
    return result[0]


def test_an_engine_is_found_by_its_environment_of_which_nothing_else_leaves(monkeypatch):
    variables = {"CDSW_ENGINE_ID": "k3x9", "CDSW_API_KEY": "hunter2"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["/bin/sh", "-c", "echo; read _"], env=variables, **pipes) as engine:
        engine.stdout.readline()  # its environment shows only once it has started
        monkeypatch.setattr(cdsw, "pids", lambda: [str(engine.pid), str(os.getpid())])
        monkeypatch.setattr(os, "geteuid", lambda: 0)
        assert cdsw.engines() == {"engines": ["k3x9"]}
        monkeypatch.setattr(os, "geteuid", lambda: 1000)
        assert cdsw.engines() == {"engines": None}


def test_a_node_without_a_gpu_waits_in_the_window_before_its_config_changes(store):
    plan(store, {"m": master(OLD), "w": worker(OLD)}, mode="apply", approve=True)
    record = store.load("m")
    assert record.slot == store.load("w").slot is not None
    waiting = drain.drain(record, DrainContext(node_with("k3x9"), store, dict, lambda: False))
    assert (waiting.final, waiting.drain.waits_for) == (False, "the CDSW session k3x9")


@pytest.mark.parametrize(("force", "code"), [(False, "drain-timeout"), (True, "work-ended")])
def test_the_masters_restart_waits_for_a_workers_session(store, due, force, code):
    leader, busy, _ = due(force=force)
    assert leader.cluster_steps["lead"]["cdsw"]["hosts"] == ["m", "w", "x"]
    call = node_with("k3x9")
    ended = to_the_end(
        lambda: await_restart(leader, busy, DrainContext(call, store, dict, bool), once=False)
    )
    assert (ended.final, codes(ended)) == (not force, [code])
    assert "the CDSW session k3x9 on w" in ended.outcome.findings[0].message


def test_a_worker_that_does_not_answer_is_not_idle(store, due):
    def lost(*_):
        raise RemoteError(State.UNREACHABLE, error("node-silent", "It is gone.", "Find it."))

    leader, silent, _ = due()
    ended, _ = await_restart(leader, silent, DrainContext(lost, store, dict, bool), once=True)
    assert (ended.final, ended.outcome.state) == (True, State.PENDING)


def test_a_worker_leaves_only_when_idle_and_while_no_other_has_failed(store, due):
    _, first, second = due()
    assert await_rejoin(second, DrainContext(node_with(), store, dict, bool)) == (second, "")
    busy = to_the_end(
        lambda: await_rejoin(second, DrainContext(node_with("k3x9"), store, dict, bool))
    )
    assert (busy.final, codes(busy)) == (True, ["drain-timeout"])

    store.save(end(first, State.FAILED, error("cdsw-command-failed", "No join.", "Mend it.")))
    stopped, _ = await_rejoin(second, DrainContext(node_with(), store, dict, bool))
    assert (stopped.outcome.state, codes(stopped)) == (State.SKIPPED, ["cdsw-rejoin-stopped"])


class Cordonable:
    def __init__(self, cordoned=False):
        self.cordoned, self.entry, self.engines = cordoned, None, ["k3x9"]

    def __call__(self, function, arguments, limit):
        if module_of(function) == "journal" and function.__name__ != "load":
            self.entry = arguments.get("entry")
        self.cordoned = arguments.get("cordoned", self.cordoned)
        kubectl = {"stdout": "w true" if self.cordoned else "w "}
        answers = {"engines": {"engines": self.engines}, "load": self.entry}
        is_kubectl = function in (cdsw.look, cdsw.switch)
        return kubectl if is_kubectl else answers.get(function.__name__, {})


@pytest.mark.parametrize("theirs", [False, True])
def test_a_node_is_cordoned_while_its_change_waits(store, theirs):
    surveys = {"m": master(OLD), "w": worker(OLD, cordons=True)}
    plan(store, surveys, mode="apply", approve=True, drain_timeout=1)
    node = Cordonable(theirs)
    reach = DrainContext(node, store, dict, bool)
    record = drain.drain(store.load("w"), reach)
    assert (record.drain.waits_for, node.cordoned) == ("the CDSW session k3x9", True)
    record = resume.resume(drain.drain(record, reach), reach)
    assert (record.outcome.state, node.cordoned, node.entry) == (State.PENDING, theirs, None)


@pytest.mark.parametrize("theirs", [False, True])
def test_a_worker_is_cordoned_while_its_leaving_waits(store, theirs):
    cut = {"m": master(journal=BEGUN), "w": worker(journal=BEGUN, cordons=True)}
    plan(store, cut, mode="apply", approve=True)
    take_turn(store, cut)
    record, node = store.load("w").after_locking(), Cordonable(theirs)
    assert await_rejoin(record, DrainContext(node, store, dict, bool))[1]
    assert (node.cordoned, bool(node.entry)) == (True, not theirs)
    node.engines = []
    assert not await_rejoin(record, DrainContext(node, store, dict, bool))[1]
    assert (node.cordoned, node.entry) == (theirs, None)
