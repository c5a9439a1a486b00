"""Turn ansible-runner's events into each node's activity and outcome."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from provisioner.outcome import Finding, Outcome, State, has_error
from provisioner.planning.fleet.drain import STILL_DRAINED
from provisioner.stages.delivery import SENDING
from provisioner.stages.diagnosis import connection_failure, step_failure

APPLY_PLAY, MEASURE_PLAY = "Apply and verify", "Measure"
SERVICE, FAULTS_PLAY = "gpu.provision.service", "Drain the faulty nodes"
RESCUING_PLAYS = (APPLY_PLAY, "Configure the clusters")
ADMIT, RELEASE = "gpu.provision.admit", "gpu.provision.release"
NODE_ACTIONS = tuple(
    f"gpu.provision.{name}"
    for name in ("survey", "dry_run", "preview", "fetch", "ahead", "drain", "confirm")
)
RESUMING_TASKS = "Resume the node"
"""How their names begin."""
SENDS = re.compile(rf"^(\S+): ({SENDING}: .*%\))")
"""A line from the middle of a task."""
STAYS_OUT = {STILL_DRAINED, "drained-by-another"}
FOR_ROUND = "Waiting for the next round"
FOR_OTHERS = ("Waiting for the plan", "Waiting for its batch", "Waiting for the cluster", FOR_ROUND)
"""How the activities begin that end only when other nodes have done their part."""
REBOOT, HOOK = "gpu.provision.reboot", "gpu.provision.hook"
PLANS = (ADMIT, "gpu.provision.task_variables")
"""Their results say which steps follow: those of the change, and those of its rollback."""
# The step that begins with a task, by how the task's name begins. A role is a step of its own.
STEP_TASKS = {
    "Fetch the packages": "fetch",
    "Snapshot the packages": "fetch",
    "Drain the node": "drain",
    "Load the new driver": "reload",
    RESUMING_TASKS: "resume",
}
TITLES = {
    "fetch": "Download",
    "drain": "Drain",
    "pre-tasks": "Your pre-tasks",
    "reload": "Load the new driver",
    "activate": "GPU services",
    "cdsw": "CDSW",
    "directml": "DirectML",
    "wmlce": "WML CE",
    "post-tasks": "Your post-tasks",
}


@dataclass
class NodeProgress:
    activity: str = "Waiting for its survey"
    outcome: Outcome | None = None
    seconds: float | None = None
    """How long the node took, once it is done."""
    steps: tuple[str, ...] = ()
    """Those of its change."""
    begun: list[str] = field(default_factory=list)
    is_rolling_back: bool = False
    in_hook: bool = False
    roleless: str | None = None
    """Its last task, if that is in no role. The result has the role of any node's last task."""

    @property
    def place(self) -> str:
        """Which step of how many. Empty before the first."""
        word = "Rollback step" if self.is_rolling_back else "Step"
        return f"{word} {len(self.begun)} of {len(self.steps)}" if self.begun else ""


class Observer:
    """Told of a run as it goes."""

    def step_begins(self, name: str, place: str, title: str) -> None:
        """A node has come to the next of its change's numbered steps."""

    def step_done(self, name: str, step: str, verdict: str) -> None:
        """A node has come to the end of a step, for better or worse."""

    def waits(self, name: str, words: str) -> None:
        """A node says what it is now waiting for."""

    def node_done(self, name: str, outcome: Outcome) -> None:
        """The run is over for a node."""

    def plans_made(self) -> None:
        """Every node has its plan, and none has been changed yet."""

    def batch_begins(self, number: int, total: int, names: list[str]) -> None:
        """The rollout begins to change these nodes."""

    def stopping(self) -> None:
        """The run will end once the steps that have begun are done."""

    def ended(self) -> None:
        """Every node has its outcome, and no signal can end the process yet."""


@dataclass
class Progress:
    nodes: dict[str, NodeProgress]
    started: float = field(default_factory=time.monotonic)
    last_error: str = ""
    """What Ansible said when it, rather than a node, failed."""
    planned: bool = False
    changing: bool = False
    """Whether a node may be in the middle of a change."""
    batch: int = 0
    batches: int = 0

    @classmethod
    def of(cls, hosts: Iterable[str]) -> "Progress":
        return cls({name: NodeProgress() for name in hosts})

    def outcomes(self) -> dict[str, Outcome]:
        return {name: node.outcome for name, node in self.nodes.items() if node.outcome}

    def results(self) -> dict[str, Outcome]:
        """Of the nodes that are done."""
        return {n: each for n, each in self.outcomes().items() if self.nodes[n].seconds is not None}

    def handle(self, event: Mapping[str, Any], observer: Observer) -> None:
        kind, data = event.get("event", ""), event.get("event_data", {})
        name = data.get("host", "")
        node = self.nodes.get(name)
        self.changing |= (data.get("play"), data.get("task_action")) == (FAULTS_PLAY, SERVICE)
        if kind == "playbook_on_play_start" and data.get("play") in (APPLY_PLAY, MEASURE_PLAY):
            if not self.planned:  # the play starts again for each batch
                self.planned = True
                self.batches = max(map(_batch, self.outcomes().values()), default=0)
                self.changing = any(each.changes for each in self._unfinished().values())
                for waiting in self.nodes.values():
                    waiting.activity = self._awaited(waiting)
                observer.plans_made()
        elif kind in ("error", "verbose") and "ERROR" in event.get("stdout", ""):
            self.last_error = event["stdout"]
        elif kind == "verbose" and (sending := SENDS.search(event.get("stdout", ""))):
            if sending[1] in self.nodes:
                self.nodes[sending[1]].activity = sending[2]
                observer.waits(sending[1], sending[2])
        elif amended := (data.get("res") or {}).get("provision_amended"):
            for host, outcome in amended.items():  # of nodes that may be done already
                self.nodes[host].outcome = Outcome.model_validate(outcome)
        elif everyone := (data.get("res") or {}).get("provision_nodes"):
            for host, result in everyone.items():
                each = {"event": "runner_on_ok", "event_data": {"host": host, "res": result}}
                self.handle(each, observer)
        elif node and node.seconds is None:
            before = node.outcome
            self._count(name, kind, data, observer)
            self._update(name, kind, data)
            if kind == "runner_on_ok" and data.get("task_action") == ADMIT:
                self._admitted(name, observer)
                node.activity = self._awaited(node)
            words = (data.get("res") or {}).get("provision_waiting")
            if kind == "runner_on_start" and data.get("task_action") == REBOOT:
                words = "Waiting for the node to come back from its reboot"
            if words:
                node.activity = str(words)
                observer.waits(name, node.activity)
            elif (data.get("res") or {}).get("provision_idle"):
                node.activity = FOR_ROUND
            if node.outcome and node.seconds is not None:
                observer.node_done(name, node.outcome)
            elif kind == "runner_on_ok" and _is_step(data, node):
                observer.step_done(name, data["task"], _verdict(data["task"], before, node.outcome))
        elif node and node.outcome and node.outcome.state is State.UNREACHABLE:
            # Only the fleet's plan can tell that an earlier rollout has lost it.
            told = (data.get("res") or {}).get("provision")
            later = Outcome.model_validate(told["outcome"]) if told else node.outcome
            if set(later.findings) > set(node.outcome.findings):
                node.outcome = later

    def _count(self, name: str, kind: str, data: Mapping[str, Any], observer: Observer) -> None:
        node, action, result = self.nodes[name], data.get("task_action"), data.get("res") or {}
        if action in PLANS and "provision_steps" in result:
            node.is_rolling_back = bool(node.begun)
            node.steps, node.begun = tuple(result["provision_steps"]), []
        step = None
        if kind == "runner_on_start":
            node.roleless = None if data.get("role") else data.get("task")
            step = None if node.in_hook else _step_of(data)
        if step == "reboot" and step not in node.steps and "reload" not in node.begun:
            node.steps = tuple(step if each == "reload" else each for each in node.steps)
        if action == HOOK:
            step = result.get("provision_step")
            node.in_hook = bool(step)
        if step in node.steps and step not in node.begun:
            node.begun.append(step)
            observer.step_begins(name, node.place, TITLES.get(step, step.capitalize()))

    def _awaited(self, node: NodeProgress) -> str:
        """What the progress line says of a node that is between steps."""
        if not self.planned:
            return "Waiting for the plan"
        if node.outcome and _batch(node.outcome) > self.batch:
            return f"Waiting for its batch ({_batch(node.outcome)} of {self.batches}) to begin"
        return "Waiting for its next step"

    def at_work(self) -> list[str]:
        """The nodes for which those that wait for the plan, a batch or the cluster are waiting."""
        going = (name for name, each in self.nodes.items() if each.seconds is None)
        return [name for name in going if not self.nodes[name].activity.startswith(FOR_OTHERS)]

    def _unfinished(self) -> dict[str, Outcome]:
        return {n: each for n, each in self.outcomes().items() if self.nodes[n].seconds is None}

    def _admitted(self, name: str, observer: Observer) -> None:
        outcome = self.nodes[name].outcome
        number = _batch(outcome) if outcome and self.nodes[name].seconds is None else 0
        if number > self.batch:
            self.batch = number
            names = [name for name, each in self._unfinished().items() if _batch(each) == number]
            observer.batch_begins(number, self.batches, names)

    def _update(self, name: str, kind: str, data: Mapping[str, Any]) -> None:
        node, task, result = self.nodes[name], str(data.get("task", "")), data.get("res") or {}
        if _is_step(data, node) and not kind.startswith("runner_item"):
            is_running = kind in ("runner_on_start", "runner_retry")
            node.activity = task if is_running else self._awaited(node)
        elif data.get("task_action") == RELEASE and kind in ("runner_on_ok", "runner_on_skipped"):
            node.activity = "Waiting for the cluster's steps"  # any other node is done by now
        if "provision" in result:
            node.outcome = Outcome.model_validate(result["provision"]["outcome"])
            if result["provision"]["final"]:
                node.seconds = time.monotonic() - self.started
        elif kind == "runner_on_unreachable":
            items = result.get("results", ())
            lost = next((each for each in items if "unreachable" in each), result)
            self.end(name, State.UNREACHABLE, connection_failure(str(lost.get("msg", ""))))
        elif kind == "runner_on_failed" and data.get("play") not in RESCUING_PLAYS:
            # Only those plays rescue a failure into an outcome.
            self.last_error = str(result.get("msg", ""))
            self.end(name, State.FAILED, step_failure(task, result))

    def end(self, name: str, state: State, finding: Finding) -> None:
        node = self.nodes[name]
        node.outcome = (node.outcome or Outcome(state=state)).ended_by(state, finding)
        node.seconds = time.monotonic() - self.started

    def end_the_rest(self, finding: Finding) -> None:
        """A node that reported no end is never called ok."""
        for name, node in self.nodes.items():
            if node.seconds is None:
                is_untouched = node.outcome and _batch(node.outcome) > self.batch
                self.end(name, State.SKIPPED if is_untouched else State.FAILED, finding)


def _verdict(task: str, before: Outcome | None, after: Outcome | None) -> str:
    """What goes wrong in a step often becomes a finding, while its task ends well."""
    findings = after.findings if after else ()
    if has_error(set(findings) - set(before.findings if before else ())):
        return "failed"
    stays_out = task.startswith(RESUMING_TASKS) and any(f.code in STAYS_OUT for f in findings)
    return "not done, it stays drained" if stays_out else "done"


def _batch(outcome: Outcome) -> int:
    return outcome.rollout.batch if outcome.rollout else 0


def _step_of(data: Mapping[str, Any]) -> str | None:
    if role := data.get("role"):
        return str(role).rpartition(".")[2]
    task = str(data.get("task", ""))
    return next((step for start, step in STEP_TASKS.items() if task.startswith(start)), None)


def _is_step(data: Mapping[str, Any], node: NodeProgress) -> bool:
    """Whether a task works on the node, rather than being the playbook's own business."""
    action = data.get("task_action", "")
    has_role = bool(data.get("role")) and data.get("task") != node.roleless
    in_role = (node.in_hook or has_role) and not action.endswith(
        ("argument_spec", "include_tasks", "include_role", HOOK)
    )
    return in_role or action in NODE_ACTIONS
