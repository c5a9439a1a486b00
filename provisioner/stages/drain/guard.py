"""Check a node's work again, just before a step that would end it."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from provisioner.outcome import Finding, State, warning
from provisioner.planning.containers.plan import exposes_new_containers
from provisioner.planning.fleet.drain import Moment, harms_at
from provisioner.stages.drain import drain
from provisioner.stages.drain.base import DrainContext
from provisioner.stages.drain.session import (
    DrainSession,
    fit_to_serve,
    may_interrupt,
    polls,
    work_ended,
)
from provisioner.stages.outcomes import end, with_mismatch
from provisioner.stages.remote_call import RemoteError
from provisioner.stages.state import Draining, Record, Store
from provisioner.steps import DrainStep, Harm
from provisioner.survey.activity import LASTING
from provisioner.value import Value
from provisioner.wording import listed

# Without --yes nothing is waited for, but a monitor's probe or a cron job should stop no run.
GRACE = 20
MEMBERS = "the other members of the cluster's datastore"
STEPS: dict[Moment, str] = {
    "start": "change",
    "reboot": "reboot",
    "engine": "restart of its container engine",
    "activate": "restart of its GPU services",
}


def harms(record: Record, moment: Moment) -> tuple[Harm, ...]:
    """The kinds of work that the step at `moment` would end. Empty if there is nothing to check."""
    plan = record.plan
    if plan is None or record.settings.bright_image:
        return ()
    own = [each for each in plan.changes if each.id not in plan.cluster_changes]
    found = harms_at(moment, own, record.consent.steps.reboot is not None)
    if own and {"gpus", "gpu-containers"}.isdisjoint(found) and _reloads_systemd(record, moment):
        return (*found, "new-gpu-containers")
    return found


def _reloads_systemd(record: Record, moment: Moment) -> bool:
    """Whether the step reloads systemd under an engine whose containers lose their GPUs by that."""
    steps = record.consent.steps
    driver, fabric, engine = steps.driver, steps.fabric, steps.containers
    leftovers = steps.activate and steps.activate.leftovers
    has_units = (driver and driver.enable) or (fabric and (fabric.files or fabric.enable))
    reloads = {
        "start": steps.packages or has_units,
        "engine": engine and (engine.reload or engine.enable),
        "activate": leftovers and leftovers.reloads,
    }
    return bool(reloads.get(moment)) and exposes_new_containers(record.node())


def guard(record: Record, context: DrainContext, moment: Moment) -> Record:
    """Returns once the step may go on, the node's run has ended, or it waits for something else."""
    session = _Guard(record, context)
    state = record.drain or Draining(entry=session.entry)
    session.record = record.changed(drain=state)
    if not state.waits_for:
        # --force has had its wait.
        timeout = 0 if state.forced else session.timeout
        session.note(deadline=time.monotonic() + timeout, is_forcing=False)
    try:
        session.wait(moment)
        goes_on = not (session.record.final or session.state.waits_for)
        if moment == "start" and goes_on and not record.failure:
            session.stay_on(record.consent.steps.drain or DrainStep(drains=False))
    except RemoteError as failure:
        return end(session.record, failure.state, failure.finding)
    return session.record


class _Guard(DrainSession):
    @property
    def is_approved(self) -> bool:
        return self.settings.approve or self.record.shown is not None

    @property
    def timeout(self) -> int:
        timeout = self.settings.drain_timeout
        return timeout if self.is_approved else min(timeout, GRACE)

    def wait(self, moment: Moment) -> None:
        for _ in self.polls():
            is_late = time.monotonic() >= self.state.deadline
            at_risk = harms(self.record, moment)
            if unwell := drain.check_quorum(self.record, at_risk, self.context.call):
                if is_late or self.context.stopping():
                    return self._leave_out(moment, warning(unwell.code, unwell.message, unwell.fix))
                if self.state.waits_for != MEMBERS:
                    return self.note(waits_for=MEMBERS)
                continue
            force = is_late and self.settings.force and self.is_approved
            names = self._blocking_work(at_risk, force)
            if not names:
                self.note(waits_for="")
                return self.say_forced()
            if self.context.stopping() or (is_late and time.monotonic() >= self.state.deadline):
                return self._stop(moment, listed(names))
            if listed(names) != self.state.waits_for:
                return self.note(waits_for=listed(names))
        return None

    def _blocking_work(self, at_risk: tuple[Harm, ...], force: bool) -> list[str]:
        step = self.record.consent.steps.drain or DrainStep(drains=False)
        running, stake = self.own_work(step, at_risk)
        if force or self.state.is_forcing:
            return self.force(running, stake, at_risk).names
        spares = "processes" in at_risk and not may_interrupt(self.record)
        return [*stake.names, *map(str, running.others.of(*LASTING) if spares else ())]

    def _stop(self, moment: Moment, names: str) -> None:
        if self.context.stopping():
            fix = "Run provision again."
        elif self.is_approved:
            fix = "Run again when that has ended, or with a longer --drain-timeout."
        else:
            fix = "Run again when that has ended, or with --yes, which waits for it."
        if moment != "start":
            left = "That step was left out."
        else:
            left = "It was not rolled back." if self.record.failure else "Nothing was changed."
        message = f"The node's {STEPS[moment]} would end {names}, found just before it. {left}"
        self._leave_out(moment, warning("work-appeared", message, fix))

    def _leave_out(self, moment: Moment, finding: Finding) -> None:
        self.note(waits_for="")
        self.say_forced()
        if moment == "start":
            self.record = end(fit_to_serve(self.record), State.PENDING, finding)
        elif moment == "reboot":
            self.record = end(with_mismatch(self.record), State.REBOOT_NEEDED, finding)
        else:
            self.record = end(self.record, State.PENDING, finding)


class _Progress(Value):
    deadline: float
    """By the monotonic clock."""
    told: str = ""


@dataclass(frozen=True)
class Wait:
    """The tasks that wait for one `step` share one --drain-timeout."""

    store: Store
    stopping: Callable[[], bool]
    step: str
    """As the subject of a sentence."""

    def until_idle(
        self, record: Record, work: Callable[[], list[str]], once: bool = False
    ) -> tuple[Record, str]:
        """Returns early, with words for the progress line, whenever the work has changed.

        With no words, the step may go on unless the record is final. `once` does not wait.
        """
        path = self.store.beside(f"wait-{hashlib.sha256(self.step.encode()).hexdigest()}")
        progress = _Progress(deadline=time.monotonic() + record.settings.drain_timeout)
        if path.exists():
            progress = _Progress.model_validate_json(path.read_bytes())
        for _ in polls(lambda: progress.deadline, self.stopping):
            if not (names := listed(work())):
                break
            is_late = time.monotonic() >= progress.deadline
            if is_late and record.settings.force and not self.stopping():
                if (forced := work_ended(names)) not in record.findings:
                    record = record.with_findings((forced, *record.findings))
                break
            if is_late or once or self.stopping():
                return self._left_out(record, names), ""
            if names != progress.told:
                path.write_text(progress.model_copy(update={"told": names}).model_dump_json())
                return record, f"Waiting for {names}"
        return record, ""

    def _left_out(self, record: Record, names: str) -> Record:
        message = f"{self.step} would end {names}, so it was left for a later run."
        if self.stopping():
            return end(record, State.PENDING, warning("drain-stopped", message, "Run again."))
        fix = "Run again when that has ended, or with a longer --drain-timeout."
        if not record.settings.force:
            fix += " With --force, that work is ended then."
        return end(record, State.PENDING, warning("drain-timeout", message, fix))
