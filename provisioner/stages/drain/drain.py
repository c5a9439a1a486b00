"""Drain a node, and wait for its work to end."""

import time
from collections.abc import Collection

from pydantic import Field

from provisioner.errors import ParseError
from provisioner.node import quorum
from provisioner.outcome import Finding, State, error, info, warning
from provisioner.planning.fleet import drain as rules
from provisioner.planning.fleet import work
from provisioner.planning.fleet.consent import Consent
from provisioner.planning.fleet.drain import OF_A_REBOOT, OWN_COMMANDS, TITLES
from provisioner.stages.drain import base, notes, resume
from provisioner.stages.drain.base import DrainContext, DrainStatus, SchedulerError
from provisioner.stages.drain.session import DrainSession, at_stake, excluded_earlier
from provisioner.stages.outcomes import end, unreadable
from provisioner.stages.platforms import in_window
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Draining, Record
from provisioner.steps import DrainStep, Harm
from provisioner.survey.journal import Scheduler
from provisioner.survey.raw import Survey, shaped
from provisioner.value import Value
from provisioner.wording import duration, excerpt, host_ranges, listed

QUORUM_CODE = "control-plane-waits"
DATASTORES = frozenset({"etcd", "k3s-server", "k8s-dqlite"})
LIMIT = 150


class _Answer(Value):
    down: dict[str, str] = Field(default_factory=dict)
    unknown: str = ""


def check_quorum(record: Record, harms: Collection[Harm], call: RemoteCall) -> Finding | None:
    """Refuse to stop a member of etcd or dqlite while another is down, in the inventory or not.

    A reboot stops the member, and so may a restart of Docker.
    """
    is_member = not DATASTORES.isdisjoint(record.known_facts.control_plane)
    if not is_member or {"processes", "docker"}.isdisjoint(harms):
        return None
    answer = shaped(_Answer, call(quorum.look, {}, LIMIT))
    start = "This host is a member of its cluster's datastore, and"
    if answer.down:
        members = listed(f"{name} ({excerpt(why)})" for name, why in answer.down.items())
        return error(
            QUORUM_CODE,
            f"{start} not all the others are well: {members}. Without this one too, the cluster "
            "could stop.",
            "Bring that member back, or remove it from the cluster. Then run provision again.",
        )
    # The site's own commands answer for what provision cannot see.
    if answer.unknown and not record.settings.drain_command:
        return error(
            QUORUM_CODE,
            f"{start} the health of the others could not be asked: {excerpt(answer.unknown)}",
            f"See that this member runs and answers its peers. Or set {OWN_COMMANDS}, and check "
            "the cluster's health there.",
        )
    return None


def preview(record: Record, context: DrainContext) -> Record:
    """For the plan: name the work, and block a node that cannot be drained."""
    step, session, names = record.known_plan.steps.drain, DrainSession(record, context), []
    assert step is not None
    said = []
    for scheduler in step.schedulers if step.drains else ():
        try:
            found = session.drainer(scheduler).look(session.holds(scheduler))
            session.drainer(scheduler).check_rights()
        except SchedulerError as refusal:
            return _blocked(record, _impossible(scheduler, refusal))
        names += [name for status in found for name in status.work if name not in status.evictions]
        said += [_evicts(status.evictions) for status in found if status.evictions]
        said += [resume.left_out(status.hold) for status in found if status.hold.theirs]
    try:
        said += session.drainer(base.POWER_SAVING).check_power() if step.stays_on else ()
    except RemoteError as failure:
        return _ended(record, failure)
    reboots = record.known_plan.steps.reboot is not None
    if unwell := check_quorum(record, _harms(step, reboots), context.call):
        return _blocked(record, unwell)
    if not names:
        names = session.own_work(step, _harms(step, reboots))[1].names
    elif reboots:  # the GPU processes and containers may well be the scheduler's
        names += map(str, record.known_facts.activity.of("inhibitor", "job"))
    said += [_waits(names)] if names else []
    record = record.with_findings(dict.fromkeys((*record.findings, *said)))
    return record.changed(is_idle=not names if step.drains else None)


def preview_from_survey(record: Record, survey: Survey) -> Record:
    """As `preview`, from a saved survey, which cannot ask a scheduler."""
    step = record.known_plan.steps.drain
    assert step is not None
    running = work.as_surveyed(survey, record.known_facts.activity)
    harms = _harms(step, record.known_plan.steps.reboot is not None)
    names = at_stake(record, running, step, harms).names
    names += [f"whatever work {rules.titles(step.schedulers)} has there"] if step.schedulers else []
    if not (step.drains and names):
        return record
    return record.with_findings((*record.findings, _waits(names)))


def _waits(names: list[str]) -> Finding:
    message = f"The change has to wait for {listed(names)}."
    return info("drain-waits", message, "Allow more time with --drain-timeout, if need be.")


def _evicts(pods: tuple[str, ...]) -> Finding:
    return info(
        "drain-evicts",
        f"The drain evicts {listed(pods, most=len(pods))}. Each has an owner that replaces it.",
        "To have one waited for instead, annotate it with "
        "cluster-autoscaler.kubernetes.io/safe-to-evict=false.",
    )


def _harms(step: DrainStep, reboots: bool) -> tuple[Harm, ...]:
    return OF_A_REBOOT if reboots else step.harms


def _impossible(scheduler: Scheduler, refusal: SchedulerError) -> Finding:
    message = f"The node cannot be drained in {TITLES[scheduler]}. {refusal.said}."
    return error("drain-impossible", message, refusal.fix)


def _blocked(record: Record, finding: Finding) -> Record:
    kept = (each for each in record.findings if each.code != "approval-needed")
    findings = tuple(each for each in kept if each.severity != "info")
    outcome = record.known_outcome.model_copy(update={"changes": (), "findings": findings})
    return end(record.changed(outcome=outcome, consent=Consent()), State.BLOCKED, finding)


def _ended(record: Record, failure: RemoteError) -> Record:
    if failure.state is State.BLOCKED:
        return _blocked(record, failure.finding)
    return end(record, failure.state, failure.finding)


def drain(record: Record, context: DrainContext) -> Record:
    """Returns once the node is clear, its run has ended, or it waits for something else."""
    step, session = record.consent.steps.drain, _Drain(record, context)
    assert step is not None
    if record.drain is None:
        deadline = time.monotonic() + record.settings.drain_timeout
        entry, excluded = session.entry, excluded_earlier(record)
        state = Draining(
            entry=entry, was_changing=entry.changing, deadline=deadline, excluded=excluded
        )
        is_held = any(not hold.theirs for hold in entry.holds)
        session.record = record.changed(drain=state, drained=is_held)
    try:
        if record.drain is None:
            session.stay_on(step)
        if step.drains and (session.reboots or not step.only_for_reboot):
            session.wait(step)
    except RemoteError as failure:
        return _ended(session.record, failure)
    except ParseError as failure:
        return end(session.record, State.FAILED, unreadable(str(failure)))
    return session.record


class _Drain(DrainSession):
    asking: Scheduler = "commands"

    @property
    def reboots(self) -> bool:
        return self.record.consent.steps.reboot is not None

    def wait(self, step: DrainStep) -> None:
        for _ in self.polls():
            if self.context.stopping():
                break
            if self.state.asked:  # before that, the node has only just been called
                self.context.renew_lock(self.record)
            is_late = time.monotonic() > self.state.deadline
            try:
                names = self._blocking_work(step, force=is_late and self.settings.force)
            except base.CutShort:
                return self._give_up("provision_drain_command")
            except SchedulerError as refusal:
                # A controller that restarts is no reason to give up hours of waiting.
                if isinstance(refusal, base.PermanentError) or is_late or not self.state.asked:
                    self.record = _blocked(self.record, _impossible(self.asking, refusal))
                    return None
                names = [f"an answer from {TITLES[self.asking]}"]
            if not names and not self.context.stopping():
                return self._clear(step)
            if is_late and time.monotonic() > self.state.deadline:
                return self._give_up(listed(names))
            if listed(names) != self.state.waits_for:
                self._say_drained()
                return self.note(waits_for=listed(names))
        return self._give_up(self.state.waits_for)

    def _blocking_work(self, step: DrainStep, force: bool) -> list[str]:
        found = [status for scheduler in step.schedulers for status in self._drain(scheduler)]
        self.note(asked=True)
        if busy := [status for status in found if status.work or not status.is_out]:
            names = [
                name for status in busy for name in status.work or [TITLES[status.hold.scheduler]]
            ]
            if force and all(status.can_force for status in busy) and self.first_force(names):
                for status in busy:
                    self.drainer(status.hold.scheduler).evict(force=True)
            return names
        harms = _harms(step, self.reboots)
        running, stake = self.own_work(step, harms)
        if force or self.state.forced:
            stake = self.force(running, stake, harms)
        self.record = self.record.changed(is_idle=not stake.names)
        return stake.names or self._busy_peers()

    def _drain(self, scheduler: Scheduler) -> list[DrainStatus]:
        self.asking, drainer = scheduler, self.drainer(scheduler)
        found = drainer.look(self.holds(scheduler))
        if not self.state.asked and notes.is_stale(self.record, self.context, drainer, found):
            self.record = notes.clear(self.record, self.context)
        for status in found:
            self.write(self.entry.holding(status.hold))
            if not status.is_out:
                self.write(self.entry.holding(drainer.drain(status.hold)))
        evicted = drainer.evict(force=False)
        is_dated = evicted or not all(status.is_out for status in found)
        return drainer.look(self.holds(scheduler)) if is_dated else found

    def _busy_peers(self) -> list[str]:
        """A deployment takes a driver on all of its nodes or on none."""
        if not in_window(self.record):
            return []
        self.context.store.save(self.record)
        peers = filter(in_window, self.context.store)
        busy = [each.name for each in peers if each.is_idle is False]
        return [f"the sessions on {host_ranges(busy)}"] if busy else []

    def _say_drained(self) -> None:
        """Report it now, in case the node is never heard from again."""
        self.say(*rules.still_drained("The node was drained for its change", self.entry.holds))

    def _clear(self, step: DrainStep) -> None:
        new = self.entry.new_devices or step.new_devices
        self.write(self.entry.model_copy(update={"changing": True, "new_devices": new}))
        self.note(waits_for="")
        self._say_drained()

    def _give_up(self, names: str) -> None:
        if self.context.stopping():
            message = "The run was stopped before the node's change. Nothing was changed."
            finding = warning("drain-stopped", message, "Run provision again.")
        else:
            can_force = not (self.settings.force or self.entry.holds or "inhibitor" in names)
            finding = warning(
                "drain-timeout",
                f"After {duration(self.settings.drain_timeout)} the change still had to wait for "
                f"{names}. Nothing was changed.",
                "Run again later, or with a longer --drain-timeout."
                + (" With --force, that work is ended then." if can_force else ""),
            )
        self.say()
        self.record = end(self.record, State.PENDING, finding)
