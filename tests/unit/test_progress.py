"""Which step of how many, whom a node waits for, and how far a download is."""

import io

import pytest
import yaml
from rich.console import Console

from provisioner.cli.progress import ProgressLines, live_view
from provisioner.runner.events import Observer, Progress
from provisioner.stages import fetch
from provisioner.stages.task_variables import stages_of
from tests.command import ROOT
from tests.unit.pipeline import plan_cases


@pytest.fixture
def watched():
    console, progress = Console(file=io.StringIO(), width=200), Progress.of(["a", "b"])

    def after(event, action, host="a", **data):
        data |= {"host": host, "task_action": action}
        progress.handle({"event": event, "event_data": data}, ProgressLines(console, live=False))

    return console, progress, after


def test_a_reboot_takes_the_place_of_the_reload_that_it_replaces(watched):
    console, _, after = watched
    after("runner_on_ok", "gpu.provision.admit", res={"provision_steps": ["reload", "verify"]})
    for role in ("reboot", "verify"):
        after("runner_on_start", "gpu.provision.run", role=f"gpu.provision.{role}")
    lines = console.file.getvalue().splitlines()
    assert lines == ["a: Step 1 of 2: Reboot", "a: Step 2 of 2: Verify"]


def test_a_result_that_has_the_role_of_another_nodes_task_is_no_step(watched):
    console, _, after = watched
    after("runner_on_start", "gpu.provision.conclude", task="Close")
    after("runner_on_ok", "gpu.provision.conclude", task="Close", role="gpu.provision.driver")
    assert console.file.getvalue() == ""


def test_steps_are_counted_in_lines_and_on_a_terminal(watched):
    console, progress, after = watched
    steps = {"provision_steps": ["driver", "pre-tasks", "verify"]}
    after("runner_on_ok", "gpu.provision.admit", res=steps)
    after("runner_on_start", "gpu.provision.drain", task="Drain the node")  # with no scheduler
    after("runner_on_ok", "gpu.provision.hook", res={"provision_step": "pre-tasks"})
    after("runner_on_ok", "command", task="Ours", role="driver")  # a role of the site's own
    after("runner_on_ok", "gpu.provision.hook")
    for _ in range(2):
        after("runner_on_start", "gpu.provision.run", task="Build", role="gpu.provision.driver")
    assert console.file.getvalue().splitlines() == [
        "a: Step 1 of 3: Your pre-tasks",
        "a: Ours: done",
        "a: Step 2 of 3: Driver",
    ]

    after("runner_on_ok", "gpu.provision.release", host="b")
    console.print(live_view(progress, console).get_renderable())
    shown = console.file.getvalue()
    assert "Step 2 of 3: Build" in shown and "Waiting for the cluster's steps, after a" in shown


@pytest.fixture
def bare(store):
    plan_cases(store, {"a": {"node": "bare"}}, "apply")
    return store.load("a")


def test_only_a_node_that_changes_has_steps(store, bare):
    assert {"fetch", "packages", "driver", "verify"} <= set(stages_of(bare))
    plan_cases(store, {"a": {"node": "converged"}}, "apply")
    assert stages_of(store.load("a")) == []


@pytest.mark.parametrize(
    ("received", "words"),
    [(100e6, "Downloading: 100.0 of 400.0 MB (25%)"), (401e6, "Downloading: 401.0 MB so far")],
)
def test_a_download_is_measured_against_the_dry_runs_size(bare, received, words):
    sized = bare.dry_run.simulation("install").model_copy(update={"download_bytes": 400_000_000})
    answer = bare.dry_run.answer.model_copy(update={"simulations": {"install": sized}})
    record = bare.changed(dry_run=bare.dry_run.model_copy(update={"answer": answer}))
    assert fetch.waiting(record.changed(received=int(received))) == {"provision_waiting": words}


def test_ctrl_c_lets_the_drain_of_a_faulty_node_finish():
    (play,) = yaml.safe_load((ROOT / "playbooks/stages/faults.yml").read_text())
    progress, seen = Progress.of(["a"]), {}
    for task in play["tasks"]:
        action = next(key for key in task if "." in key)
        data = {"play": play["name"], "task": task["name"], "task_action": action, "host": "a"}
        progress.handle({"event": "runner_on_start", "event_data": data}, Observer())
        seen[task["name"]] = progress.changing
    assert (seen["Stop if there are none"], seen["Drain the faulty node"]) == (False, True)
