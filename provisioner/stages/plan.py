"""The stages that run once, on the controller, for all nodes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from provisioner.outcome import Change, Finding, State, error, has_error, warning
from provisioner.planning.fleet.consent import Consent, consent, growth, hindrances
from provisioner.planning.fleet_plan import plan_fleet
from provisioner.planning.health import only_waits_for_reboot, with_faults
from provisioner.planning.hooks import POST, PRE, with_debt, with_hooks
from provisioner.planning.locked import check_running
from provisioner.planning.model import Node
from provisioner.planning.platforms import Member, attending, platforms_of
from provisioner.planning.rollback.restore_point import history_of, latest_run
from provisioner.planning.saved_plan import Approval
from provisioner.settings.model import Settings
from provisioner.stages import lock, peers, preview, restore_points, rollout, sharing
from provisioner.stages.cluster import observe
from provisioner.stages.lock_file import read_lock_files
from provisioner.stages.lock_owner import LockOwner
from provisioner.stages.outcomes import blocked_unplanned, describe
from provisioner.stages.platforms import stage
from provisioner.stages.state import Mode, Record, Store
from provisioner.steps import Steps
from provisioner.survey.journal import Unreadable
from provisioner.survey.restore_points import RestorePoint, time_of
from provisioner.wording import host_ranges

# The first finds the available versions; the second tries the choice, if the first did not. A
# third is for a choice that rests on another, as the headers do on the latest kernel.
DRY_RUNS = 3


def _outside_newest_run(records: Mapping[str, Record]) -> dict[str, Record]:
    """Keep `provision rollback` to the nodes that the newest run changed.

    Returns new records for the nodes that would otherwise be rolled back too.
    """
    due = {name: point for name, each in records.items() if (point := _rollback_target(each))}
    if not due:
        return {}
    runs, unseen = [], []
    for name, record in records.items():
        try:
            history = history_of(record.facts) if record.facts else None
        except Unreadable:
            history = None
        if history is not None:
            runs.append(latest_run(history, record.settings.rollback_further))
        elif record.state is not State.UNDER_REPAIR:
            unseen.append(name)
    newest = max(runs)
    changed = {
        name: restore_points.spared(records[name]) for name in due if due[name].run_id != newest
    }
    for name in due.keys() - changed.keys() if unseen else ():
        changed[name] = blocked_unplanned(records[name], _run_unknown(newest, unseen))
    return changed


def _rollback_target(record: Record) -> RestorePoint | None:
    """None for a rollback that was cut short: that is finished, whichever run it undoes."""
    rollback = record.facts.rollback if record.facts and not record.final else None
    if rollback is None or rollback.point is None or record.settings.rollback_each:
        return None
    return None if rollback.point.state == "returning" else rollback.point


def _run_unknown(newest: str, unseen: list[str]) -> Finding:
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
    is_uninstall: bool = False,
    wants_diff: bool = False,
    approvals: Mapping[str, Approval] | None = None,
) -> None:
    store.reset()
    lock_files = read_lock_files(settings.values())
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
            lock_file=lock_files.get(each.lock),
            is_rollback=is_rollback,
            is_uninstall=is_uninstall,
            wants_diff=wants_diff or approvals is not None,
            approval=None if approvals is None else approvals[name],
        )
        store.save(record.unless_under_repair())


def plan(store: Store, dry_runs: int, limited: bool) -> bool:
    """Plan every surveyed node. Returns whether some plan still needs a dry run."""
    before, members = {record.name: record for record in store}, store.members
    observed = before if dry_runs else observe(_compared(store, before), members)
    outside, their_peers = peers.outside(store), peers.found(store)
    records, asking = _planned(observed, dry_runs, members, outside, their_peers)
    if not asking and any(map(preview.is_due, records.values())):
        store.beside("previews").touch()
    elif not asking:
        records = conclude(records, limited, outside)
    for record in records.values():
        if record.facts and not (dry_runs or lock.is_anothers(record)):
            rollout.forget(record)
    _save(store, before, records)
    return asking


def conclude_previewed(store: Store, limited: bool) -> None:
    before = {record.name: record for record in store}
    _save(store, before, conclude(before, limited, peers.outside(store)))


def _save(store: Store, before: Mapping[str, Record], records: dict[str, Record]) -> None:
    records |= rollout.lost_earlier(records)
    for name, record in records.items():
        if record is not before[name]:
            store.save(record)
    if any(each.slot and not each.final for each in records.values()):
        store.batches = Counter(each.slot.batch if each.slot else 0 for each in records.values())
    if any(each.will_drain for each in records.values()):
        store.beside("drains").touch()


def _compared(store: Store, surveyed: Mapping[str, Record]) -> dict[str, Record]:
    """The records, with what shows only when the surveys are compared with each other."""
    records = {**surveyed, **lock.refuse_duplicates(surveyed)}
    records |= _outside_newest_run(records)
    return records | peers.warn_of_unseen(store, records)


def plan_records(
    records: Mapping[str, Record],
    dry_runs: int,
    limited: bool,
    members: Mapping[str, Member] | None = None,
    outside: Mapping[str, Record] | None = None,
    their_peers: Mapping[str, Node] | None = None,
) -> tuple[dict[str, Record], bool]:
    """Returns the planned records, and whether some plan still needs a dry run.

    `outside` are a deployment's nodes that --limit leaves out, or None if they were not looked for.
    """
    planned, asking = _planned(records, dry_runs, members, outside, their_peers)
    return (planned if asking else conclude(planned, limited, outside)), asking


def _planned(
    records: Mapping[str, Record],
    dry_runs: int,
    members: Mapping[str, Member] | None,
    outside: Mapping[str, Record] | None,
    their_peers: Mapping[str, Node] | None,
) -> tuple[dict[str, Record], bool]:
    records = dict(records)
    surveyed = {name: r.node() for name, r in records.items() if r.facts and not r.final}
    others = {name: r.node() for name, r in (outside or {}).items() if r.facts}
    for name, (node, node_plan) in plan_fleet(surveyed, members, others, their_peers).items():
        records[name] = records[name].changed(constraints=node.constraints, plan=node_plan)

    asking = dry_runs < DRY_RUNS and any(
        each.mode != "verify" and each.plan and each.plan.request and not each.final
        for each in records.values()
    )
    return records, asking


def conclude(
    records: Mapping[str, Record], limited: bool, outside: Mapping[str, Record] | None = None
) -> dict[str, Record]:
    """Give each planned node its outcome."""
    records = preview.with_progress(records)
    decided = {name: _decide(r) if r.facts and not r.final else r for name, r in records.items()}
    for name in dict.fromkeys(p.name for r in records.values() for p in platforms_of(r.settings)):
        decided |= stage(name).conclude(decided, outside or {}, limited and outside is None)
    slots = rollout.with_batches(decided)
    decided |= {name: each.changed(outcome=each.with_slot) for name, each in slots.items()}
    return decided | sharing.with_groups(decided)


def _decide(record: Record) -> Record:
    plan, facts = record.known_plan, record.known_facts
    if record.approval:  # which is held against the whole plan below
        record = record.changed(shown=(*(change.id for change in plan.changes), PRE, POST))
    if record.notes:
        plan = plan.model_copy(update={"findings": (*record.notes, *plan.findings)})
        record = record.changed(plan=plan)
    if record.mode == "verify":
        plan = plan if lock.is_anothers(record) else with_debt(record.node(), plan)
        notes = tuple(finding for finding in plan.findings if finding.severity != "info")
        notes += tuple(check_running(record.node(), plan))
        faults = tuple(warning(each.code, each.message, each.fix) for each in plan.repairs)
        plan = plan.model_copy(update={"changes": (), "findings": notes, "repairs": faults})
        only_verify = Consent(steps=Steps(verify=plan.steps.verify))
        return record.changed(
            plan=plan, consent=only_verify, outcome=describe(State.OK, facts, plan)
        )

    # What a node shows in the middle of another run's change says nothing of how that will end.
    if not lock.is_anothers(record):
        plan = with_faults(record.node(), plan)
        plan = with_hooks(record.node(), plan, record.hooks, record.shown, record.mode != "plan")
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

    record = record.changed(diff=preview.diff(record, plan))
    ids = {change.id for change in plan.changes}
    state = State.PENDING if ids else State.OK
    if record.mode == "plan":
        state = State.REBOOT_NEEDED if only_waits_for_reboot(plan) else state
        state = State.FAILED if has_error(plan.repairs) else state
        return record.finish(describe(state, facts, plan, *hindrances(record.node(), plan)))
    grown = preview.unapproved(record, plan)
    if record.approved is not None:
        grown = growth(record.approved, plan.changes)
    if grown:
        outcome = describe(State.PENDING, facts, plan, grown)
        return record.changed(consent=Consent(ends=State.PENDING)).finish(outcome)
    allowed = consent(record.node(), plan, record.shown)
    if allowed.untouched and allowed.ends:
        outcome = describe(allowed.ends, facts, plan, *allowed.findings)
        return record.changed(consent=allowed).finish(outcome)
    nothing_to_do = not (ids or facts.gpus or plan.repairs or attending(record.node()))
    record = record.changed(consent=allowed, outcome=describe(state, facts, plan))
    return record.finish() if nothing_to_do else record


def plan_with_answers(
    records: Mapping[str, Record],
    answer: Callable[[dict[str, Record]], dict[str, Record]],
    limited: bool,
    members: Mapping[str, Member] | None,
) -> tuple[dict[str, Record], bool]:
    """The loop of playbooks/stages/plan.yml, without Ansible. Returns what `plan_records` does.

    `answer` gives each record back with the result of its dry run, or unchanged if it has none.
    """
    planned, asking = plan_records(records, 0, limited, members)
    for _ in range(DRY_RUNS):
        answered = answer(planned) if asking else planned
        if all(answered[name] is each for name, each in planned.items()):
            break
        planned, asking = plan_records(answered, 0, limited, members)
    return planned, asking
