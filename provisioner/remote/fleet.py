"""Work on many nodes at once, each in a thread with a connection of its own."""

import contextlib
import resource
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import TypeVar

from provisioner.outcome import State, error
from provisioner.remote import openssh
from provisioner.remote.entrance import Entrance
from provisioner.remote.links import ProgramLink
from provisioner.remote.shell import Shell, interrupted
from provisioner.remote.target import Target, targets_of
from provisioner.runner.call import MOST_FORKS
from provisioner.runner.run import Job, configured
from provisioner.runner.workspace import Workspace
from provisioner.stages.call import VisitFailed

Result = TypeVar("Result")
FILES_A_NODE = 12


@dataclass
class Fleet:
    targets: Sequence[Target]
    space: Workspace
    forks: int = MOST_FORKS
    on_progress: Callable[[int, int], None] = lambda done, total: None
    stop: threading.Event = field(default_factory=threading.Event)
    """Set by Ctrl-C or a signal, which ends every node's command."""
    _pipes: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, job: Job) -> "Fleet":
        forks = int(str(job.options.forks or configured("DEFAULT_FORKS") or MOST_FORKS))
        return cls(targets_of(job.inputs, job.options), job.space, _affordable(forks))

    def each(
        self, work: Callable[[Target], Result], targets: Sequence[Target] | None = None
    ) -> dict[str, Result]:
        """By name, in the inventory's order."""
        targets = self.targets if targets is None else targets
        with self._stopping(), ThreadPoolExecutor(self.forks) as pool:
            futures = {target.name: pool.submit(work, target) for target in targets}
            for done, _ in enumerate(as_completed(futures.values()), 1):
                self.on_progress(done, len(futures))
        return {name: future.result() for name, future in futures.items()}

    @contextlib.contextmanager
    def _stopping(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM):
                if (earlier := signal.getsignal(number)) is not signal.SIG_IGN:
                    signal.signal(number, lambda *_: self.stop.set())
                    stack.callback(signal.signal, number, earlier)
            yield

    @contextlib.contextmanager
    def entrance(self, target: Target, record_keys: bool = False) -> Iterator[Entrance]:
        password = target.login.password
        if password and password not in self._pipes:
            self._pipes[password] = self.space.pipe(password.encode(errors="surrogateescape"))
        with contextlib.ExitStack() as stack:
            asking = openssh.environment(
                self._pipes.get(password or ""), self.space.folder_for_programs()
            )
            yield Entrance(stack, stack.enter_context(asking), record_keys)

    def enter(self, target: Target, entrance: Entrance) -> Shell:
        """Raises VisitFailed."""
        if self.stop.is_set():
            raise interrupted()
        if target.connection == "local":
            return Shell(ProgramLink(("/bin/sh", "-c")), target, self.stop)
        if target.connection not in ("ssh", "smart"):
            finding = error(
                "connection-unsupported",
                f"The node's connection is {target.connection}, which only playbooks can use.",
                "Set ansible_connection to ssh or local for this command, with -e.",
            )
            raise VisitFailed(State.UNREACHABLE, finding)
        return Shell(entrance.open(target.login), target, self.stop)


def _affordable(forks: int) -> int:
    """As many nodes as this process may have files open for."""
    wanted = 100 + forks * FILES_A_NODE
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return forks
    soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return max((soft - 100) // FILES_A_NODE, 1)
