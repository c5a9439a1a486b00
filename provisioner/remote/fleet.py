"""Work on many nodes at once, each in a thread with a connection of its own."""

import contextlib
import resource
import shlex
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import TypeVar

from provisioner.errors import ParseError
from provisioner.limits import MIB
from provisioner.outcome import Finding, State, error
from provisioner.remote import openssh
from provisioner.remote.channels import ProgramStreams
from provisioner.remote.connection import Connection
from provisioner.remote.shell import Ran, Shell, interrupted
from provisioner.remote.target import Target, targets_of
from provisioner.report.remote import Executed
from provisioner.runner.run import Job, configured
from provisioner.stages.remote_call import RemoteError

Result = TypeVar("Result")
MOST_FORKS = 50
FILES_A_NODE = 12


class Fleet:
    def __init__(self, job: Job) -> None:
        self.inputs, self.space = job.inputs, job.space
        self.targets = targets_of(job.inputs, job.options)
        forks = job.options.forks or configured("DEFAULT_FORKS") or MOST_FORKS
        self.forks = _affordable(int(str(forks)))
        self.on_progress: Callable[[int, int], None] = lambda done, total: None
        self.stop = threading.Event()
        """Set by Ctrl-C or a signal, which ends every node's command."""
        self._pipes: dict[str, str] = {}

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
    def connection(self, target: Target, record_keys: bool = False) -> Iterator[Connection]:
        password = target.login.password
        if password and password not in self._pipes:
            self._pipes[password] = self.space.pipe(password.encode(errors="surrogateescape"))
        with contextlib.ExitStack() as stack:
            asking = openssh.environment(
                self._pipes.get(password or ""), self.space.folder_for_programs()
            )
            yield Connection(stack, stack.enter_context(asking), record_keys)

    def enter(self, target: Target, connection: Connection) -> Shell:
        """Raises RemoteError."""
        if self.stop.is_set():
            raise interrupted()
        if target.connection == "local":
            return Shell(partial(ProgramStreams, ("/bin/sh", "-c"), None), target, self.stop)
        if target.connection not in ("ssh", "smart"):
            finding = error(
                "connection-unsupported",
                f"The node's connection is {target.connection}, which only playbooks can use.",
                "Set ansible_connection to ssh or local for this command, with -e.",
            )
            raise RemoteError(State.UNREACHABLE, finding)
        return Shell(connection.open(target.login), target, self.stop)


def _affordable(forks: int) -> int:
    """As many nodes as this process may have files open for."""
    wanted = 100 + forks * FILES_A_NODE
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return forks
    soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return max((soft - 100) // FILES_A_NODE, 1)


def execute(
    fleet: Fleet, words: Sequence[str], root: bool, deadline: int, most_mib: int
) -> dict[str, Executed]:
    """One word is a shell's command line. Several reach the program as they are."""
    line = words[0] if len(words) == 1 else shlex.join(words)
    alike: dict[Executed, Executed] = {}  # so that a thousand equal outputs are kept once

    def on_node(target: Target) -> Executed:
        result = _execute(fleet, target, line, root, deadline, most_mib)
        return alike.setdefault(result, result)

    return fleet.each(on_node)


def _execute(
    fleet: Fleet, target: Target, line: str, root: bool, deadline: int, most_mib: int
) -> Executed:
    with fleet.connection(target) as connection:
        try:
            shell = fleet.enter(target, connection)
            ran = shell.command(line, deadline, most_mib * MIB, root)
        except RemoteError as failure:
            state = State.FAILED if failure.state is State.FAILED else State.UNREACHABLE
            return Executed(state=state, findings=(failure.finding,))
        except ParseError as failure:
            finding = error(
                "ssh-login-refused",
                f"The login is unusable: {failure}.",
                "Check the user's login shell.",
            )
            return Executed(state=State.UNREACHABLE, findings=(finding,))
    return Executed(
        state=State.OK if ran.status == 0 else State.FAILED,
        status=ran.status,
        stdout=ran.stdout.decode(errors="backslashreplace"),
        stderr=ran.stderr.decode(errors="backslashreplace"),
        findings=(*connection.notes, *_cut_short(ran, deadline, most_mib)),
    )


def _cut_short(ran: Ran, deadline: int, most_mib: int) -> list[Finding]:
    if ran.end == "deadline":
        message = f"The command was still running after {deadline} s, and was ended."
        return [error("command-timed-out", message, "Allow it longer with --deadline.")]
    if ran.end == "too-much":
        message = f"The command printed more than {most_mib} MiB, and was ended."
        fix = "Send its output to a file on the node, or raise --max-output."
        return [error("output-too-large", message, fix)]
    if ran.end == "lost":
        message = "The connection closed while the command ran, as it does in a reboot."
        return [error("connection-lost", message, "See what it has done before you repeat it.")]
    return [interrupted().finding] if ran.end == "interrupted" else []
