"""Every use of Ansible's private API. A new release of ansible-core is checked against this file.

An action plugin's own `_task`, `_templar` and `_connection` are documented, and are not here.
"""

import contextlib
import dataclasses
import subprocess
import time
import types
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any

from ansible._internal._datatag._tags import Origin
from ansible._internal._errors._error_utils import SourceContext
from ansible.module_utils._internal._datatag import AnsibleTagHelper
from ansible.utils.collection_loader import AnsibleCollectionConfig

__all__ = [
    "Origin",
    "action_for",
    "forget_command_line",
    "inventory_of",
    "limit_to",
    "loader_of",
    "never_default",
    "plugin_name",
    "quote_no_lines",
    "registered_as",
    "role_of",
    "skip_without_worker",
    "ssh_started_by",
    "uncounted",
    "vault_of",
    "wait_for_results",
    "with_tags_of",
]
LONGEST_SEARCHED = 300
LONGEST_WAIT, GLANCE = 0.1, 0.004
NO_CALLS = SimpleQueue[object]()


def quote_no_lines() -> None:
    """Ansible shows a line and the two above it with each warning, and one can hold a password."""
    SourceContext.__str__ = lambda self: f"Origin: {self.origin}"
    # To guess at a YAML error's cause, it searches that line at a cost of its length cubed.
    whole = SourceContext.from_origin

    def shortened(origin: object) -> object:
        context = whole(origin)
        is_long = len(context.target_line or "") > LONGEST_SEARCHED
        return dataclasses.replace(context, target_line="") if is_long else context

    SourceContext.from_origin = staticmethod(shortened)


def with_tags_of(source: object, text: str) -> str:
    tagged: str = AnsibleTagHelper.tag_copy(source, text)
    return tagged


def vault_of(loader: Any) -> Any:
    return loader._vault


def inventory_of(hostvars: Any) -> Any:
    return hostvars._inventory


def loader_of(owner: Any) -> Any:
    """Of `hostvars`, or of a task."""
    return owner._loader


def never_default(collection: str) -> None:
    """Keep Ansible from looking up short names in this collection."""
    config = type(AnsibleCollectionConfig)
    usual = config.default_collection
    config.default_collection = usual.getter(
        lambda cls: None if usual.fget(cls) == collection else usual.fget(cls)
    )


def role_of(task: Any) -> Any:
    return task._role


def limit_to(inventory: Any, patterns: list[str]) -> None:
    """Limit the inventory as `subset` does for a file's lines, without splitting them again."""
    inventory._subset = patterns


def plugin_name(plugin: Any) -> str:
    return str(plugin._load_name)


def forget_command_line() -> None:
    """Ansible keeps the variables that it has once made of `context.CLIARGS`."""
    from ansible.utils.vars import load_extra_vars, load_options_vars

    load_extra_vars.extra_vars = load_options_vars.options_vars = None


@contextlib.contextmanager
def ssh_started_by(start: Callable[..., object]) -> Iterator[None]:
    """Have Ansible's ssh plugin call this in place of `subprocess.Popen`."""
    from ansible.plugins.connection import ssh

    ssh.subprocess = types.SimpleNamespace(**vars(subprocess) | {"Popen": start})
    try:
        yield
    finally:
        ssh.subprocess = subprocess


def action_for(
    kind: Any, task: Any, host: Any, variables: dict[str, Any], play_context: Any, manager: Any
) -> Any:
    """An action plugin of this class, with the connection that a worker would give it.

    None unless that is Ansible's own ssh, with no password: that needs ansible-playbook's helper.
    """
    from ansible.executor.task_executor import TaskExecutor
    from ansible.plugins import loader as plugins
    from ansible.plugins.connection import ssh
    from ansible.template import Templar

    class Connector(TaskExecutor):  # type: ignore[misc]
        _task: Any = None  # a property from ansible-core 2.21 on

    loader, parent = manager._loader, task._parent
    templar = Templar(loader, variables)
    engine = templar._engine
    task = task.copy(exclude_parent=True, exclude_tasks=True)
    task._parent = parent
    task.squash()
    task.args = templar.template(task.args)
    connector = object.__new__(Connector)
    connector._task, connector._shared_loader_obj = task, plugins
    if not kind._requires_connection:
        connector._play_context = play_context.copy()
        connection = plugins.connection_loader.get("local", connector._play_context)
        return kind(task, connection, connector._play_context, loader, templar)

    delegated, task.delegate_to = manager.get_delegated_vars_and_hostname(engine, task, variables)
    variables.update(delegated)
    context = play_context.set_task_and_variable_override(task, variables, engine)
    context.post_validate(engine)
    context.remote_addr = context.remote_addr or host.address
    connector._play_context = context
    own = delegated["ansible_delegated_vars"][task.delegate_to] if task.delegate_to else variables
    engine = Templar(loader, own)._engine
    name = engine.template(own.get("ansible_connection") or task.connection)
    connection = connector._connection = connector._get_connection(own, engine, name)
    if type(connection) is not ssh.Connection:
        return None
    connector._set_connection_options(own, engine)
    if connection.get_option("password") or context.password:
        return None
    connection.update_vars(variables)
    return kind(task, connection, context, loader, templar)


def uncounted(only_waits: Callable[[Any], bool], most: int) -> None:
    """Have the workers of such tasks give up their forks, up to `most` of them at a time.

    They run on, and their results arrive as any other's.
    """
    from ansible.plugins.strategy import StrategyBase

    queue, apart = StrategyBase._queue_task, list[Any]()

    def queued(strategy: Any, *more: Any, **named: Any) -> Any:
        apart[:] = [worker for worker in apart if worker.is_alive()]
        for number, worker in enumerate(strategy._workers):
            if worker and len(apart) < most and only_waits(worker._task) and worker.is_alive():
                apart.append(worker)
                strategy._workers[number] = None
        return queue(strategy, *more, **named)

    StrategyBase._queue_task = queued


def skip_without_worker(is_skipped: Callable[[Any, dict[str, Any]], bool]) -> None:
    """Have the free strategy pass over such a task. No callback hears of its result."""
    from ansible.plugins.strategy import StrategyBase

    queue = StrategyBase._queue_task

    def queued(strategy: Any, host: Any, task: Any, variables: Any, *more: Any) -> None:
        if task.get_play().strategy != "ansible.builtin.free" or not is_skipped(task, variables):
            queue(strategy, host, task, variables, *more)
            return
        results = {name: {"changed": False, "skipped": True} for name in registered_as(task)}
        strategy._variable_manager.set_nonpersistent_facts(host.name, results)
        strategy._blocked_hosts[host.name] = False
        strategy._has_moved = True

    StrategyBase._queue_task = queued


def wait_for_results() -> None:
    """Have a strategy that can only wait do so, and not keep looking over all its hosts."""
    from ansible.plugins.strategy import StrategyBase

    process = StrategyBase._process_pending_results

    def processed(strategy: Any, *more: Any, **named: Any) -> Any:
        # With `max_passes`, the linear strategy is in the middle of starting a task.
        if strategy._pending_results and not (named or strategy._has_moved):
            until = time.monotonic() + LONGEST_WAIT
            # In later releases of ansible-core, a worker's add_host or group_by waits in this.
            calls = getattr(strategy, "_rpc_queue", NO_CALLS)
            while not strategy._results and calls.empty() and time.monotonic() < until:
                time.sleep(GLANCE)
        results = process(strategy, *more, **named)
        strategy._has_moved = bool(results)
        return results

    StrategyBase._has_moved, StrategyBase._process_pending_results = False, processed


def registered_as(task: Any) -> list[str]:
    """From ansible-core 2.21 on, `register` is a mapping."""
    return [task.register] if isinstance(task.register, str) else list(task.register or ())
