"""What provision changes inside Ansible's processes."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.template import Templar

from provisioner import ansible_private, limits
from provisioner.outcome import State, error
from provisioner.programs import COMMAND_PID
from provisioner.stages.diagnosis import connection_failure
from provisioner.stages.forks import Controller, default_forks
from provisioner.stages.outcomes import end
from provisioner.stages.state import Store

# Allowance for what else the worker reads meanwhile, such as modules that a connection imports.
OTHER_READING = 4 * limits.MIB
CPU_SECONDS = 0.1
TOO_MUCH = error(
    "node-output-too-large",
    f"The node printed over the limit of {limits.NODE_OUTPUT // limits.MIB} MiB in one answer.",
    "See what `ssh NODE true` and `ssh NODE nvidia-smi -q -x` print, and quiet that.",
)
PR_SET_PDEATHSIG = 1
IN_HOOK = "gpu_provision_change"
"""A variable that only the site's own tasks have."""
IN_CHANGE = "__provision_stopping"
"""One that only the plays that change nodes have."""


def run_store() -> Store:
    """The records of this run, in Ansible's temporary folder."""
    return Store(Path(constants.DEFAULT_LOCAL_TMP) / "provision")


class OutputLimitExceeded(BaseException):
    """Not an Exception, which the connection plugin would answer with a retry."""


class Expired(BaseException):
    """As OutputLimitExceeded."""


def bytes_read(thread: int) -> int:
    """Where the kernel does not count them, only the timeout ends the output."""
    try:
        return int(Path(f"/proc/self/task/{thread}/io").read_bytes().split()[1])
    except OSError:
        return 0


def most_read(thread: int) -> int:
    """Where to stop reading from a node that prints without end: Ansible keeps it all in memory.

    The connection shows nothing of the output before its end, so the kernel's count is used.
    """
    return bytes_read(thread) + limits.NODE_OUTPUT + OTHER_READING


@contextlib.contextmanager
def worker_limits(seconds: int) -> Iterator[None]:
    """Raises Expired or OutputLimitExceeded, and ends the worker's ssh."""
    thread = threading.get_native_id()
    most = most_read(thread)

    def check(*_: object) -> None:
        if bytes_read(thread) > most:
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise OutputLimitExceeded

    def expire(*_: object) -> None:
        raise Expired

    handlers = {signal.SIGPROF: check, signal.SIGALRM: expire}
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS, CPU_SECONDS)
    signal.alarm(seconds)
    try:
        yield
    except (Expired, OutputLimitExceeded):
        _end_session()
        raise
    finally:
        signal.alarm(0)
        signal.setitimer(signal.ITIMER_PROF, 0)
        for number, handler in previous.items():
            signal.signal(number, handler)


def _end_session() -> None:
    """Each worker leads a process group of its own."""
    if os.getpgrp() == os.getpid():
        previous = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(os.getpid(), signal.SIGTERM)
        signal.signal(signal.SIGTERM, previous)


class Rescuable(ActionBase):  # type: ignore[misc]
    """Make a connection that is lost in a module's task a failure, which a block can rescue.

    Ansible skips `rescue` and `always` for an unreachable host, which would stay locked and drained
    with no word. And once all the hosts of a batch are unreachable, it ends the whole playbook. So
    the roles call every module through an action plugin with this base, listed before the module's
    own action.
    """

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        try:
            return dict(super().run(tmp, task_vars))
        except AnsibleConnectionFailure as failure:
            finding = connection_failure(str(failure))
        self._connection._shell.tmpdir = None  # or Ansible connects again, to remove it
        store = run_store()
        record = store.load(str((task_vars or {})["inventory_hostname"]))
        if not record.final:
            store.save(end(record, State.UNREACHABLE, finding))
        return {"failed": True, "msg": finding.message}


def rescue_site_tasks() -> None:
    """Do for the site's own tasks, whatever their modules, what `Rescuable` does for the roles'.

    The host that is lost may be one that the task is delegated to.
    """
    construct = ActionBase.__init__

    def constructed(action: Any, task: Any, *more: Any, **named: Any) -> None:
        construct(action, task, *more, **named)
        if task.ignore_unreachable or IN_HOOK not in task.get_vars():
            return
        run = action.run

        def rescuable(*more: Any, **named: Any) -> Any:
            try:
                return run(*more, **named)
            except AnsibleConnectionFailure as failure:
                action._connection._shell.tmpdir = None  # or Ansible connects again, to remove it
                raise AnsibleActionFail(str(failure)) from None

        action.run = rescuable

    ActionBase.__init__ = constructed


def drain_without_forks() -> None:
    """A drain can wait for hours, and the rest of its batch must not wait for its fork.

    Call this in Ansible's main process.
    """

    def only_waits(task: Any) -> bool:
        return task.action == "gpu.provision.drain" and task.args["operation"] in ("drain", "guard")

    forks, most = context.CLIARGS.get("forks"), default_forks(sys.maxsize, Controller.here())
    if forks and forks < most:
        ansible_private.uncounted(only_waits, most - forks)


def conditions_hold(task: Any, variables: dict[str, Any]) -> bool:
    templar = Templar(ansible_private.loader_of(task), variables)
    return all(map(templar.evaluate_conditional, task.when))


def spare_the_controller() -> None:
    """Half of a change's tasks are skipped, and Ansible would start a process to find each so.

    The site's own tasks are left to it. Call this in Ansible's main process.
    """

    def is_skipped(task: Any, variables: dict[str, Any]) -> bool:
        if task.loop or task.loop_with or IN_HOOK in variables or IN_CHANGE not in variables:
            return False
        try:
            return not conditions_hold(task, variables)
        except AnsibleError:  # which the worker meets too, and reports
            return False

    ansible_private.skip_without_worker(is_skipped)
    ansible_private.wait_for_results()


def leave_no_orphans() -> None:
    """Have Ansible end with the command that started it, and its workers with Ansible.

    ansible-runner starts it ignoring SIGHUP, and each worker has a session of its own. Call this in
    Ansible's main process.
    """
    command, ansible = os.environ.pop(COMMAND_PID, None), os.getpid()
    with contextlib.suppress(AttributeError, OSError):  # not Linux
        prctl = ctypes.CDLL(None).prctl

        def in_worker() -> None:
            if os.getppid() == ansible:
                prctl(PR_SET_PDEATHSIG, signal.SIGTERM)

        os.register_at_fork(after_in_child=in_worker)
        if command:
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            if os.getppid() != int(command):  # it has gone already
                os.kill(ansible, signal.SIGKILL)
