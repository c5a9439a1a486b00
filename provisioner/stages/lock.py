"""The node's lock: a lease that every remote call of its owner renews."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from provisioner.node import lock
from provisioner.node.journal import path_of
from provisioner.node.lock import SUBJECT
from provisioner.outcome import Finding, Severity, State, error
from provisioner.stages.lock_owner import LockOwner, is_alive
from provisioner.stages.outcomes import blocked_unplanned
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.survey.journal import Entry, Unreadable, entry
from provisioner.survey.raw import shaped
from provisioner.value import Value
from provisioner.wording import counted, grouped, listed

SHORTEST_LEASE = 600
PATH = path_of(SUBJECT)
LOST = "provision-lock-lost"
TAKEN_OVER = error(
    "node-locked",
    "This run no longer has the node's lock: another run took it over, or it was deleted.",
    "Find out who else is changing the node, and run provision again when they are done.",
)


def refuse_duplicates(records: Mapping[str, Record]) -> dict[str, Record]:
    """Block every name that leads to the same machine as another.

    Their settings may differ, and none is known to be right.
    """
    seen = {name: each.facts for name, each in records.items() if each.facts and not each.final}
    machines = grouped((name, facts.identity) for name, facts in seen.items() if facts.identity)
    return {
        name: blocked_unplanned(records[name], same_machine(names))
        for names in machines.values()
        for name in names
        if len(names) > 1
    }


def same_machine(names: Iterable[str]) -> Finding:
    return error(
        "same-machine",
        f"{listed(sorted(names), most=6)} are one machine.",
        "Correct the address that is wrong, or keep only one of these names in the inventory.",
    )


class Lock(LockOwner, Entry):
    format: Literal[1]
    lease: int
    """The seconds without a remote call after which its run counts as dead."""

    @property
    def is_held(self) -> bool:
        alive = is_alive(self.process)
        return abs(self.age) < self.lease if alive is None else alive


class _Answer(Value):
    held: dict[str, Any] | None = None
    failure: str | None = None


def heed(record: Record) -> Record:
    """After the survey: block a node that another run is changing. `plan` and `verify` warn."""
    refusal = _refusal(record.known_facts.journal)
    if refusal is None:
        return record
    if record.mode not in ("plan", "verify"):
        raise RemoteError(State.BLOCKED, refusal)
    return record.with_note(refusal.model_copy(update={"severity": Severity.WARNING}))


def is_anothers(record: Record) -> bool:
    """Whether the survey found the node in the middle of another run's change."""
    return any(each.code == "node-locked" for each in record.notes)


def is_left_over(record: Record) -> bool:
    """A dead run's lock is taken and freed even where that run left nothing else to do."""
    return record.mode == "apply" and record.facts is not None and SUBJECT in record.facts.journal


def take(record: Record, call: RemoteCall) -> Record:
    assert record.owner is not None
    lease = max(record.settings.reboot_timeout, SHORTEST_LEASE)
    own = {"format": 1, **record.owner.model_dump(mode="json"), "lease": lease}
    own["host"], dead = record.name, None
    for _ in range(2):
        arguments = {"entry": own, "dead": dead}
        answer = shaped(_Answer, call(lock.take, arguments, record.settings.survey_timeout))
        if answer.failure:
            message = f"{PATH} cannot be written on the node: {answer.failure}."
            fix = "Make room in /var/lib, or mount it for writing."
            raise RemoteError(State.BLOCKED, error("journal-unwritable", message, fix))
        if answer.held is None:
            return record.after_locking()
        if answer.held.get("run") == record.owner.run:
            names = (record.name, str(answer.held.get("host")))
            raise RemoteError(State.BLOCKED, same_machine(names))
        if refusal := _refusal({SUBJECT: answer.held}):
            raise RemoteError(State.BLOCKED, refusal)
        dead = answer.held["run"]
    raise RemoteError(State.BLOCKED, TAKEN_OVER)


def free(record: Record, call: RemoteCall) -> None:
    assert record.owner is not None
    call(lock.free, {"run": record.owner.run}, record.settings.survey_timeout)


def renewal(record: Record) -> str:
    """Shell commands that renew the lock before a remote call, or stop the call if it is gone."""
    if not (record.locked and record.owner):
        return ""
    run = record.owner.run
    return f"grep -qs {run} {PATH} || {{ echo {LOST}; exec cat >/dev/null; }}; touch -c {PATH}; "


def _refusal(journal: Mapping[str, Any]) -> Finding | None:
    try:
        lock = entry(journal, SUBJECT, Lock)
    except Unreadable as failure:
        return failure.finding
    if lock is None or not lock.is_held:
        return None
    minutes = counted(math.ceil((lock.lease - lock.age) / 60), "minute")
    return error(
        "node-locked",
        f"{lock.operator} is changing this node, in a run that began at "
        f"{lock.since:%Y-%m-%d %H:%M} UTC (process {lock.process.pid} there).",
        "Wait for that run to end."
        if is_alive(lock.process)
        else f"Wait for that run to end. If it has died, its lock frees itself in {minutes}; "
        f"deleting {PATH} on the node frees it now.",
    )
