"""Keep `provision rollback` to the nodes that the newest run changed."""

from collections.abc import Mapping

from provisioner.outcome import Finding, State, error
from provisioner.planning.history import history_of, latest_run
from provisioner.planning.model import Plan
from provisioner.stages import points
from provisioner.stages.outcomes import describe
from provisioner.stages.store import Record
from provisioner.survey.history import Point, time_of
from provisioner.survey.journal import Unreadable
from provisioner.wording import host_ranges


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
    changed = {name: points.spared(records[name]) for name in due if due[name].run_id != newest}
    for name in due.keys() - changed.keys() if unseen else ():
        record = records[name]
        plan = Plan(settled=record.settings)
        outcome = describe(State.BLOCKED, record.node().facts, plan, _unsure(newest, unseen))
        changed[name] = record.changed(outcome=outcome, final=True)
    return changed


def _point(record: Record) -> Point | None:
    """A rollback that was cut short is finished, whichever run it undoes."""
    way = record.facts.way_back if record.facts and not record.final else None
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
