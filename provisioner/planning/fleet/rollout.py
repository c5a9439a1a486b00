"""The order in which nodes are changed, and when that must stop."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from provisioner.outcome import BatchSlot, Finding, State, error, warning
from provisioner.planning.driver.busy import jobs
from provisioner.planning.gpu import mig
from provisioner.planning.model import DRIVER_INSTALL, KERNEL_INSTALL, Node, Plan
from provisioner.planning.system import kernel
from provisioner.settings.types import share_of
from provisioner.survey import journal
from provisioner.survey.facts import Facts
from provisioner.wording import grouped, host_ranges

SERVING_BATCH = "10%"
# No restore point names these, and after either the GPUs may serve no job.
TAKE_GPUS_AWAY = {mig.CHANGE, "fabric-manager-remove"}
CHANGE_THE_KERNEL = {KERNEL_INSTALL, kernel.DEFAULT, "os-update"}


def hardware_of(facts: Facts) -> str:
    models = sorted({gpu.device_id for gpu in facts.gpus})
    return " ".join((facts.os.id, facts.os.version, facts.os.machine, *models))


def is_left_drained(node: Node) -> bool:
    return journal.SUBJECT in node.facts.journal


def risks_of(facts: Facts, plan: Plan, reboots: bool) -> frozenset[str]:
    """What the plan replaces on a working node, and so what needs a canary."""
    ids, kernels = {change.id for change in plan.changes}, facts.kernels
    point = plan.restore_point.point if plan.restore_point else None
    risks = dict(point.tries) if point and point.before.worked else {}
    if facts.driver.loaded and DRIVER_INSTALL in ids:
        risks["driver"] = f"driver {plan.wanted_driver}"
    risks.pop("kernel", None)
    if facts.driver.loaded:
        risks |= {id: id for id in ids & TAKE_GPUS_AWAY}
    new_kernel = kernels.next != kernels.running or ids & CHANGE_THE_KERNEL
    if reboots and (new_kernel or plan.restore):
        asked = plan.settled.kernel_version
        risks["kernel"] = f"kernel {kernels.next if asked == 'keep' else asked}"
    return frozenset(risks.values())


@dataclass(frozen=True)
class Due:
    """A node that is to change."""

    node: Node
    risks: frozenset[str]
    disturbs: bool
    """Whether the change would disturb any work that there is."""
    serves: bool
    in_window: bool
    """Whether it must change in one batch with all other such nodes."""

    @property
    def leaves_service(self) -> bool:
        return self.disturbs and self.serves

    @property
    def kind(self) -> str | None:
        """Its hardware and risks: one canary covers each kind. None if it needs no canary."""
        parts = (hardware_of(self.node.facts), *sorted(self.risks))
        return ", ".join(parts) if self.risks or self.leaves_service else None

    @property
    def is_control_plane(self) -> bool:
        return bool(self.node.facts.control_plane)


def plan_rollout(changing: Mapping[str, Due]) -> dict[str, BatchSlot]:
    """The batch of each node that needs one. The other nodes change first, all at once."""
    binds_all = any(each.node.settings.batch for each in changing.values())
    due = {
        name: each
        for name, each in changing.items()
        if binds_all or each.kind or (each.disturbs and each.is_control_plane)
    }
    if not due:
        return {}
    size = _batch_size(list(due.values()), binds_all)
    window = [name for name, each in due.items() if each.in_window]
    rest = {name: each for name, each in due.items() if not each.in_window}
    # Nodes that an earlier run left drained are finished before any other is drained.
    drained = {name: rest.pop(name) for name in list(rest) if is_left_drained(rest[name].node)}
    kinds = grouped((name, each.kind) for name, each in rest.items() if each.kind)
    canaries = {min(names, key=lambda name: _load(due[name])) for names in kinds.values()}
    last = [name for name in rest if due[name].is_control_plane]
    plain = [name for name in rest if not due[name].is_control_plane]
    others = [name for name in plain if name not in canaries]
    bound = {name for name in others if binds_all or due[name].leaves_service}
    ends_with_window = any(due[name].is_control_plane for name in window)
    batches = [
        *([name] for name, each in drained.items() if each.is_control_plane),
        *_in_parts([name for name, each in drained.items() if not each.is_control_plane], size),
        *_in_parts([name for name in plain if name in canaries], size),
        [name for name in others if name not in bound],
        *_in_parts([name for name in others if name in bound], size),
        [] if ends_with_window else window,
        *([name] for name in sorted(last, key=lambda name: name not in canaries)),
        window if ends_with_window else [],
    ]
    return {
        name: BatchSlot(
            batch=number, canary=name in canaries, control_plane=due[name].is_control_plane
        )
        for number, batch in enumerate(filter(None, batches), 1)
        for name in batch
    }


def _batch_size(due: Sequence[Due], binds_all: bool) -> int:
    """The smallest that a node asks for. By default, a share of those that leave service."""
    serving = [each for each in due if each.leaves_service]
    sizes = [share_of(share, len(due)) for each in due if (share := each.node.settings.batch)]
    if not binds_all or any(each.node.settings.batch is None for each in serving):
        sizes.append(share_of(SERVING_BATCH, len(serving or due)))
    return min(sizes)


def _load(due: Due) -> tuple[bool, bool, int, bool]:
    """A sort key: the best canary is the node that is least missed and soonest drained."""
    facts = due.node.facts
    busy = len(jobs(facts)) + len(facts.gpu_processes)
    return due.is_control_plane, due.serves, busy, facts.runs_containers


def _in_parts(names: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (names[start : start + size] for start in range(0, len(names), size))


class Ending(Enum):
    PROVEN = auto()
    UNPROVEN = auto()
    """In service, and not shown to work with the change: its work outlasted the drain, say."""
    FAILED = auto()


@dataclass(frozen=True)
class Place:
    """A node's status in the rollout, for `gate`."""

    kind: str | None
    """As `Due.kind`. None for a node that needs no canary."""
    ending: Ending | None = None
    control_plane: bool = False


def gate(
    earlier: Mapping[str, Place],
    batch: Mapping[str, Place],
    most_failures: int,
    unseen: Sequence[str] = (),
) -> dict[str, tuple[State, Finding]]:
    """The nodes of a batch that must not change, given how the earlier ones ended.

    `unseen` could not be reached, so any of them may be a control-plane host that is down.
    """
    failed = [name for name, place in earlier.items() if place.ending is Ending.FAILED]
    if len(failed) >= most_failures:
        return dict.fromkeys(batch, (State.SKIPPED, stopped(failed)))
    down = [name for name in failed if earlier[name].control_plane]
    if (down or unseen) and any(place.control_plane for place in batch.values()):
        return dict.fromkeys(batch, (State.SKIPPED, _control_plane_waits(down, unseen)))
    proven = {place.kind for place in earlier.values() if place.ending is Ending.PROVEN}
    kinds = grouped((name, place.kind) for name, place in batch.items())
    # Until one of its kind has passed, the first of each batch is the next canary.
    return {
        name: (State.PENDING, NO_CANARY)
        for kind, names in kinds.items()
        if kind is not None and kind not in proven
        for name in names[1:]
    }


def stopped(failed: Sequence[str]) -> Finding:
    return error(
        "rollout-stopped",
        f"The rollout stopped after {host_ranges(failed)} failed. This node was not touched.",
        "Fix that, and run provision again. To go on regardless, raise --max-failures.",
    )


def _control_plane_waits(down: Sequence[str], unseen: Sequence[str]) -> Finding:
    names = host_ranges(down or unseen)
    why = "in it too, has failed" if down else "which may be in it too, cannot be reached"
    return error(
        "control-plane-waits",
        f"This host is in a cluster's control plane, and {names}, {why}. This host was not "
        "touched: with both down, the cluster could stop.",
        f"Bring {names} back, and run provision again. If the cluster does not depend on that, "
        "leave it out with --limit.",
    )


NO_CANARY = warning(
    "rollout-no-canary",
    "When this node's batch came, none of its OS and GPU model had yet passed with the change. "
    "Nothing was changed.",
    "Run provision again. Give a busy canary a longer --drain-timeout, and reboot one that waits "
    "for that.",
)
