"""Cordon a node in CDSW's own Kubernetes, and wait for its sessions. No pod is evicted."""

from collections.abc import Sequence

from provisioner.node import journal
from provisioner.node.platforms import cdsw
from provisioner.node.platforms.cdsw import DEADLINE
from provisioner.platforms.cdsw.config import install_of
from provisioner.stages.drain.base import OR_COMMANDS, Drainer, DrainStatus, SchedulerError
from provisioner.stages.remote_call import RemoteCall
from provisioner.stages.state import Record
from provisioner.survey.journal import SUBJECT, Drained, Hold
from provisioner.survey.raw import shaped
from provisioner.survey.sections import Command
from provisioner.value import Value

LIMIT = 5 * DEADLINE


# Keep CDSW from starting sessions on a node while a run waits for those that it has.


def look(call: RemoteCall) -> Command:
    """It prints the node's name, and `true` if it is cordoned."""
    return shaped(Command, call(cdsw.look, {}, LIMIT))


def is_cordoned(seen: Command) -> bool:
    return seen.stdout.split()[1:] == ["true"]


def switch(call: RemoteCall, name: str, cordoned: bool) -> Command:
    arguments = {"name": name, "cordoned": cordoned}
    return shaped(Command, call(cdsw.switch, arguments, LIMIT))


def cordon(record: Record, call: RemoteCall) -> None:
    """For a wait in the cluster's part. It is noted as a drain, which a later run would end."""
    if not _can_cordon(record):
        return
    seen = look(call)
    if seen.ok and seen.stdout.strip() and not is_cordoned(seen):
        hold = Hold(scheduler="cdsw", name=seen.stdout.split()[0])
        _write(call, _entry(call).holding(hold))
        switch(call, hold.name, cordoned=True)


def uncordon(record: Record, call: RemoteCall) -> list[Hold]:
    """Before the restart, whose own pods need the node. Returns what is still held."""
    if not _can_cordon(record):
        return []
    entry = _entry(call)
    # One that is `changing` has failed its own change, and stays out of service.
    ours = [h for h in entry.holds if h.scheduler == "cdsw" and not (h.theirs or entry.changing)]
    left = [hold for hold in ours if not switch(call, hold.name, cordoned=False).ok]
    if ours and not left:
        others = tuple(hold for hold in entry.holds if hold not in ours)
        _write(call, entry.model_copy(update={"holds": others}))
    return left


def _can_cordon(record: Record) -> bool:
    """A node outside --limit is not locked, and so never changed."""
    install = install_of(record.node()) if record.facts else None
    return bool(install and install.cordons and record.locked)


def _entry(call: RemoteCall) -> Drained:
    return shaped(Drained, call(journal.load, {"subject": SUBJECT}, LIMIT) or {"format": 1})


def _write(call: RemoteCall, entry: Drained) -> None:
    if entry.holds:
        written = entry.model_dump(mode="json", exclude={"age"})
        call(journal.save, {"subject": SUBJECT, "entry": written}, LIMIT)
    else:
        call(journal.clear, {"subject": SUBJECT}, LIMIT)


# CDSW's own Kubernetes, through the node's kubectl. No pod is evicted.


def _need(done: Command) -> Command:
    if not done.ok:
        fix = f"See that `cdsw status` shows CDSW ready. {OR_COMMANDS}"
        raise SchedulerError(f"kubectl said: {done.complaint}", fix)
    return done


class Cdsw(Drainer):
    @property
    def resume_timeout(self) -> int:
        """The master may be rebooting in the same batch."""
        return self.settings.cdsw_timeout + self.settings.reboot_timeout

    def check_rights(self) -> None:
        _need(look(self.context.call))

    def look(self, holds: Sequence[Hold]) -> list[DrainStatus]:
        seen = look(self.context.call)
        if not (seen.ok and seen.stdout.strip()):  # a master that is away starts no session
            return [DrainStatus(hold, True) for hold in holds]
        is_out = is_cordoned(seen)
        new = Hold(
            scheduler="cdsw", name=seen.stdout.split()[0], theirs="cordoned" if is_out else ""
        )
        return [DrainStatus(holds[0] if holds and is_out else new, is_out)]

    def drain(self, hold: Hold) -> Hold:
        _need(switch(self.context.call, hold.name, cordoned=True))
        return hold

    def resume(self, hold: Hold, changed: bool) -> str:
        install = install_of(self.record.node())
        if not hold.theirs and install and install.cordons:  # or it has left the cluster
            _need(switch(self.context.call, hold.name, cordoned=False))
        return hold.theirs


# The sessions, jobs, experiments, models and applications that CDSW runs on a node.


class _Answer(Value):
    engines: tuple[str, ...] | None


def sessions(call: RemoteCall, limit: int) -> list[str]:
    found = shaped(_Answer, call(cdsw.engines, {}, limit)).engines
    if found is None:
        return ["CDSW sessions that only root can see"]
    return [f"the CDSW session {engine}" for engine in found]


DRAINER = Cdsw
