"""Follow a node's download, a few seconds a call, so that it shows progress and can be stopped."""

import contextlib
from collections.abc import Mapping
from typing import Any

from provisioner.errors import ParseError
from provisioner.node import detached, fetch
from provisioner.outcome import State, error
from provisioner.stages.remote_call import NodeFunction, RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.survey.raw import shaped
from provisioner.value import Value

WAIT = 10
"""The seconds of one call."""


class _Progress(Value):
    received: int = 0
    answer: dict[str, Any] | None = None
    failure: str | None = None


def follow(
    record: Record,
    call: RemoteCall,
    function: NodeFunction,
    arguments: Mapping[str, object],
    limit: int,
) -> tuple[Record, object | None]:
    """The answer is None while the download goes on. `limit` is for all of it, in an image."""
    if record.settings.bright_image:  # in which every process ends with its call
        return record, call(function, arguments, limit)
    assert record.owner is not None
    name = function.__name__
    given = {"id": f"{record.owner.run}-{name}", "seconds": WAIT, "name": name}
    limit = 2 * WAIT + record.settings.survey_timeout
    progress = shaped(_Progress, call(fetch.follow, given | {"arguments": arguments}, limit))
    if progress.failure:
        message = f"The node's download did not finish: {progress.failure}."
        raise RemoteError(State.BLOCKED, error("step-failed", message, "Run provision again."))
    received = progress.received if progress.answer is None else None
    return record.changed(received=received), progress.answer


def stop(record: Record, call: RemoteCall) -> Record:
    with contextlib.suppress(RemoteError, ParseError):  # then it ends by itself
        call(detached.stop_download, {"seconds": WAIT}, WAIT + record.settings.survey_timeout)
    return record.changed(received=None)


def waiting(record: Record) -> dict[str, str]:
    """For a task's result. The playbook repeats the task for as long as this has words."""
    if record.received is None or record.final:
        return {"provision_waiting": ""}
    if not record.received:
        return {"provision_waiting": "Waiting for the download to begin"}
    return {"provision_waiting": f"Downloading: {record.received / 1e6:,.1f} MB so far"}
