"""What a fleet report holds, whatever its format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from provisioner.outcome import Change, Outcome, State


class Basis(StrEnum):
    """What the states rest on."""

    PLAN = "plan"
    SURVEYS = "surveys"
    VERIFY = "verify"
    APPLY = "apply"
    ROLLBACK = "rollback"

    @property
    def is_tested(self) -> bool:
        return self in (Basis.VERIFY, Basis.APPLY)

    @property
    def meaning(self) -> str:
        return MEANINGS[self]


_TESTS = "nvidia-smi and, where they can be run, a CUDA kernel and a test container"
MEANINGS = {
    Basis.PLAN: "A plan, not a verification. Each node was compared with its settings: "
    "ok means nothing to change. No GPU work was run.",
    Basis.SURVEYS: "A plan from saved surveys, not a verification. No node was contacted, "
    "and each may have changed since it was surveyed.",
    Basis.VERIFY: f"A verification: ok means that a node's GPUs passed {_TESTS}. "
    "It does not say whether changes are due.",
    Basis.APPLY: "A run that applied the settings: ok and changed mean that a node's GPUs then "
    f"passed {_TESTS}.",
    Basis.ROLLBACK: "A rollback. Changed means that a node was put back and then verified; "
    "ok may mean only that it had nothing to undo.",
}
VERIFIED_AND_PLANNED = (
    f"A verification and a plan: ok means that a node's GPUs passed {_TESTS}, and that it has "
    "nothing to change. Pending means that they passed, and that changes are due."
)
WELL = (State.OK, State.CHANGED)


@dataclass(frozen=True)
class Fleet:
    name: str
    """The inventory's."""
    basis: Basis
    taken: datetime
    """When the nodes were so. Of several saved surveys, the oldest."""
    nodes: Mapping[str, Outcome]
    seconds: Mapping[str, float] = field(default_factory=dict)
    limit: str | None = None
    operator: str | None = None
    planned: bool = False
    """Whether a verification was joined by a plan."""

    @property
    def knows_changes(self) -> bool:
        return self.basis is not Basis.VERIFY or self.planned

    @property
    def meaning(self) -> str:
        return VERIFIED_AND_PLANNED if self.planned else self.basis.meaning

    @property
    def headline(self) -> str:
        total = len(self.nodes)
        well = sum(each.state in WELL for each in self.nodes.values())
        if self.planned:
            one, many = "is verified and up to date", "are verified and up to date"
        elif self.basis.is_tested:
            one, many = "is verified", "are verified"
        elif self.basis is Basis.ROLLBACK:
            one, many = "ended well", "ended well"
        else:
            one, many = "matches its settings", "match their settings"
        nodes = f"{'selected ' if self.limit else ''}{'nodes' if total > 1 else 'node'}"
        if well == total:
            return f"The {nodes} {one}" if total == 1 else f"All {total:,} {nodes} {many}"
        return f"{well:,} of {total:,} {nodes} {one if well == 1 else many}"


def with_plan(verified: Outcome, planned: Outcome) -> Outcome:
    """Health and drift in one. A failed verification decides the state, and else the plan does."""
    said = {finding.code for finding in verified.findings}
    more = (finding for finding in planned.findings if finding.code not in said)
    return verified.model_copy(
        update={
            "state": planned.state if verified.state in WELL else verified.state,
            "driver": planned.driver if planned.system else verified.driver,
            "changes": planned.changes,
            "findings": (*verified.findings, *more),
        }
    )


def changes_due(outcome: Outcome) -> list[Change]:
    """The part of the node's plan that was not seen in place."""
    if outcome.state in WELL:
        return []
    return [change for change in outcome.changes if change.id not in outcome.applied]
