"""What draining, guarding and resuming share: a node's schedulers, its work and its journal."""

import time
from collections.abc import Callable, Collection, Iterator

from provisioner.node import work as node_work
from provisioner.node.platforms import slurm_drain
from provisioner.outcome import Finding, warning
from provisioner.planning.fleet import work
from provisioner.planning.fleet.drain import OF_A_REBOOT, STILL_DRAINED
from provisioner.planning.platforms import owns_pods
from provisioner.stages.drain.base import (
    POWER_SAVING,
    DrainContext,
    Drainer,
    drainer_of,
    save_entry,
)
from provisioner.stages.platforms import stages_of
from provisioner.stages.remote_call import RemoteCall
from provisioner.stages.state import Draining, Record
from provisioner.steps import DrainStep, Harm
from provisioner.survey import journal
from provisioner.survey.activity import LASTING
from provisioner.survey.journal import SUBJECT, Drained, Excluded, Hold, Scheduler
from provisioner.survey.raw import shaped
from provisioner.wording import listed

END_LIMIT = 120
LONGEST_PAUSE = 15
AFTER_FORCE = 60
# The seconds for which a service is watched, to see whether it is computing.
WATCH = 0.5
INTERIM_CODES = (STILL_DRAINED, "drain-waits", "drain-evicts", "drained-by-another")


def polls(deadline: Callable[[], float], stopping: Callable[[], bool]) -> Iterator[None]:
    """Yield ever less often, but at once when the deadline comes or the run is stopping."""
    pause = 1.0
    while True:
        yield
        until = min(time.monotonic() + pause, deadline())
        while time.monotonic() < until and not stopping():
            time.sleep(0.2)
        pause = min(1.5 * pause, LONGEST_PAUSE)


def work_ended(names: str) -> Finding:
    message = f"--force overrode the wait for {names}."
    return warning("work-ended", message, "Start again what has not come back by itself.")


def at_stake(
    record: Record, running: work.Running, step: DrainStep, harms: Collection[Harm]
) -> work.Running:
    pods_drained = bool({"kubernetes", "commands"} & set(step.schedulers))
    return work.at_stake(running, harms, pods_drained, owns_pods(record.node()))


def _work(
    record: Record, step: DrainStep, harms: Collection[Harm], call: RemoteCall
) -> tuple[work.Running, work.Running]:
    if not harms:
        return work.Running(), work.Running()
    asked = {"watch": WATCH} if "processes" in harms else {}
    running = shaped(work.Running, call(node_work.look, asked, record.settings.survey_timeout))
    running = running.judged(record.settings.background_services)
    stake = at_stake(record, running, step, harms)
    if "new-gpu-containers" in harms:
        # The pods that a drain leaves never end, and a reboot gives them new ids.
        is_drained = not {"kubernetes", "cdsw", "commands"}.isdisjoint(step.schedulers)
        exposed = work.at_stake(running, ["gpu-containers"], is_drained, own_pods=False)
        stake = work.with_new_containers(stake, exposed, record.known_facts.activity)
    if {"sessions", "docker", "containers"}.intersection(harms):
        found = [name for each in stages_of(record) for name in each.sessions(record, call)]
        stake = stake.model_copy(update={"sessions": tuple(found)})
    return running, stake


def ended_by_reboot(record: Record, call: RemoteCall) -> list[str]:
    """For a reboot that takes the place of a reload, which was all that the drain waited for."""
    step = record.consent.steps.drain or DrainStep(drains=False)
    running, stake = _work(record, step, OF_A_REBOOT, call)
    lasting = () if may_interrupt(record) else running.others.of(*LASTING)
    return [*stake.names, *map(str, lasting)]


def may_interrupt(record: Record) -> bool:
    """Whether services and logins may be ended.

    A yes on the terminal counts only for a node whose plan showed a drain.
    """
    was_shown = record.shown is not None and record.consent.steps.drain is not None
    return record.settings.approve or was_shown


def fit_to_serve(record: Record) -> Record:
    """Mark the node as unchanged, so that it is resumed. Not during a rollback."""
    if record.drain is None or record.drain.was_changing or record.failure:
        return record
    entry = record.drain.entry.model_copy(update={"changing": False})
    return record.changed(drain=record.drain.model_copy(update={"entry": entry}))


class DrainSession:
    def __init__(self, record: Record, context: DrainContext) -> None:
        self.record, self.context, self.settings = record, context, record.settings
        self._drainers: dict[Scheduler, Drainer] = {}
        if record.drain:
            self.entry = record.drain.entry
        else:
            self.entry = journal.entry(record.known_facts.journal, SUBJECT, Drained) or Drained(
                format=1
            )

    @property
    def state(self) -> Draining:
        assert self.record.drain is not None
        return self.record.drain

    def polls(self) -> Iterator[None]:
        return polls(lambda: self.state.deadline, self.context.stopping)

    def drainer(self, scheduler: Scheduler) -> Drainer:
        if scheduler not in self._drainers:
            self._drainers[scheduler] = drainer_of(scheduler)(self.record, self.context)
        self._drainers[scheduler].record = self.record
        return self._drainers[scheduler]

    def holds(self, scheduler: Scheduler) -> list[Hold]:
        return [hold for hold in self.entry.holds if hold.scheduler == scheduler]

    def write(self, entry: Drained) -> None:
        if entry == self.entry:
            return
        if entry.holds or self.entry.holds:
            save_entry(self.context.call, entry, self.settings.survey_timeout)
        self.entry = entry
        self.note(entry=entry)
        self.record = self.record.changed(drained=any(not hold.theirs for hold in entry.holds))

    def note(self, **fields: object) -> None:
        """Update the drain's state in the record."""
        self.record = self.record.changed(drain=self.state.model_copy(update=fields))

    def stay_on(self, step: DrainStep) -> None:
        """Keep Slurm from powering the node down. Repeated, as a reconfigured slurmctld forgets."""
        for names in self.drainer(POWER_SAVING).keep_on() if step.stays_on else ():
            self.note(excluded=tuple(dict.fromkeys((*self.state.excluded, *names))))

    def own_work(
        self, step: DrainStep, harms: Collection[Harm]
    ) -> tuple[work.Running, work.Running]:
        """What runs on the node, and the part of it that the change would end."""
        return _work(self.record, step, harms, self.context.call)

    def force(
        self, running: work.Running, stake: work.Running, harms: Collection[Harm]
    ) -> work.Running:
        """End what the change would not end by itself. Returns what is still to be waited for."""
        if (spared := work.beyond_force(stake)).names:
            return spared
        doomed = work.to_stop(running, stake, harms)
        if self.first_force(stake.names) and doomed.names:
            self._end(doomed)
        return doomed

    def first_force(self, names: list[str]) -> bool:
        """Note what --force is used on. Returns whether any of it is new.

        What comes back after it was ended, as a service does, must not make the wait endless.
        """
        state = self.state
        new = [name for name in names if not (state.is_forcing and name in state.forced)]
        if new and not state.is_forcing:
            self.note(deadline=time.monotonic() + AFTER_FORCE, is_forcing=True)
        self.note(forced=tuple(dict.fromkeys((*state.forced, *new))))
        return bool(new)

    def say_forced(self) -> None:
        if self.state.forced:
            self.say(work_ended(listed(self.state.forced)), instead_of=("work-ended",))

    def _end(self, doomed: work.Running) -> None:
        others = (pid for each in doomed.containers if not each.is_dockers for pid in each.pids)
        arguments = {
            "processes": [*(each.pid for each in doomed.processes), *others],
            "containers": [each.id for each in doomed.containers if each.is_dockers],
        }
        self.context.call(node_work.end, arguments, END_LIMIT)

    def say(self, *findings: Finding, instead_of: Collection[str] = INTERIM_CODES) -> None:
        """Report these findings in place of the earlier ones about the drain."""
        self.record = self.record.with_replaced(instead_of, *findings)


def excluded_earlier(record: Record) -> tuple[str, ...]:
    """The names that an earlier run has left in Slurm's SuspendExcNodes.

    The plan has blocked a node whose entry cannot be read.
    """
    entry = journal.entry(record.known_facts.journal, slurm_drain.SUBJECT, Excluded)
    return entry.names if entry else ()
