"""What the stages of one run know about each node, and the phases that a node goes through.

It is kept in files in Ansible's temporary folder, not in host variables: those are copied and
templated for every task, and recorded by callbacks.
"""

import hashlib
import json
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack

from pydantic import Field, TypeAdapter

from provisioner.catalog import load_catalog
from provisioner.files import replacing
from provisioner.node.redaction import mapped
from provisioner.outcome import BatchSlot, Change, Diff, FileChange, Finding, Outcome, State, info
from provisioner.planning.bundle_index import BundleIndex
from provisioner.planning.fleet.consent import Consent
from provisioner.planning.hooks import Hooks
from provisioner.planning.lock_file import LockFile
from provisioner.planning.locked import with_lock
from provisioner.planning.model import DRIVER_INSTALL, DryRun, FleetConstraints, Node, Plan
from provisioner.planning.platforms import Member, Phase
from provisioner.planning.saved_plan import Approval
from provisioner.planning.uninstall.advice import for_uninstall
from provisioner.settings.model import Settings
from provisioner.stages.bundles import load_index
from provisioner.stages.lock_owner import LockOwner
from provisioner.stages.strict import strictly, with_allowed
from provisioner.steps import Steps
from provisioner.survey.facts import Facts
from provisioner.survey.journal import Drained
from provisioner.value import Value

Mode = Literal["apply", "plan", "verify"]
MEMBERS = TypeAdapter(dict[str, Member], config={"defer_build": True})


class Draining(Value):
    entry: Drained
    """As the node's journal has it."""
    was_changing: bool = False
    """Whether an earlier run may have left it half changed."""
    deadline: float = 0
    """By the monotonic clock."""
    asked: bool = False
    """Whether each scheduler has found the node in this run, and drained it."""
    waits_for: str = ""
    forced: tuple[str, ...] = ()
    """What --force was used on."""
    is_forcing: bool = False
    """Whether --force has been used in the present wait."""
    excluded: tuple[str, ...] = ()
    """The names that provision has in Slurm's SuspendExcNodes."""


class NodePhase(StrEnum):
    ACTIVE = "active"
    """It is being surveyed, planned, changed or verified."""
    VERIFIED = "verified"
    """It has passed its own checks, and waits for the cluster's part."""
    LED = "led"
    """Its `lead` steps in the cluster's part are done."""
    DONE = "done"
    """It has its outcome, and runs no more roles. Findings can still be added."""
    ROLLING_BACK = "rolling back"
    """Its change has failed, and it runs the roles again, to return to its restore point."""
    ROLLED_BACK = "rolled back"
    """As DONE, after that."""


TRANSITIONS = {
    NodePhase.ACTIVE: {NodePhase.VERIFIED, NodePhase.DONE},
    NodePhase.VERIFIED: {NodePhase.LED, NodePhase.DONE},
    NodePhase.LED: {NodePhase.DONE},
    NodePhase.DONE: {NodePhase.ROLLING_BACK, NodePhase.ROLLED_BACK},
    NodePhase.ROLLING_BACK: {NodePhase.DONE},
    NodePhase.ROLLED_BACK: set[NodePhase](),
}


class Ahead(Value):
    """The node's download and build before its drain."""

    deadline: float = 0
    """By the monotonic clock. 0 until they begin."""
    words: str = ""
    """What the node is doing. Empty while it does nothing."""
    has_packages: bool = False
    """Once it has them, its build has had its chance too."""


class Learned(TypedDict, total=False):
    """The fields of a Record that a stage may set. The others change only by a transition."""

    notes: tuple[Finding, ...]
    become: bool
    python: str | None
    facts: Facts | None
    dry_run: DryRun | None
    constraints: FleetConstraints
    plan: Plan | None
    previews: tuple[FileChange, ...] | None
    diff: Diff | None
    approval: Approval | None
    shown: tuple[str, ...] | None
    consent: Consent
    outcome: Outcome | None
    cluster_steps: dict[Phase, dict[str, Any]]
    lists: str | None
    received: int | None
    ahead: Ahead
    sharing_group: str | None
    senders: tuple[tuple[str, int], ...] | None
    slot: BatchSlot | None
    kind: str | None
    cut_short: bool
    drained: bool
    drain: Draining | None
    hooks: Hooks
    is_idle: bool | None


class Record(Value):
    name: str
    mode: Mode
    settings: Settings
    shown: tuple[str, ...] | None = None
    """The ids of the changes that the operator saw and agreed to."""
    approved: tuple[Change, ...] | None = None
    """Those changes in full."""
    approval: Approval | None = None
    """Its part of the saved plan that the run applies."""
    wants_diff: bool = False
    owner: LockOwner | None = None
    notes: tuple[Finding, ...] = ()
    """Findings that do not come from planning."""
    bundle_index: str | None = None
    """The file that describes the run's bundles. They count only for a node that names them."""
    lock_file: LockFile | None = None
    """As it was when the run began."""
    become: bool = True
    python: str | None = None
    facts: Facts | None = None
    dry_run: DryRun | None = None
    constraints: FleetConstraints = FleetConstraints()
    plan: Plan | None = None
    previews: tuple[FileChange, ...] | None = None
    """What the plan would do to the site's files. None until the node has been asked."""
    diff: Diff | None = None
    consent: Consent = Consent()
    outcome: Outcome | None = None
    phases: tuple[NodePhase, ...] = (NodePhase.ACTIVE,)
    """Those that it has been in. It is in the last."""
    cluster_steps: dict[Phase, dict[str, Any]] = Field(default_factory=dict)
    admitted: bool = False
    """Whether its change has begun. Until it is released, even a final outcome may be added to."""
    locked: bool = False
    lists: str | None = None
    """The folder in which the node keeps package lists for this run."""
    received: int | None = None
    """The bytes so far of a download that is still going on."""
    ahead: Ahead = Ahead()
    sharing_group: str | None = None
    senders: tuple[tuple[str, int], ...] | None = None
    """The addresses and ports that it takes its downloads from. None until it has joined."""
    slot: BatchSlot | None = None
    kind: str | None = None
    """Its hardware and its change, as the rollout was planned: what a canary stands for."""
    cut_short: bool = False
    """Whether its step failed because it was killed, or the node went down."""
    is_rollback: bool = False
    """Whether the run is `provision rollback`."""
    is_uninstall: bool = False
    """Whether the run is `provision uninstall`."""
    failure: Outcome | None = None
    """How its change ended, while it is being rolled back."""
    drained: bool = False
    """Whether this run has drained it, and not yet resumed it."""
    serviceable: bool = False
    """Whether it can take work though its run has failed, as after a rollback."""
    drain: Draining | None = None
    hooks: Hooks = Hooks()
    is_idle: bool | None = None
    """Whether it was last seen without work that its change would end. None if not checked."""

    def changed(self, **fields: Unpack[Learned]) -> Self:
        return self.model_copy(update=fields)

    def with_findings(self, findings: Iterable[Finding]) -> Self:
        """With these in place of its outcome's findings."""
        outcome = self.known_outcome.model_copy(update={"findings": tuple(findings)})
        return self.changed(outcome=outcome)

    def with_replaced(self, codes: Collection[str], *findings: Finding) -> Self:
        """With these in place of its findings of those codes.

        In its plan too, from which later outcomes are made.
        """

        def revised(said: tuple[Finding, ...]) -> tuple[Finding, ...]:
            kept = (each for each in said if each.code not in codes)
            return tuple(dict.fromkeys((*kept, *findings)))

        plan = self.known_plan.model_copy(update={"findings": revised(self.known_plan.findings)})
        return self.with_findings(revised(self.findings)).changed(plan=plan)

    def with_applied(self, ids: Iterable[str]) -> Self:
        return self.changed(outcome=self.known_outcome.model_copy(update={"applied": tuple(ids)}))

    def with_note(self, note: Finding) -> Self:
        return self.changed(notes=(*self.notes, note))

    def with_plan_finding(self, finding: Finding) -> Self:
        """Add a finding to the plan, from which the outcome is made once the node is verified."""
        plan = self.known_plan
        return self.changed(plan=plan.model_copy(update={"findings": (*plan.findings, finding)}))

    def with_steps(self, steps: Steps) -> Self:
        """With these in place of the steps that the operator has allowed."""
        return self.changed(consent=self.consent.model_copy(update={"steps": steps}))

    @property
    def known_facts(self) -> Facts:
        """For a stage that comes after the survey."""
        assert self.facts is not None
        return self.facts

    @property
    def known_plan(self) -> Plan:
        """For a stage that comes after planning, as is `known_outcome`."""
        assert self.plan is not None
        return self.plan

    @property
    def known_outcome(self) -> Outcome:
        assert self.outcome is not None
        return self.outcome

    @property
    def state(self) -> State | None:
        return self.outcome.state if self.outcome else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.outcome.findings if self.outcome else ()

    @property
    def final(self) -> bool:
        return self.phases[-1] in (NodePhase.DONE, NodePhase.ROLLED_BACK)

    @property
    def verified(self) -> bool:
        """Whether it has passed its own checks, whatever became of it in the cluster's part."""
        return NodePhase.VERIFIED in self.phases

    @property
    def led(self) -> bool:
        return NodePhase.LED in self.phases

    @property
    def rolled_back(self) -> bool:
        return NodePhase.ROLLED_BACK in self.phases

    @property
    def waits_for_cluster(self) -> bool:
        return self.verified and not self.final

    def after_locking(self) -> Self:
        return self.model_copy(update={"locked": True})

    def admit(self) -> Self:
        return self.model_copy(update={"admitted": True})

    def release(self) -> Self:
        """A node that waits for the cluster's part stays locked."""
        return self.model_copy(update={"admitted": False, "locked": self.locked and not self.final})

    def pass_verification(self) -> Self:
        return self._enter(NodePhase.VERIFIED)

    def finish_leading(self) -> Self:
        return self._enter(NodePhase.LED)

    def finish(self, outcome: Outcome | None = None) -> Self:
        """End the node's run, by default with the outcome that it has."""
        record = self.changed(outcome=outcome or self.outcome)
        return record if self.final else record._enter(NodePhase.DONE)

    def skip_cluster_part(self) -> Self:
        """For a verified node that has ended without its cluster's steps, and still works."""
        return self.model_copy(update={"serviceable": True})

    def unless_under_repair(self) -> Self:
        """The run ends at once for such a node, with no connection."""
        if self.settings.repair is None:
            return self
        note = info(
            "under-repair",
            f"The node is under repair ({self.settings.repair}), and was left alone.",
            "When it is back, take provision_repair out of its settings.",
        )
        return self.finish(Outcome(state=State.UNDER_REPAIR, findings=(note,)))

    def start_rollback(self, plan: Plan, outcome: Outcome) -> Self:
        rolling = self._enter(NodePhase.ROLLING_BACK).model_copy(update={"failure": self.outcome})
        return rolling.changed(plan=plan, consent=Consent(steps=plan.steps), outcome=outcome)

    def finish_rollback(self, outcome: Outcome, works: bool) -> Self:
        fields = {"outcome": outcome, "failure": None, "serviceable": works}
        return self.finish()._enter(NodePhase.ROLLED_BACK).model_copy(update=fields)

    def _enter(self, phase: NodePhase) -> Self:
        if phase is self.phases[-1]:
            return self
        if phase not in TRANSITIONS[self.phases[-1]]:
            raise ValueError(f"{self.name} is {self.phases[-1]}, and cannot become {phase}")
        return self.model_copy(update={"phases": (*self.phases, phase)})

    @property
    def bundle(self) -> BundleIndex | None:
        return load_index(self.bundle_index) if self.bundle_index and self.settings.bundle else None

    @property
    def reported(self) -> Outcome | None:
        """As the operator sees it. No decision of the run's may rest on this."""
        outcome = self.with_slot
        if outcome is None:
            return None
        if self.diff and (self.final or not self.admitted):  # too long to repeat at every step
            outcome = outcome.model_copy(update={"diff": self.diff})
        outcome = with_allowed(outcome, self.settings.allow_warnings)
        outcome = for_uninstall(outcome) if self.is_uninstall else outcome
        # An undoing has done its job whatever else is wrong with the node.
        is_strict = self.settings.strict and not (self.is_rollback or self.is_uninstall)
        return strictly(outcome) if is_strict and self.final else outcome

    @property
    def with_slot(self) -> Outcome | None:
        if self.outcome is None or self.slot is None:
            return self.outcome
        return self.outcome.model_copy(update={"rollout": self.slot})

    @property
    def will_drain(self) -> bool:
        step = self.plan.steps.drain if self.plan else None
        return bool(
            step and (step.drains or step.stays_on) and self.outcome and self.outcome.changes
        )

    @property
    def replaces_driver(self) -> bool:
        """Whether the plan brings new libraries to a node with a loaded module."""
        if not (self.plan and self.facts and self.facts.driver.loaded):
            return False
        return any(change.id == DRIVER_INSTALL for change in self.plan.changes)

    def node(self) -> Node:
        facts, catalog = self.known_facts, load_catalog()
        given = self.dry_run, self.constraints, self.bundle, self.lock_file
        return with_lock(Node(self.settings, facts, catalog, *given))


class Store:
    """Ansible runs each task in a new process; one node's record has one writer at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def reset(self) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        for path in self.folder.iterdir():
            path.unlink()
        for subject in ("batches", "drains", "previews"):
            self.beside(subject).unlink(missing_ok=True)
        for subject in ("gates", "sharing"):
            shutil.rmtree(self.beside(subject), ignore_errors=True)

    def beside(self, subject: str) -> Path:
        """A path for run data that belongs to no single node."""
        return self.folder.with_name(f"{self.folder.name}-{subject}")

    def save(self, record: Record) -> None:
        """In one step, since another node's task may be reading it."""
        path = self._path(record.name)
        with replacing(path, draft=self.beside(f"new-{path.name}"), durable=False) as file:
            file.write(record.model_dump_json().encode())

    def load(self, name: str) -> Record:
        return Record.model_validate_json(self._path(name).read_bytes())

    def __iter__(self) -> Iterator[Record]:
        for path in self.folder.iterdir():
            record = Record.model_validate_json(path.read_bytes())
            # A cluster's files have a line for each node, and are in each node's record.
            facts = record.facts.platforms if record.facts else {}
            for parts in (facts, record.constraints.platforms, *record.cluster_steps.values()):
                parts.update(mapped(parts, sys.intern))
            yield record

    @property
    def members(self) -> dict[str, Member] | None:
        """The hosts of the whole inventory that have a platform."""
        path = self.beside("members")
        return MEMBERS.validate_json(path.read_bytes()) if path.exists() else None

    @members.setter
    def members(self, members: dict[str, Member]) -> None:
        self.beside("members").write_bytes(MEMBERS.dump_json(members))

    @property
    def batches(self) -> dict[int, int]:
        """The size of each, if there is a rollout. Batch 0 is of the nodes that go at once."""
        path = self.beside("batches")
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    @batches.setter
    def batches(self, sizes: dict[int, int]) -> None:
        self.beside("batches").write_text(json.dumps(sorted(sizes.items())))

    def _path(self, name: str) -> Path:
        return self.folder / hashlib.sha256(name.encode()).hexdigest()
