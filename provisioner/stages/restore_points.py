"""The remote calls that write a node's restore points, and compare the node with one."""

from collections.abc import Mapping
from datetime import UTC, datetime

from provisioner.node import fetch as node_fetch
from provisioner.node import restore_points
from provisioner.node.packages import snapshots
from provisioner.node.packages.sandbox import DOWNLOAD_DEADLINE
from provisioner.node.restore_points import SUBJECT
from provisioner.outcome import State, error, warning
from provisioner.planning.packages.driver_parts import NVIDIAS
from provisioner.planning.packages.manager import manager_of
from provisioner.planning.rollback import restore_point
from provisioner.planning.rollback.packages import dry_run_commands, moves_of
from provisioner.planning.rollback.plan import point_for
from provisioner.planning.rollback.restore_point import essential_of, named
from provisioner.stages.delivery import deliver
from provisioner.stages.fetch import follow
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.steps import Fetch
from provisioner.survey.dry_run import parse_simulations
from provisioner.survey.journal import Unreadable
from provisioner.survey.raw import shaped
from provisioner.survey.restore_points import (
    Differences,
    RestorePoint,
    RestorePoints,
    RollbackFacts,
)
from provisioner.survey.sections import Command
from provisioner.value import Value

# For listing the packages, and copying the driver's to another disk.
DEADLINE = 600
STAMP = "%Y%m%dT%H%M%S"


class _Answer(Value):
    failure: str | None = None
    lacking: tuple[str, ...] = ()
    complaint: Command | None = None


def history_in(record: Record) -> RestorePoints:
    """The node's restore points. If they are unreadable, planning has blocked any change."""
    try:
        return restore_point.history_of(record.facts) if record.facts else RestorePoints(format=1)
    except Unreadable:
        return RestorePoints(format=1)


def is_open(record: Record) -> bool:
    """Whether the node has a restore point that this run must close, or roll back to."""
    has_point = restore_point.unfinished(history_in(record)) is not None
    return has_point and record.mode == "apply"


def with_rollback(record: Record, call: RemoteCall) -> Record:
    """After a survey: more facts, if the node is to be rolled back."""
    if record.mode == "verify":
        return record
    point = point_for(history_in(record), record.settings, record.is_rollback)
    return compare(record, call, point) if point or record.is_rollback else record


def compare(
    record: Record, call: RemoteCall, point: RestorePoint | None, afterwards: bool = False
) -> Record:
    """Add to the facts how the node differs from `point`. `afterwards` is for verification."""
    node, limit = record.node(), record.settings.survey_timeout + DEADLINE
    differences, simulations = Differences(), {}
    if point and node.system:
        runfile = point.before.driver if point.before.runfile else None
        asked = {"point": point.id, "runfile": runfile, "doubtful": manager_of(node).doubtful}
        differences = shaped(Differences, call(restore_points.look, asked, limit))
        if not afterwards and (commands := dry_run_commands(node, moves_of(differences))):
            answer = call(restore_points.simulate, {"commands": commands}, limit)
            simulations = parse_simulations(answer, node.system.manager)
    rollback = RollbackFacts(
        point=point,
        differences=differences,
        simulations=simulations,
        afterwards=afterwards,
        should_work=point.before.worked if point else node.facts.driver.loaded is not None,
    )
    return record.changed(facts=node.facts.model_copy(update={"rollback": rollback}))


def spared(record: Record) -> Record:
    """Treat the node as one with nothing to undo, which is only verified."""
    facts = record.known_facts
    rollback = RollbackFacts(should_work=facts.driver.loaded is not None)
    return record.changed(facts=facts.model_copy(update={"rollback": rollback}))


def snapshot_packages(record: Record, call: RemoteCall) -> Record:
    """Get the packages that the change will replace, while the node is still in service."""
    snapshot, step = record.known_plan.restore_point, record.consent.steps.packages
    assert snapshot is not None
    if snapshot.artifacts and step and record.received is None:
        deliver(record, call, (*step.artifacts, *snapshot.artifacts), State.BLOCKED, configure=True)
    planned = record.known_plan.steps.packages
    fetch = None if record.bundle else ((planned and planned.fetch) or Fetch()).model_dump()
    arguments = {"versions": snapshot.earlier, "fetch": fetch, "folder": record.lists}
    limit = DOWNLOAD_DEADLINE + DEADLINE
    record, said = follow(record, call, node_fetch.obtain, arguments, limit)
    answer = shaped(_Answer, said or {})
    if not (answer.failure or answer.lacking):
        return record
    lacking = {name: snapshot.earlier[name] for name in answer.lacking or snapshot.earlier}
    why = answer.failure or (answer.complaint.complaint if answer.complaint else "they are gone")
    message = f"The node could not keep {named(lacking)} for a rollback: {why.rstrip('.')}."
    if record.settings.rollback and essential_of(lacking):
        fix = "Run provision again, or with --no-rollback to go on without them."
        raise RemoteError(State.BLOCKED, error("rollback-unavailable", message, fix))
    note = warning("rollback-partial", message, f"To have them, put them in {snapshots.STORE}.")
    return record.with_note(note)


def mark(record: Record, call: RemoteCall) -> Record:
    """Before the first change: open a restore point, or note that a rollback has begun."""
    known, snapshot = history_in(record), record.known_plan.restore_point
    if snapshot is None:
        return begin_rollback(record, call, restore_point.rolling_back(known), State.BLOCKED)
    owner = record.owner
    run = f"{owner.since:{STAMP}}-{owner.run[:8]}" if owner else None
    new = snapshot.point.model_copy(update={"id": _new_id(known), "run": run})
    entry = restore_point.begun(known, new)
    arguments = {
        "point": entry.points[-1].id,
        "names": snapshot.packages,
        "paths": snapshot.paths,
        "links": snapshot.links,
        "configured": NVIDIAS.pattern,
        "arriving": snapshot.arriving,
    }
    return _write(record, call, "mark", entry, arguments, State.BLOCKED)


def _new_id(known: RestorePoints) -> str:
    """Later than every other, even if another controller's clock is ahead."""
    now = datetime.now(UTC).strftime(STAMP)
    latest = max((known.undone or "", *(each.id for each in known.points)))
    return now if now > latest else f"{latest}1"


def begin_rollback(
    record: Record, call: RemoteCall, entry: RestorePoints, refused: State
) -> Record:
    last = history_in(record).points[-1]
    if last.state == "returning":
        return record
    arguments = {"point": last.id, "runfiles": _runfiles(record, entry)}
    return _write(record, call, "seal", entry, arguments, refused)


def seal(record: Record, call: RemoteCall, verified: bool) -> Record:
    """Close the restore point after the change. It is dropped if the change left no trace."""
    known, snapshot = history_in(record), record.plan.restore_point if record.plan else None
    last = known.points[-1]
    entry = restore_point.verified(known) if verified else known
    without = known.model_copy(update={"points": known.points[:-1]})
    leaves_no_package = last.runfile or "kernel" in last.tries
    arguments = {
        "point": last.id,
        "arriving": snapshot.arriving if snapshot else {},
        "runfiles": _runfiles(record, entry),
        "if_empty": None if leaves_no_package else _stored(without),
    }
    return _write(record, call, "seal", entry, arguments, State.FAILED)


def save(record: Record, call: RemoteCall, entry: RestorePoints) -> Record:
    arguments = {"runfiles": _runfiles(record, entry)}
    return _write(record, call, "save", entry, arguments, State.FAILED)


def restore(record: Record, call: RemoteCall) -> Record:
    """Put back the config files that the restore point has."""
    step = record.known_plan.restore
    assert step is not None
    arguments = {"point": history_in(record).points[-1].id, "commands": step.commands}
    if failure := _change(record, call, "restore", arguments):
        finding = error(
            "rollback-failed",
            f"The config files could not all be put back: {failure}",
            "Resolve that, and run `provision rollback` again.",
        )
        raise RemoteError(State.FAILED, finding)
    return record


def _runfiles(record: Record, entry: RestorePoints) -> list[str]:
    """The versions whose .run files are to stay."""
    now = record.plan.wanted_driver if record.plan else None
    versions = (v for each in entry.points for v in (each.runfile, each.before.driver))
    return [version for version in (now, *versions) if version]


def _stored(entry: RestorePoints) -> dict[str, object]:
    return entry.model_dump(mode="json", exclude={"age"})


def _write(
    record: Record,
    call: RemoteCall,
    action: str,
    entry: RestorePoints,
    arguments: Mapping[str, object],
    refused: State,
) -> Record:
    if failure := _change(record, call, action, {"entry": _stored(entry), **arguments}):
        message = f"The node cannot keep its restore point: {failure}"
        fix = "Make room in /var/lib, or mount it for writing."
        raise RemoteError(refused, error("journal-unwritable", message, fix))
    facts = record.known_facts
    journal = facts.journal | {SUBJECT: _stored(entry)}
    return record.changed(facts=facts.model_copy(update={"journal": journal}))


def _change(
    record: Record, call: RemoteCall, action: str, arguments: Mapping[str, object]
) -> str | None:
    limit = record.settings.survey_timeout + DEADLINE
    answer = call(restore_points.change, {"action": action, "arguments": arguments}, limit)
    return shaped(_Answer, answer).failure
