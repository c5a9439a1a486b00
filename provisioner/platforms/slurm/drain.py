"""Slurm, through the node's own scontrol."""

import re
from collections.abc import Iterator, Sequence

from provisioner.node import journal
from provisioner.node.platforms import slurm_drain
from provisioner.node.platforms.slurm_drain import SUBJECT
from provisioner.outcome import Finding, State, error, info, warning
from provisioner.platforms.slurm.facts import FELL, Power, Registration, parse_registration
from provisioner.stages.drain.base import (
    OR_COMMANDS,
    Drainer,
    DrainStatus,
    Miscounted,
    PermanentError,
    SchedulerError,
)
from provisioner.stages.remote_call import NodeFunction, RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.survey.journal import REASON, Hold
from provisioner.survey.raw import shaped
from provisioner.survey.sections import Command
from provisioner.value import Value
from provisioner.wording import excerpt, listed

LIMIT = 150
CHECK = f"See that `scontrol show node` and `squeue` work on the node, as root. {OR_COMMANDS}"
SLURMD = "See `journalctl -u slurmd` on the node, and the controller's log."
CODE = "slurm-power-saving"
# slurmctld can lose one of two updates that come at once.
TRIES = 3


class Shown(Value):
    node: Command
    jobs: Command

    @property
    def registration(self) -> Registration:
        found = parse_registration(self.node)
        if found is None:
            raise SchedulerError(f"scontrol said: {self.node.complaint}", CHECK)
        return found


class NodeStatus(Value):
    runs: bool
    aliases: Command | None
    nodes: dict[str, Shown]


def is_out(seen: Registration) -> bool:
    """DOWN will not do: with ReturnToService=2 a reboot ends it."""
    return bool({"DRAIN", "FAIL"} & set(seen.states))


def theirs(seen: Registration, hold: Hold | None) -> str:
    """Why someone else keeps the node out. Slurm writes over a reason while a node is away."""
    if not (is_out(seen) or "DOWN" in seen.states):
        return ""
    by_slurm = seen.miscounted or re.match(FELL, seen.reason)
    if hold and by_slurm:
        return hold.theirs
    if seen.reason == REASON:  # which can outlast a drain, and then hides why the node is down
        return "" if hold or is_out(seen) else "down"
    return seen.reason or "no reason given"


class Slurm(Drainer):
    last: NodeStatus
    restarted = False

    def look(self, holds: Sequence[Hold]) -> list[DrainStatus]:
        known, given = {hold.name: hold for hold in holds}, self.settings.slurm_node_name
        self._look([*known] or ([given] if given else []))
        found = []
        for name, shown in self.last.nodes.items():
            seen = shown.registration
            if not shown.jobs.ok:
                raise SchedulerError(f"squeue said: {shown.jobs.complaint}", CHECK)
            jobs = tuple(f"the Slurm job {line}" for line in shown.jobs.stdout.splitlines())
            hold = Hold(scheduler="slurm", name=name, theirs=theirs(seen, known.get(name)))
            found.append(
                DrainStatus(hold, is_out(seen), jobs or (("a Slurm job",) if seen.busy else ()))
            )
        return found

    def drain(self, hold: Hold) -> Hold:
        self._update(hold.name, "State=DRAIN", f"Reason={hold.theirs or REASON}")
        return hold

    def check_power(self) -> Iterator[Finding]:
        record, call = self.record, self.context.call
        if names := _exposed(record, _look(record, call)):
            yield info(
                CODE,
                f"Slurm's power saving may switch {listed(names)} off, so the node is added to "
                "SuspendExcNodes for the time of its change.",
                "Do not run `scontrol reconfigure` meanwhile, which forgets that.",
            )

    def keep_on(self) -> Iterator[list[str]]:
        record, call = self.record, self.context.call
        failure = ""
        for tries in range(TRIES + 1):
            if not (names := _exposed(record, _look(record, call))):
                return
            if tries < TRIES:
                yield names
                failure = _update(record, call, slurm_drain.exclude, names)
        raise _unprotected(names, f"It did not take the exclusion: {failure or 'it says no more'}")

    def let_sleep(self, names: tuple[str, ...]) -> Finding | None:
        record, call = self.record, self.context.call
        for tries in range(TRIES + 1):
            power = _look(record, call)
            left = [name for name in names if power.config is None or name in power.listed]
            if not left:
                call(journal.clear, {"subject": SUBJECT}, record.settings.survey_timeout)
                return None
            if tries == TRIES or power.config is None:
                break
            _update(record, call, slurm_drain.include, left)
        return warning(
            CODE,
            f"{listed(left)} could not be taken out of SuspendExcNodes, so Slurm keeps it switched "
            "on.",
            "Run provision again when the controller answers.",
        )

    def resume(self, hold: Hold, changed: bool) -> str:
        seen = self._look([hold.name]).nodes[hold.name].registration
        unfit = seen.miscounted or "INVALID_REG" in seen.states
        # slurmd comes back from a reboot before its devices do, and may then end or miscount.
        if changed and (unfit or not self.last.runs) and not self.restarted:
            self.restarted = True
            if failure := self.context.call(slurm_drain.restart, {}, LIMIT):
                raise PermanentError(excerpt(str(failure)), SLURMD)
            seen = self._look([hold.name]).nodes[hold.name].registration
        if reason := theirs(seen, hold):
            if reason != seen.reason:
                self._update(hold.name, "State=DRAIN", f"Reason={reason}")
            return reason
        if "INVALID_REG" in seen.states:
            kind = Miscounted if seen.miscounted else PermanentError
            raise kind(f"Slurm does not accept the node: {seen.reason}", SLURMD)
        if is_out(seen) or "DOWN" in seen.states:
            self._update(hold.name, "State=RESUME")
            seen = self._look([hold.name]).nodes[hold.name].registration
        silent = {"NOT_RESPONDING", "UNKNOWN", "DOWN"} & set(seen.states)
        if is_out(seen) or (changed and silent):
            raise SchedulerError(f"The node is {'+'.join(seen.states)}", SLURMD)
        return ""

    def _look(self, names: list[str]) -> NodeStatus:
        arguments = {"conf": self.settings.slurm_conf, "names": names}
        self.last = shaped(NodeStatus, self.context.call(slurm_drain.look, arguments, LIMIT))
        if aliases := None if self.last.nodes else self.last.aliases:
            if not aliases.ok:
                raise SchedulerError(f"scontrol said: {aliases.complaint}", CHECK)
            raise PermanentError("It has no node on this host", "Set provision_slurm_node_name.")
        return self.last

    def _update(self, name: str, *state: str) -> None:
        seen = self.last.nodes[name].node.stdout
        arguments = {"conf": self.settings.slurm_conf, "name": name, "state": state, "seen": seen}
        if failure := self.context.call(slurm_drain.update, arguments, LIMIT):
            raise SchedulerError(excerpt(str(failure)), CHECK)


# Slurm switches off a node that has no job, also a drained one, also in the middle of dpkg.


def _look(record: Record, call: RemoteCall) -> Power:
    arguments = {"conf": record.settings.slurm_conf, "name": record.settings.slurm_node_name}
    return shaped(Power, call(slurm_drain.power_state, arguments, LIMIT))


def _update(record: Record, call: RemoteCall, function: NodeFunction, names: list[str]) -> str:
    arguments = {"conf": record.settings.slurm_conf, "names": names}
    return excerpt(str(call(function, arguments, LIMIT) or ""))


def _exposed(record: Record, power: Power) -> list[str]:
    """Raises VisitFailed where an exclusion cannot be had, or would not help."""
    step = record.plan.steps.drain if record.plan else None
    names = power.exposed(drained=bool(step and step.drains and "slurm" in step.schedulers))
    if power.ordered:
        message = f"Slurm is to switch the node off or reboot it ({listed(power.ordered)})."
        fix = "Run provision again when that is over, or call it off with scontrol."
        raise RemoteError(State.BLOCKED, error(CODE, message, fix))
    if names and not power.can_exclude:
        raise _unprotected(names, "This Slurm takes no addition to SuspendExcNodes")
    return names


def _unprotected(names: list[str], why: str) -> RemoteError:
    finding = error(
        CODE,
        f"Slurm's power saving may switch {listed(names)} off during the change. {why}.",
        "For the time of the change, have SuspendExcNodes in slurm.conf name the node, with no "
        "count after a colon, or have SuspendExcParts name its partition.",
    )
    return RemoteError(State.BLOCKED, finding)


DRAINER = Slurm
