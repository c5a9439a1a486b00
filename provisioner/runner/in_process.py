"""Run a read-only playbook in the command's own process, with a thread for each node.

That saves a second start of Ansible, and a fork for each task and node. The playbook, its action
plugins and Ansible's ssh plugin are the same; only the linear strategy is replaced, by as much of
it as these playbooks use.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.cli.playbook import PlaybookCLI
from ansible.playbook import Playbook
from ansible.playbook.play_context import PlayContext
from ansible.plugins.loader import action_loader
from ansible.template import Templar
from ansible.utils.context_objects import CLIArgs
from ansible.utils.display import Display
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

from provisioner import ansible_private, turns
from provisioner.ansible_ext.internals import conditions_hold
from provisioner.runner.inputs import Inputs
from provisioner.runner.plugins import collections_root
from provisioner.runner.workers import Stopped, Workers

PLAYBOOKS = ("plan", "survey", "tidy")
# With any of these, the operator expects something of ansible-playbook itself.
OWN_PROCESS = (
    "CALLBACKS_ENABLED",
    "DEFAULT_LOG_PATH",
    "SSH_AGENT",
    "TASK_TIMEOUT",
    "BECOME_PASSWORD_FILE",
    "CONNECTION_PASSWORD_FILE",
)
Result = dict[str, Any]


class NeedsAnsible(Exception):
    """A host is not reached by ssh with a key. Nothing was changed, so the run can begin again."""


@dataclass(frozen=True)
class Start:
    """What ansible-playbook would have been started with."""

    argv: Sequence[str]
    environment: Mapping[str, str]
    temporary: Path


def run(
    playbook: str,
    inputs: Inputs,
    start: Start,
    handle: Callable[[dict[str, Any]], object],
    is_stopping: Callable[[], bool],
) -> None:
    """`handle` gets events like ansible-runner's. Raises NeedsAnsible."""
    path = collections_root() / f"ansible_collections/gpu/provision/playbooks/{playbook}.yml"
    with contextlib.suppress(Stopped), turns.turn(), contextlib.ExitStack() as stack:
        _stand_in_for_ansible_playbook(stack, start, handle)
        workers = Workers(context.CLIARGS["forks"], is_stopping)
        stack.enter_context(ansible_private.ssh_started_by(workers.start))
        stack.callback(workers.stop)
        strategy = _Strategy(inputs, workers, handle)
        stack.callback(strategy.loader.set_basedir, strategy.loader.get_basedir())
        for play in Playbook.load(str(path), strategy.manager, strategy.loader).get_plays():
            strategy.loader.set_basedir(str(path.parent / "stages"))
            strategy.run(play)


def _stand_in_for_ansible_playbook(
    stack: contextlib.ExitStack, start: Start, handle: Callable[[dict[str, Any]], object]
) -> None:
    def display(msg: str, *_: object, **__: object) -> None:
        handle({"event": "verbose", "stdout": msg})

    command = PlaybookCLI(list(start.argv))
    command.init_parser()
    options = command.post_process_args(command.parser.parse_args(start.argv[1:]))
    for owner, name, value in (
        (context, "CLIARGS", CLIArgs.from_options(options)),
        (constants, "DEFAULT_LOCAL_TMP", str(start.temporary)),
        (Display(), "display", display),
    ):
        stack.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)
    stack.callback(os.environ.update, dict(os.environ))
    stack.callback(os.environ.clear)
    os.environ.update(start.environment)
    ansible_private.forget_command_line()


class _Strategy:
    def __init__(
        self, inputs: Inputs, workers: Workers, handle: Callable[[dict[str, Any]], object]
    ) -> None:
        self.workers, self.handle = workers, handle
        self.loader = ansible_private.loader_of(inputs.variables)
        self.inventory = ansible_private.inventory_of(inputs.variables)
        self.manager = VariableManager(self.loader, self.inventory)
        HostVars(self.inventory, self.manager, self.loader)  # which the manager then hands out
        self.passwords = {"become_pass": inputs.sudo_password}
        self.has_failed = False

    def run(self, play: Any) -> None:
        if self.has_failed:
            return
        pattern = Templar(self.loader, self.manager.get_vars(play=play)).template(play.hosts)
        self.play, self.context = play, PlayContext(play, self.passwords)
        self.hosts = self.inventory.get_hosts(pattern, order=play.order)
        self.names = [host.name for host in self.hosts]
        for task in (task for block in play.tasks for task in block.block) if self.hosts else ():
            if task.action != "ansible.builtin.meta":
                self._run_task(task)
            elif conditions_hold(task, self._variables(task, self.hosts[0])):  # end_play
                return
            if self.has_failed:
                return

    def _variables(self, task: Any, host: Any) -> dict[str, Any]:
        found = self.manager.get_vars(
            self.play, host, task, _hosts=self.names, _hosts_all=self.names
        )
        return dict(found)

    def _run_task(self, task: Any) -> None:
        self.handle({"stdout": f"TASK [{task.name}]"})
        # Here, so that no thread imports.
        action_loader.get(task.action, class_only=True)
        hosts = self.hosts[:1] if task.run_once else self.hosts
        for host, result in self.workers.run(partial(self._on_host, task, each) for each in hosts):
            self._tell(task, host, _kind(result), result)
            self.has_failed |= bool(task.run_once and result.get("failed"))
            registered = dict.fromkeys(ansible_private.registered_as(task), result)
            for name in self.names if task.run_once else [host.name]:
                self.manager.set_nonpersistent_facts(name, dict(registered))

    def _tell(self, task: Any, host: Any, kind: str, result: Result) -> None:
        said = f": {result['msg']}" if kind == "failed" else ""
        data = {"play": self.play.name, "task": task.name, "task_action": task.action}
        self.handle(
            {
                "event": f"runner_on_{kind}",
                "stdout": "" if kind == "start" else f"{kind}: [{host.name}]{said}",
                "event_data": data | {"host": host.name, "res": result},
            }
        )

    def _on_host(self, task: Any, host: Any) -> tuple[Any, Result]:
        self._tell(task, host, "start", {})
        try:
            results = [self._perform(task, host, each) for each in self._rounds(task, host)]
        except NeedsAnsible:
            raise
        except Exception as failure:
            return host, {"failed": not task.failed_when, "msg": f"Task failed: {failure}"}
        return host, {} if task.loop else results[0] if results else {"skipped": True}

    def _rounds(self, task: Any, host: Any) -> Iterator[dict[str, Any]]:
        """The task's variables, for each item that it runs for."""
        variables = self._variables(task, host)
        items = Templar(self.loader, variables).template(task.loop) if task.loop else [None]
        rounds = (variables | {"item": item} for item in items)
        return (each for each in rounds if conditions_hold(task, each))

    def _perform(self, task: Any, host: Any, variables: dict[str, Any]) -> Result:
        kind = action_loader.get(task.action, class_only=True)
        action = ansible_private.action_for(kind, task, host, variables, self.context, self.manager)
        if action is None:
            raise NeedsAnsible
        action.limits = self.workers.limits
        return dict(action.run(task_vars=variables))


def _kind(result: Result) -> str:
    return next((kind for kind in ("failed", "skipped") if result.get(kind)), "ok")
