"""What draining asks of each scheduler."""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from provisioner.node import journal
from provisioner.outcome import Finding
from provisioner.planning.fleet.drain import OWN_COMMANDS
from provisioner.stages.remote_call import RemoteCall
from provisioner.stages.state import Record, Store
from provisioner.survey.journal import SUBJECT, Hold, Scheduler

OR_COMMANDS = f"Or set {OWN_COMMANDS}."
POWER_SAVING: Scheduler = "slurm"
"""The scheduler that switches idle nodes off, which `DrainStep.stays_on` is about."""


class SchedulerError(Exception):
    """The scheduler cannot be asked, or does not do as it is asked. That may pass."""

    def __init__(self, said: str, fix: str) -> None:
        super().__init__(said)
        self.said, self.fix = said.rstrip(". "), fix


class PermanentError(SchedulerError):
    """Asking again would not help."""


class Miscounted(PermanentError):
    """Slurm's files do not describe the node's GPUs."""


class CutShort(Exception):
    """The time is up, or the run is stopping."""


@dataclass(frozen=True)
class DrainContext:
    """What a run has at hand for a node."""

    call: RemoteCall
    store: Store
    variables: Callable[[str], Mapping[str, object]]
    """A host's, with its secrets."""
    stopping: Callable[[], bool]

    def renew_lock(self, record: Record) -> None:
        """Any visit does, and a wait for a cluster makes none."""
        self.call(journal.load, {"subject": SUBJECT}, record.settings.survey_timeout)


@dataclass(frozen=True)
class DrainStatus:
    hold: Hold
    """What the journal is to say."""
    is_out: bool
    """Whether it takes no new work."""
    work: tuple[str, ...] = ()
    can_force: bool = False
    """Whether --force would end all of that."""
    evictions: tuple[str, ...] = ()
    """What is asked to leave, since it starts again elsewhere without loss."""


class Drainer:
    """Each method may raise Refusal, and can be repeated. `holds` are the journal's."""

    def __init__(self, record: Record, context: DrainContext) -> None:
        self.record, self.settings, self.context = record, record.settings, context

    @property
    def resume_timeout(self) -> int:
        """The seconds that the scheduler may take to notice that a node is back."""
        return 180

    def look(self, holds: Sequence[Hold]) -> list[DrainStatus]:
        """Changes nothing."""
        raise NotImplementedError

    def check_rights(self) -> None:
        """Raise what would otherwise be met only halfway."""

    def drain(self, hold: Hold) -> Hold:
        """Comes after a look, as `evict` does."""
        raise NotImplementedError

    def evict(self, force: bool) -> bool:
        """Ask the work to leave, where it does not end by itself. Returns whether any was asked."""
        return False

    def resume(self, hold: Hold, changed: bool) -> str:
        """Returns someone else's reason, if it stays out for that."""
        raise NotImplementedError

    def keep_drained(self, holds: Sequence[Hold]) -> None:
        """A scheduler can forget, while the node is away."""
        for seen in self.look(holds):
            if not seen.is_out:
                self.drain(seen.hold)

    def check_power(self) -> Iterator[Finding]:
        """For the plan: whether it may switch the node off. Raises VisitFailed."""
        return iter(())

    def keep_on(self) -> Iterator[list[str]]:
        """Yields the names before each try, for the run to remember. Raises VisitFailed."""
        return iter(())

    def let_sleep(self, names: tuple[str, ...]) -> Finding | None:
        """Undo `keep_on`. Returns what went wrong."""
        return None


def drainer_of(scheduler: Scheduler) -> type[Drainer]:
    """A platform's is the DRAINER of its `drain` module."""
    own = scheduler == "commands"
    module = f"{__package__}.commands" if own else f"provisioner.platforms.{scheduler}.drain"
    found: type[Drainer] = importlib.import_module(module).DRAINER
    return found
