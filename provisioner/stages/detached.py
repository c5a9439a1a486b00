"""Have a node run operations by itself, and wait for them through any loss of the connection."""

import contextlib
import shlex
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from provisioner.errors import ParseError
from provisioner.node import detached
from provisioner.outcome import State, error
from provisioner.planning.system.support import waited
from provisioner.stages.remote_call import NodeFunction, RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.steps import Operation
from provisioner.survey.journal import Unreadable, running_step
from provisioner.survey.raw import shaped
from provisioner.value import Value

WAIT = 20
"""The seconds of one remote call."""
EARLIER_STEP_WAIT = 5
LOST = "It was cut short: the node has restarted, or the process was killed."
PAUSE = 2
TRANSIENT = ("node-unreachable", "node-silent")
# An image is entered from the head node's login session, which logind may end.
IN_SCOPE = (
    "[ -d /run/systemd/system ] && systemd-run --scope --quiet true 2>/dev/null && "
    'exec systemd-run --scope --quiet -- "$@"; exec "$@"'
)


class Done(Value):
    rc: int
    failed: bool
    changed: bool = False
    stdout: str = ""
    stderr: str = ""


class Answer(Value):
    state: Literal["queued", "running", "done", "lost"]
    results: tuple[Done, ...] = ()


def was_cut_short(result: Mapping[str, Any]) -> bool:
    """Whether a failed task's process was killed, which is no sign of a bad change."""
    killed = (each.get("rc", 0) < 0 for each in result.get("results", ()) if each.get("failed"))
    return result.get("msg") == LOST or any(killed)


def operations_of(given: Iterable[Any]) -> list[Operation]:
    """Each is an argv or an Operation's fields. Those with nothing to do are left out."""
    fields = (each if isinstance(each, Mapping | Operation) else {"argv": each} for each in given)
    return [operation for each in fields for operation in Operation.model_validate(each).expanded()]


def in_scope(command: str) -> str:
    return f"{shlex.join(['/bin/sh', '-c', IN_SCOPE, 'sh'])} {command}"


def run(
    record: Record,
    call: RemoteCall,
    title: str,
    operations: Sequence[Operation],
    undo: Sequence[Operation] = (),
    environment: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Returns what a loop of Ansible's `command` would. Raises RemoteError if the node is gone."""
    in_image = bool(record.settings.bright_image)
    waiting = {"id": uuid.uuid4().hex, "seconds": WAIT, "in_image": in_image}
    starting = waiting | {
        "title": title,
        "todo": [operation.model_dump(mode="json") for operation in operations],
        "undo": [operation.model_dump(mode="json") for operation in undo],
        "environment": dict(environment or {}),
    }
    end = time.monotonic() + record.settings.package_lock_timeout
    while (answer := _ask(record, call, detached.start, starting)).state == "queued":
        if time.monotonic() >= end:
            return _failure("The step of an earlier run is still going on.")
    while answer.state == "running":
        answer = _ask(record, call, detached.wait, waiting)
    if in_image:
        with contextlib.suppress(RemoteError, ParseError):
            call(detached.forget, {}, record.settings.survey_timeout)
    if answer.state == "lost":
        return _failure(LOST)
    return _result(operations, undo, answer.results)


def _ask(
    record: Record, call: RemoteCall, function: NodeFunction, arguments: Mapping[str, object]
) -> Answer:
    """A connection that drops is made again, for as long as a survey may take."""
    timeout, end = record.settings.survey_timeout, None
    while True:
        try:
            return shaped(Answer, call(function, arguments, 2 * WAIT + timeout))
        except (RemoteError, ParseError) as failure:
            if isinstance(failure, RemoteError) and failure.finding.code not in TRANSIENT:
                raise
            end = end or time.monotonic() + timeout
            if time.monotonic() < end:
                time.sleep(PAUSE)
            elif isinstance(failure, RemoteError):
                raise _gone(failure) from None
            else:
                raise


def _gone(failure: RemoteError) -> RemoteError:
    finding = error(
        failure.finding.code,
        f"{failure.finding.message.rstrip('.')}. If it is up, it finishes its step by itself.",
        "Run provision again once ssh reaches it: that waits for the step, and carries on.",
    )
    return RemoteError(State.UNREACHABLE, finding)


def _failure(message: str) -> dict[str, Any]:
    return {"failed": True, "changed": True, "msg": message, "results": []}


def _result(
    operations: Sequence[Operation], undo: Sequence[Operation], done: Sequence[Done]
) -> dict[str, Any]:
    reached = next((n for n, each in enumerate(done, 1) if each.failed), len(done))
    results: list[dict[str, Any]] = [
        each.model_dump()
        | {"cmd": list(operation.argv), "item": operation.item, "step": operation.name}
        for operation, each in zip((*operations[:reached], *undo), done, strict=False)
    ]
    failed = next((each for each in results if each["failed"]), None)
    if failed:
        failed["msg"] = f"{''.join(failed['cmd'][:1])} ended with the status {failed['rc']}."
    return {
        "failed": bool(failed),
        "changed": any(each.changed for each in done),
        "results": results,
        # The log takes these.
        "stdout": "\n".join(each.stdout for each in done if each.stdout),
        "stderr": "\n".join(each.stderr for each in done if each.stderr),
    } | ({"msg": failed["msg"]} if failed else {})


def outwait(
    record: Record,
    call: RemoteCall,
    seconds: int,
    stopping: Callable[[], bool],
    survey: Callable[[Record], Record],
) -> Record:
    """Wait for a step that an earlier run has left running on the node.

    If there was one and it ends in time, the record that is returned has a new survey.
    """
    step, end = None, time.monotonic() + seconds
    with contextlib.suppress(Unreadable):  # for which planning refuses the node
        step = running_step(record.known_facts.journal)
    while step and time.monotonic() < end and not stopping():
        limit = EARLIER_STEP_WAIT + record.settings.survey_timeout
        answer = call(detached.wait, {"id": None, "seconds": EARLIER_STEP_WAIT}, limit)
        if shaped(Answer, answer).state != "running":
            return survey(record.with_note(waited(step)))
    return record
