"""How the list of a node's restore points moves on."""

from collections.abc import Iterable

from provisioner.node.points import SUBJECT
from provisioner.survey.facts import Facts
from provisioner.survey.history import History, Point, Rejection
from provisioner.survey.journal import entry

MOST_POINTS = 20


def history_of(facts: Facts) -> History:
    """Raises Unreadable."""
    return entry(facts.journal, SUBJECT, History) or History(format=1)


def unfinished(history: History) -> Point | None:
    return history.last if history.last and history.last.state != "done" else None


def is_undone(history: History) -> bool:
    """Whether the last thing that happened to the node was a rollback."""
    return history.undone is not None and (history.last is None or history.last.id < history.undone)


def latest_run(history: History, further: bool) -> str:
    """The last run that changed the node, or none. `further` passes over one that was undone."""
    if is_undone(history) and not further:
        return history.undone_run or history.undone or ""
    return history.last.run_id if history.last else ""


def begun(history: History, new: Point) -> History:
    """A change that follows an unfinished one is part of it, and keeps what came before that."""
    first = unfinished(history)
    if first is None:
        return history.model_copy(update={"points": (*history.points, new)})
    return _with_last(
        history,
        state="open",
        run=new.run,
        cause=None,
        tries={} if first.first and not first.before.worked else first.tries | new.tries,
        runfile=new.runfile or first.runfile,
        engine=new.engine or first.engine,
        beyond=tuple(dict.fromkeys((*first.beyond, *new.beyond))),
    )


def verified(history: History) -> History:
    """An upgrade takes the place of all earlier points. A smaller change leaves them."""
    points = _with_last(history, state="done").points
    last = points[-1]
    if last.tries.keys() - {"options"}:
        points = (last,)
    return forgiven(history, last.tries.values()).model_copy(
        update={"points": points[-MOST_POINTS:]}
    )


def returning(history: History, cause: str | None = None, rejects: bool = False) -> History:
    """`cause` is the code of the failure, where the node goes back by itself."""
    point = history.points[-1]
    tried = point.tries.values() if rejects else ()
    rejected = history.rejected | dict.fromkeys(tried, Rejection(point=point.id, cause=cause or ""))
    history = _with_last(history, state="returning", cause=cause or point.cause)
    return history.model_copy(update={"rejected": rejected})


def returned(history: History) -> History:
    *earlier, last = history.points
    undone = {"undone": last.id, "undone_run": last.run}
    return history.model_copy(update={"points": tuple(earlier), **undone})


def forgiven(history: History, tried: Iterable[str]) -> History:
    names = set(tried)
    rejected = {name: each for name, each in history.rejected.items() if name not in names}
    return history.model_copy(update={"rejected": rejected})


def _with_last(history: History, **fields: object) -> History:
    *earlier, last = history.points
    return history.model_copy(update={"points": (*earlier, last.model_copy(update=fields))})
