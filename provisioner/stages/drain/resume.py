"""Put a node back into service, or say why it stays out."""

import contextlib
import time

from provisioner.errors import ParseError
from provisioner.outcome import Finding, State, error, info
from provisioner.planning.fleet.drain import DRAIN, RESUME, TITLES, by_hand, still_drained
from provisioner.stages import lock, on_node
from provisioner.stages.drain.base import (
    POWER_SAVING,
    CutShort,
    DrainContext,
    Miscounted,
    PermanentError,
    SchedulerError,
)
from provisioner.stages.drain.session import DrainSession
from provisioner.stages.outcomes import end
from provisioner.stages.remote_call import RemoteError
from provisioner.stages.state import Record
from provisioner.survey.journal import SUBJECT, Hold

PAUSE = 2
WHY = {
    State.FAILED: "The node has failed, so it stays drained",
    State.REBOOT_NEEDED: "The node stays drained until its reboot",
}


def left_out(hold: Hold) -> Finding:
    return info(
        "drained-by-another",
        f"Someone else keeps {hold.name} out of service in {TITLES[hold.scheduler]} "
        f"({hold.theirs}), and so it stays.",
        f"Run {by_hand([hold])} when it is to take work.",
    )


def resume(record: Record, context: DrainContext, cluster_done: bool = False) -> Record:
    """At the end of the node's turn, and again after the cluster's part if it had to wait."""
    session = _Resuming(record, context)
    session.say_forced()
    session.record = _resume(session, cluster_done)
    session.let_sleep()
    return session.record


def _resume(session: "_Resuming", cluster_done: bool) -> Record:
    record = session.record
    if not session.entry.holds:
        if not cluster_done:
            session.count(resumed=False)
        return session.record
    if record.outcome and lock.TAKEN_OVER in record.outcome.findings:
        session.stay("Another run may be changing the node, so it stays drained")
        return session.record
    waits = record.waits_for_cluster and not cluster_done
    try:
        if not session.is_fit:
            session.keep_drained()
        elif waits and session.entry.new_devices:
            session.wait_for_cluster()
            return session.record.changed(drained=False)  # as planned, so the rollout goes on
        else:
            session.resume(waits)
    except RemoteError as failure:
        session.stay("The node was lost before it could be put back")
        return end(session.record, failure.state, failure.finding)
    return session.record


class _Resuming(DrainSession):
    @property
    def is_changed(self) -> bool:
        """Blocked is what a node ends as that was refused before any change."""
        drain, outcome = self.record.drain, self.record.outcome
        assert drain is not None
        assert outcome is not None
        return drain.was_changing or (self.entry.changing and outcome.state is not State.BLOCKED)

    @property
    def is_fit(self) -> bool:
        record = self.record
        assert record.drain is not None
        assert record.outcome is not None
        if record.outcome.state is State.REBOOT_NEEDED and record.consent.ends:
            return not record.drain.was_changing  # it runs the kernel and the module that it had
        way = record.facts.rollback if record.facts else None
        is_verified = record.outcome.state in (State.OK, State.CHANGED)
        is_verified = is_verified and (way is None or way.should_work)
        return is_verified or record.serviceable or not self.is_changed

    def resume(self, cluster_follows: bool) -> None:
        notes, changed = [], self.is_changed
        for hold in self.entry.holds:
            try:
                reason = self._resume(hold, changed)
            except SchedulerError as refusal:
                has_files = cluster_follows and "slurm" in self.settings.platforms
                if isinstance(refusal, Miscounted) and has_files:
                    return self.wait_for_cluster()
                return self._fail(hold, refusal)
            notes += [left_out(hold.model_copy(update={"theirs": reason}))] if reason else []
            others = tuple(each for each in self.entry.holds if each != hold)
            self.write(self.entry.model_copy(update={"holds": others}))
        self.say(*notes)
        self.count(resumed=not notes)
        if self.record.waits_for_cluster:  # which would plan from what it saw of a drained node
            self.record = on_node.survey_again(self.record, self.context.call)
        return None

    def _resume(self, hold: Hold, changed: bool) -> str:
        deadline = time.monotonic() + self.drainer(hold.scheduler).resume_timeout
        while True:
            try:
                return self.drainer(hold.scheduler).resume(hold, changed)
            except SchedulerError as refusal:
                is_over = time.monotonic() > deadline or self.context.stopping()
                if is_over or isinstance(refusal, PermanentError):
                    raise
            time.sleep(PAUSE)
            self.context.renew_lock(self.record)

    def let_sleep(self) -> None:
        """Not while a step may still be running on the node: the next run does it then."""
        record, names = self.record, self.state.excluded
        assert record.outcome is not None
        is_lost = record.outcome.state is State.UNREACHABLE
        if not names or is_lost or lock.TAKEN_OVER in record.outcome.findings:
            return
        with contextlib.suppress(RemoteError, ParseError):
            if failure := self.drainer(POWER_SAVING).let_sleep(names):
                self.say(failure, instead_of=(failure.code,))
                return
            self.note(excluded=())
            if not self.state.asked and SUBJECT not in record.node().facts.journal:
                self.count(resumed=True)

    def wait_for_cluster(self) -> None:
        self.stay("The node stays drained until its cluster has been told of its GPUs")

    def keep_drained(self) -> None:
        assert self.record.outcome is not None
        state = self.record.outcome.state
        for scheduler in self.entry.schedulers if state is not State.UNREACHABLE else ():
            with contextlib.suppress(SchedulerError, CutShort, RemoteError):
                if self.record.drain and self.record.drain.asked:
                    self.drainer(scheduler).keep_drained(self.holds(scheduler))
        self.stay(WHY.get(state, "The node has not been verified since it was drained"))

    def stay(self, why: str) -> None:
        theirs = (left_out(hold) for hold in self.entry.holds if hold.theirs)
        self.say(*still_drained(why, self.entry.holds), *theirs)
        self.count(resumed=False)

    def _fail(self, hold: Hold, refusal: SchedulerError) -> None:
        self.say()
        self.count(resumed=False)
        finding = error(
            "resume-failed",
            f"The node is not back in service in {TITLES[hold.scheduler]}. {refusal.said}.",
            f"{refusal.fix} Then run provision again, or {by_hand(self.entry.holds)}.",
        )
        self.record = end(self.record, State.FAILED, finding)

    def count(self, resumed: bool) -> None:
        """Verification counts as applied all that is no longer due."""
        outcome = self.record.outcome
        assert outcome is not None
        undone = (RESUME,) if self.record.drain and self.record.drain.asked else (DRAIN, RESUME)
        applied = [id for id in outcome.applied if id not in undone]
        is_planned = any(change.id == RESUME for change in outcome.changes)
        if resumed and is_planned and (DRAIN in applied or outcome.state is State.CHANGED):
            applied.append(RESUME)
        outcome = outcome.model_copy(update={"applied": tuple(applied)})
        self.record = self.record.changed(outcome=outcome)
