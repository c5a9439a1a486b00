"""The stages that run once, on the controller, for all nodes."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from provisioner.errors import InputError
from provisioner.outcome import Change, Finding, State, error, has_error, warning
from provisioner.planning.fleet.consent import Consent, consent, growth, hindrances
from provisioner.planning.fleet_plan import plan_fleet
from provisioner.planning.health import only_waits_for_reboot, with_faults
from provisioner.planning.model import Node, Plan
from provisioner.planning.platforms import Member, attending, by_platform, platform, platforms_of
from provisioner.planning.rollback.restore_point import history_of, latest_run
from provisioner.settings.model import Settings
from provisioner.settings.resolve import resolve
from provisioner.stages import lock, peers, restore_points, rollout
from provisioner.stages.cluster import observe
from provisioner.stages.lock_owner import LockOwner
from provisioner.stages.outcomes import describe
from provisioner.stages.platforms import stage
from provisioner.stages.state import Mode, Record, Store
from provisioner.steps import Steps
from provisioner.survey.journal import Unreadable
from provisioner.survey.restore_points import RestorePoint, time_of
from provisioner.wording import host_ranges

# The first finds the versions on offer; the second rehearses the choice, if the first did not. A
# third is for a choice that rests on another, as the headers do on the latest kernel.
DRY_RUNS = 3


# Keep `provision rollback` to the nodes that the newest run changed.


def narrowed(records: Mapping[str, Record]) -> dict[str, Record]:
    """The records of the nodes that would go back, and must not."""
    due = {name: point for name, each in records.items() if (point := _point(each))}
    if not due:
        return {}
    runs, unseen = [], []
    for name, record in records.items():
        try:
            history = history_of(record.facts) if record.facts else None
        except Unreadable:
            history = None
        if history is None:
            unseen.append(name)
        else:
            runs.append(latest_run(history, record.settings.rollback_further))
    newest = max(runs)
    changed = {
        name: restore_points.spared(records[name]) for name in due if due[name].run_id != newest
    }
    for name in due.keys() - changed.keys() if unseen else ():
        record = records[name]
        plan = Plan(settled=record.settings)
        outcome = describe(State.BLOCKED, record.node().facts, plan, _unsure(newest, unseen))
        changed[name] = record.finish(outcome)
    return changed


def _point(record: Record) -> RestorePoint | None:
    """A rollback that was cut short is finished, whichever run it undoes."""
    way = record.facts.rollback if record.facts and not record.final else None
    if way is None or way.point is None or record.settings.rollback_each:
        return None
    return None if way.point.state == "returning" else way.point


def _unsure(newest: str, unseen: list[str]) -> Finding:
    names = host_ranges(unseen)
    return error(
        "rollback-run-unknown",
        f"The newest run that was found is that of {time_of(newest)}, but the restore points of "
        f"{names} could not be read, and a later run may have stopped there.",
        f"If that run is the one to undo, leave {names} out with --limit.",
    )


def prepare(
    store: Store,
    settings: Mapping[str, Settings],
    mode: Mode,
    shown: Mapping[str, Sequence[str]] | None,
    bundle_index: str | None = None,
    approved: Mapping[str, Sequence[Change]] | None = None,
    owner: LockOwner | None = None,
    is_rollback: bool = False,
) -> None:
    store.reset()
    if approved is not None:
        shown = {name: [change.id for change in each] for name, each in approved.items()}
    for name, each in settings.items():
        agreed = None if shown is None else tuple(shown.get(name, ()))
        in_full = None if approved is None else tuple(approved.get(name, ()))
        record = Record(
            name=name,
            mode=mode,
            settings=each,
            shown=agreed,
            approved=in_full,
            owner=owner,
            bundle_index=bundle_index,
            is_rollback=is_rollback,
        )
        store.save(record)


def plan(store: Store, dry_runs: int, limited: bool) -> bool:
    """Plan every surveyed node. Returns whether some plan still waits for a rehearsal."""
    before, members = {record.name: record for record in store}, store.members
    looked = before if dry_runs else observe(_compared(store, before), members)
    outside, their_peers = peers.outside(store), peers.found(store)
    records, asking = plan_records(looked, dry_runs, limited, members, outside, their_peers)
    records |= rollout.named(records)
    for name, record in records.items():
        if record.facts and not (dry_runs or lock.is_anothers(record)):
            rollout.forget(record)
        if record is not before[name]:
            store.save(record)
    if any(each.slot and not each.final for each in records.values()):
        store.batches = Counter(each.slot.batch if each.slot else 0 for each in records.values())
    if any(each.will_drain for each in records.values()):
        store.beside("drains").touch()
    return asking


def _compared(store: Store, surveyed: Mapping[str, Record]) -> dict[str, Record]:
    """With what follows from the surveys when they are laid side by side."""
    records = {**surveyed, **lock.refuse_duplicates(surveyed)}
    records |= narrowed(records)
    return records | peers.doubted(store, records)


def plan_records(
    records: Mapping[str, Record],
    dry_runs: int,
    limited: bool,
    members: Mapping[str, Member] | None = None,
    outside: Mapping[str, Record] | None = None,
    their_peers: Mapping[str, Node] | None = None,
) -> tuple[dict[str, Record], bool]:
    """`outside` are a deployment's nodes that --limit leaves out.

    None if they were not looked for.
    """
    records = dict(records)
    surveyed = {name: r.node() for name, r in records.items() if r.facts and not r.final}
    others = {name: r.node() for name, r in (outside or {}).items() if r.facts}
    for name, (node, node_plan) in plan_fleet(surveyed, members, others, their_peers).items():
        records[name] = records[name].changed(constraints=node.constraints, plan=node_plan)

    asking = dry_runs < DRY_RUNS and any(
        each.mode != "verify" and each.plan and each.plan.request and not each.final
        for each in records.values()
    )
    return (records if asking else conclude(records, limited, outside)), asking


def conclude(
    records: Mapping[str, Record], limited: bool, outside: Mapping[str, Record] | None = None
) -> dict[str, Record]:
    """Give each planned node its outcome."""
    decided = {name: _decide(r) if r.facts and not r.final else r for name, r in records.items()}
    for name in dict.fromkeys(p.name for r in records.values() for p in platforms_of(r.settings)):
        decided |= stage(name).conclude(decided, outside or {}, limited and outside is None)
    slots = rollout.with_batches(decided)
    return decided | {name: each.changed(outcome=each.reported) for name, each in slots.items()}


def _decide(record: Record) -> Record:
    plan, facts = record.plan, record.facts
    assert plan is not None
    assert facts is not None
    if record.notes:
        plan = plan.model_copy(update={"findings": (*record.notes, *plan.findings)})
        record = record.changed(plan=plan)
    if record.mode == "verify":
        notes = tuple(finding for finding in plan.findings if finding.severity != "info")
        faults = tuple(warning(each.code, each.message, each.fix) for each in plan.repairs)
        plan = plan.model_copy(update={"changes": (), "findings": notes, "repairs": faults})
        only_verify = Consent(steps=Steps(verify=plan.steps.verify))
        return record.changed(
            plan=plan, consent=only_verify, outcome=describe(State.OK, facts, plan)
        )

    # What a node shows in the middle of another run's change says nothing of how that will end.
    if not lock.is_anothers(record):
        plan = with_faults(record.node(), plan)
        record = record.changed(plan=plan)
    if plan.request:
        finding = error(
            "package-conflict",
            "The node's repositories changed while the plan was made.",
            "Run provision again.",
        )
        plan = plan.model_copy(update={"changes": (), "findings": (finding, *plan.findings)})
    if plan.blocked:
        return record.changed(plan=plan).finish(describe(State.BLOCKED, facts, plan))

    ids = {change.id for change in plan.changes}
    state = State.PENDING if ids else State.OK
    if record.mode == "plan":
        state = State.REBOOT_NEEDED if only_waits_for_reboot(plan) else state
        state = State.FAILED if has_error(plan.repairs) else state
        outcome = describe(state, facts, plan, *hindrances(record.node(), plan))
        return record.finish(outcome)
    if record.approved is not None and (grown := growth(record.approved, plan.changes)):
        outcome = describe(State.PENDING, facts, plan, grown)
        return record.changed(consent=Consent(ends=State.PENDING)).finish(outcome)
    allowed = consent(record.node(), plan, record.shown)
    if allowed.untouched and allowed.ends:
        outcome = describe(allowed.ends, facts, plan, *allowed.findings)
        return record.changed(consent=allowed).finish(outcome)
    nothing_to_do = not (ids or facts.gpus or plan.repairs or attending(record.node()))
    record = record.changed(consent=allowed, outcome=describe(state, facts, plan))
    return record.finish() if nothing_to_do else record


# The hosts that have a platform, which matter though --limit leave them out.


def find_members(
    hostvars: Mapping[str, Mapping[str, Any]],
    in_run: Mapping[str, Settings],
    everyone: Iterable[str],
) -> dict[str, Member]:
    """Raises InputError for what a platform cannot work with."""
    if not any(map(platforms_of, in_run.values())):
        return {}
    settings = dict(in_run)
    for name in everyone:
        with contextlib.suppress(InputError):  # which is for a run that includes it to tell
            settings |= {} if name in in_run else resolve(hostvars, [name])
    members = {
        name: Member(
            address=str(hostvars[name].get("ansible_host") or name),
            settings=each,
            in_run=name in in_run,
        )
        for name, each in settings.items()
        if platforms_of(each)
    }
    problems = [
        problem
        for name, own in by_platform(members).items()
        for problem in platform(name).check_members(own)
    ]
    if problems:
        raise InputError(*problems)
    return members


def plan_with_answers(
    records: Mapping[str, Record],
    answer: Callable[[dict[str, Record]], dict[str, Record]],
    limited: bool,
    members: Mapping[str, Member] | None,
) -> tuple[dict[str, Record], bool]:
    """The loop of playbooks/stages/plan.yml, without Ansible. As `plan_records` returns.

    `answer` gives each record back with new offers, or as it is if there are none.
    """
    planned, asking = plan_records(records, 0, limited, members)
    for _ in range(DRY_RUNS):
        answered = answer(planned) if asking else planned
        if all(answered[name] is each for name, each in planned.items()):
            break
        planned, asking = plan_records(answered, 0, limited, members)
    return planned, asking
