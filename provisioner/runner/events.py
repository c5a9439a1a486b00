"""Turn ansible-runner's events into each node's activity and outcome."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from provisioner.outcome import Finding, Outcome, State
from provisioner.stages.diagnosis import connection_failure, step_failure

APPLY_PLAY = "Apply and verify"
NODE_ACTIONS = ("gpu.provision.survey", "gpu.provision.rehearse")


@dataclass
class NodeProgress:
    activity: str = "Waiting"
    outcome: Outcome | None = None
    seconds: float | None = None
    """How long the node took, once it is done."""


class Observer:
    """Told of a run as it goes."""

    def node_moved(self, name: str) -> None:
        """A node has begun another step, or is done."""

    def plans_made(self) -> None:
        """Every node has its plan, and none has been changed yet."""


@dataclass
class Progress:
    nodes: dict[str, NodeProgress]
    started: float = field(default_factory=time.monotonic)
    last_error: str = ""
    """What Ansible said when it, rather than a node, failed."""

    @classmethod
    def of(cls, hosts: Iterable[str]) -> "Progress":
        return cls({name: NodeProgress() for name in hosts})

    def outcomes(self) -> dict[str, Outcome]:
        return {name: node.outcome for name, node in self.nodes.items() if node.outcome}

    def handle(self, event: Mapping[str, Any], observer: Observer) -> None:
        kind, data = event.get("event", ""), event.get("event_data", {})
        name, result = data.get("host"), data.get("res") or {}
        running = name in self.nodes and self.nodes[name].seconds is None
        if kind == "playbook_on_play_start" and data.get("play") == APPLY_PLAY:
            observer.plans_made()
        elif kind in ("error", "verbose") and "ERROR" in event.get("stdout", ""):
            self.last_error = event["stdout"]
        elif running and self._update(name, kind, data, result):
            observer.node_moved(name)

    def _update(
        self, name: str, kind: str, data: Mapping[str, Any], result: Mapping[str, Any]
    ) -> bool:
        node, task = self.nodes[name], str(data.get("task", ""))
        action = data.get("task_action", "")
        if kind == "runner_on_start":
            if action not in NODE_ACTIONS and not (
                data.get("role") and "validate_arg" not in action
            ):
                return False
            node.activity = task
        elif "provision" in result:
            node.outcome = Outcome.model_validate(result["provision"]["outcome"])
            if not result["provision"]["final"]:
                return False
            node.seconds = time.monotonic() - self.started
        elif kind == "runner_on_unreachable":
            lost = next(
                (item for item in result.get("results", ()) if item.get("unreachable")), result
            )
            self.end(name, State.UNREACHABLE, connection_failure(str(lost.get("msg", ""))))
        elif kind == "runner_on_failed" and data.get("play") != APPLY_PLAY:
            # Only that play rescues a failure into an outcome.
            self.last_error = str(result.get("msg", ""))
            self.end(name, State.FAILED, step_failure(task, result))
        else:
            return False
        return True

    def end(self, name: str, state: State, finding: Finding) -> None:
        node = self.nodes[name]
        node.outcome = (node.outcome or Outcome(state=state)).ended_by(state, finding)
        node.seconds = time.monotonic() - self.started

    def end_the_rest(self, finding: Finding) -> None:
        """A node that reported no end is never called well."""
        for name, node in self.nodes.items():
            if node.seconds is None:
                self.end(name, State.FAILED, finding)
