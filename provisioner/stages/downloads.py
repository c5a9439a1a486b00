"""Follow a node's download, a few seconds a call, so that it shows progress and can be stopped."""

import contextlib
from collections.abc import Mapping
from typing import Any

from provisioner.errors import ParseError
from provisioner.outcome import State, error
from provisioner.stages.call import Call, VisitFailed
from provisioner.stages.store import Record
from provisioner.survey.raw import shaped
from provisioner.value import Value

WAIT = 10
"""The seconds of one call."""


class _Progress(Value):
    received: int = 0
    answer: dict[str, Any] | None = None
    failure: str | None = None


def follow(
    record: Record, call: Call, script: tuple[str, str], arguments: Mapping[str, object], limit: int
) -> tuple[Record, object | None]:
    """The answer is None while the download goes on. `limit` is for all of it, in an image."""
    if record.settings.bright_image:  # in which every process ends with its call
        return record, call(*script, arguments, limit)
    assert record.holder is not None
    given = {"id": f"{record.holder.run}-{script[0]}", "seconds": WAIT, "arguments": arguments}
    answer = call(script[0], "follow", given, 2 * WAIT + record.settings.survey_timeout)
    progress = shaped(_Progress, answer)
    if progress.failure:
        message = f"The node's download did not finish: {progress.failure}."
        raise VisitFailed(State.BLOCKED, error("step-failed", message, "Run provision again."))
    received = progress.received if progress.answer is None else None
    return record.changed(received=received), progress.answer


def stop(record: Record, call: Call) -> Record:
    with contextlib.suppress(VisitFailed, ParseError):  # then it ends by itself
        call("background", "stop", {"seconds": WAIT}, WAIT + record.settings.survey_timeout)
    return record.changed(received=None)


def waiting(record: Record) -> dict[str, str]:
    """For a task's result. The playbook repeats the task for as long as this has words."""
    if record.received is None or record.final:
        return {"provision_waiting": ""}
    if not record.received:
        return {"provision_waiting": "Waiting for the download to begin"}
    return {"provision_waiting": f"Downloading: {record.received / 1e6:,.1f} MB so far"}
