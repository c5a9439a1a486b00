"""The drains and batches of the cluster's part, for the steps that would end a node's work."""

import time
from collections.abc import Mapping

from pydantic import Field

from provisioner.outcome import State, error
from provisioner.planning.cluster import attending, plan_cluster
from provisioner.planning.platforms.base import Phase
from provisioner.planning.rollout import SERVING_BATCH, Ending, Place, gate
from provisioner.planning.steps import Steps
from provisioner.planning.steps.drain import DrainStep
from provisioner.settings.share import share_of
from provisioner.stages.cluster import is_waiting
from provisioner.stages.drain import leave, rejoin
from provisioner.stages.drain.base import Reach
from provisioner.stages.outcomes import end
from provisioner.stages.platforms import stage
from provisioner.stages.store import Record, Store
from provisioner.stages.turn import AGAIN
from provisioner.value import Value

STOPPED = error("interrupted", "The run was stopped before the node's batch in its cluster.", AGAIN)


class Rollout(Value):
    drains: dict[str, dict[Phase, DrainStep]] = Field(default_factory=dict)
    """By node, the drain that comes before its steps of a phase."""
    batches: tuple[tuple[str, ...], ...] = ()
    """Of the joining steps. The last has the leaders, and every node that needs no drain."""

    def rolls(self, name: str) -> bool:
        return "join" in self.drains.get(name, {})


def plan(store: Store) -> Rollout:
    """A canary goes alone, and the others by --batch."""
    records = {record.name: record for record in store if is_waiting(record)}
    plans = {name: plan_cluster(records[name].node()) for name in sorted(records)}
    drains = {name: each.drains for name, each in plans.items() if each.drains}
    rolling = [name for name in drains if "join" in drains[name] and not plans[name].last]
    shares = (records[name].settings.batch or SERVING_BATCH for name in rolling)
    size = min((share_of(share, len(rolling)) for share in shares), default=1)
    batches = [rolling[:1], *(rolling[n : n + size] for n in range(1, len(rolling), size))]
    rest = tuple(record.name for record in store if record.name not in rolling)
    rollout = Rollout(drains=drains, batches=(*(tuple(each) for each in batches if each), rest))
    store.beside("cluster").write_text(rollout.model_dump_json())
    return rollout


def load(store: Store) -> Rollout:
    return Rollout.model_validate_json(store.beside("cluster").read_bytes())


def admit(store: Store, batch: int, stopping: bool) -> list[str]:
    """End the nodes of a batch that must not change. Returns all of the batch."""
    rollout = load(store)
    due = {name: store.load(name) for name in rollout.batches[batch] if rollout.rolls(name)}
    due = {name: record for name, record in due.items() if not record.final}
    refused = dict.fromkeys(due, (State.SKIPPED, STOPPED)) if stopping else {}
    if due and batch and not stopping:
        before = (name for names in rollout.batches[:batch] for name in names)
        earlier = {name: Place("joins", _ending(store.load(name))) for name in before}
        count = sum(map(rollout.rolls, rollout.drains))
        most = min(share_of(record.settings.max_failures, count) for record in due.values())
        refused = gate(earlier, dict.fromkeys(due, Place("joins")), most)
    for name, (state, finding) in refused.items():
        # A leader that has drained its cluster still resumes it.
        store.save(end(due[name], state, finding).changed(serviceable=True))
    return list(rollout.batches[batch])


def _ending(record: Record) -> Ending:
    assert record.outcome is not None
    if record.drained or record.outcome.state in (State.FAILED, State.UNREACHABLE):
        return Ending.FAILED
    return Ending.UNPROVEN if record.final else Ending.PROVEN


def prepare(record: Record, round: int, reach: Reach) -> Record:
    for each in attending(record.node()):
        record = stage(each.name).prepare(record, round, reach.store, reach.call)
    return record


def check_ready(record: Record, phase: Phase, reach: Reach) -> None:
    for name in record.cluster_steps.get(phase, ()):
        stage(name).check_ready(record, phase, reach.store, reach.call)


def begin(record: Record, step: DrainStep) -> Record:
    """The node's own part is over, so this drain takes the place of any that it had."""
    consent = record.consent.model_copy(update={"steps": Steps(drain=step)})
    state = record.drain
    if state:
        anew: Mapping[str, object] = {
            "deadline": time.monotonic() + record.settings.drain_timeout,
            "asked": False,
            "is_clear": False,
        }
        state = state.model_copy(update=anew)
    return record.changed(consent=consent, drain=state)


def drain(record: Record, phase: Phase, reach: Reach) -> Record:
    """Returns as `leave` does, and is then called again while the node waits."""
    if not (record.drain and record.drain.waits_for):
        check_ready(record, phase, reach)
        step = load(reach.store).drains.get(record.name, {}).get(phase)
        if step is None:
            return record
        record = begin(record, step)
    return leave.leave(record, reach)


def is_drained(record: Record, store: Store) -> bool:
    return bool(record.drain and record.drain.entry.holds) and record.name in load(store).drains


def resume(record: Record, reach: Reach) -> Record:
    return rejoin.rejoin(record, reach, cluster_done=True)
