"""The work that a node does while it still serves: its downloads, and its module's build.

Nodes that wait for a batch all do it before the first batch. A failure here never stops a node.
"""

import contextlib
import time

from provisioner.errors import ParseError
from provisioner.node import ahead
from provisioner.outcome import info
from provisioner.planning.driver.ahead import Build, build_ahead
from provisioner.planning.packages import transaction
from provisioner.stages import rollout, sharing
from provisioner.stages.fetch import WAIT, shared_arguments
from provisioner.stages.remote_call import NodeFunction, RemoteCall, RemoteError
from provisioner.stages.state import Record, Store
from provisioner.steps import Fetch
from provisioner.survey.raw import shaped
from provisioner.value import Value

LONGEST = 1200
"""The seconds for which the first batch waits for this, and then each node in its batch."""


class _Answer(Value):
    has_packages: bool
    not_built: str | None = None


class _Progress(Value):
    received: int = 0
    building: bool = False
    answer: _Answer | None = None
    failure: str | None = None


def _build(record: Record) -> Build | None:
    return build_ahead(record.node(), record.consent.steps.driver)


def _download(record: Record) -> Fetch | None:
    """A bundle's files are sent only to a node that the run has locked."""
    step = record.consent.steps.packages
    is_due = step and not (step.fetched or record.bundle) and record.settings.prepare_ahead
    return transaction.packages(step) if step and is_due else None


def _image(record: Record) -> dict[str, object] | None:
    step = record.consent.steps.verify
    if not (step and step.tests and step.engine.pulls):
        return None
    return {"image": step.image, "options": step.engine.model_dump()}


def is_due(record: Record, store: Store) -> bool:
    if record.locked:
        return bool(_build(record))
    return bool(_download(record)) and not rollout.cannot_begin(store)


def prepare(record: Record, call: RemoteCall, store: Store, stopping: bool) -> Record:
    """To be called for as long as `waiting` has words.

    On a node that the run has locked, it ends by having DKMS take the module.
    """
    # With no drain to shorten, the package's own build is the faster one.
    is_wanted = not record.locked or record.consent.steps.drain is not None
    if is_wanted and not (stopping or record.ahead.words or record.ahead.has_packages):
        left = LONGEST if record.locked else _time_left(store)
        if left > 0:
            record = _with(record, deadline=time.monotonic() + left, words="Beginning")
    if record.ahead.words:
        record = _follow(record, call, store, stopping)
    if record.locked and record.ahead.has_packages:
        _try(record, call, ahead.offer, {})
    return record


def _time_left(store: Store) -> float:
    """The stage has one deadline, since with few forks the nodes come one after another."""
    began = store.beside("ahead")
    with contextlib.suppress(FileExistsError):
        began.touch(exist_ok=False)
    return began.stat().st_mtime + LONGEST - time.time()


def _with(record: Record, **fields: object) -> Record:
    return record.changed(ahead=record.ahead.model_copy(update=fields))


def _follow(record: Record, call: RemoteCall, store: Store, stopping: bool) -> Record:
    packages = _download(record)
    if packages and not stopping:
        record = sharing.join(record, call, store)
    assert record.owner is not None
    over = _with(record, words="")
    if stopping or time.monotonic() > record.ahead.deadline:
        _try(record, call, ahead.stop, {"seconds": WAIT})
        is_last_chance = record.locked and not stopping
        return _not_built(over, f"it took over {LONGEST // 60} minutes") if is_last_chance else over
    module = _build(record)
    arguments = shared_arguments(record, store) | {
        "id": record.owner.run,
        "seconds": WAIT,
        "packages": packages and packages.model_dump(),
        "image": _image(record),
        "module": module and module.model_dump(),
    }
    try:
        limit = 2 * WAIT + record.settings.survey_timeout
        seen = shaped(_Progress, call(ahead.follow, arguments, limit))
    except (RemoteError, ParseError):  # the node's next step meets that too, and explains it
        return over
    if seen.answer:
        # A node whose download has failed tries again in its batch, once it has its packages.
        over = _with(over, has_packages=seen.answer.has_packages)
        return _not_built(over, seen.answer.not_built) if seen.answer.not_built else over
    if seen.failure:
        return _not_built(over, seen.failure) if record.locked else over
    if seen.building:
        return _with(record, words="Building the new module at low priority")
    return _with(record, words=f"Downloading: {seen.received / 1e6:,.1f} MB so far")


def _not_built(record: Record, why: str) -> Record:
    finding = info(
        "module-not-built-ahead",
        f"The new module could not be built while the node served: {why.rstrip('.')}. So its "
        "install builds it, which takes minutes longer.",
        "Remove that cause before the next upgrade, or set provision_prepare_ahead: false.",
    )
    return record.with_plan_finding(finding)


def waiting(record: Record) -> dict[str, str]:
    """For a task's result. The playbook repeats the task for as long as this has words."""
    return {"provision_waiting": "" if record.final else record.ahead.words}


def abandon(record: Record, call: RemoteCall) -> None:
    """Remove the module of a node that the rollout has not come to."""
    if record.ahead.deadline and not record.locked:
        _try(record, call, ahead.abandon, {})


def _try(record: Record, call: RemoteCall, what: NodeFunction, arguments: dict[str, int]) -> None:
    with contextlib.suppress(RemoteError, ParseError):
        call(what, arguments, WAIT + record.settings.survey_timeout)
