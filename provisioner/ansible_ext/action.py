"""The bases of the action plugins."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from provisioner import turns
from provisioner.ansible_ext import internals
from provisioner.ansible_ext.imported import with_imported
from provisioner.errors import ParseError
from provisioner.outcome import State, error
from provisioner.settings import secrets
from provisioner.stages import chroot, detached, diagnosis, lock, script
from provisioner.stages.drain.base import DrainContext
from provisioner.stages.outcomes import end, unreadable
from provisioner.stages.preload import preload
from provisioner.stages.remote_call import NodeFunction, RemoteError
from provisioner.stages.state import Record
from provisioner.stages.task_variables import stages_of, task_variables
from provisioner.steps import Operation

Result = dict[str, Any]

if not turns.has_turn():  # otherwise the command runs the playbook in its own process
    internals.leave_no_orphans()
    internals.rescue_site_tasks()
    internals.drain_without_forks()
    internals.spare_the_controller()
    if not context.CLIARGS.get("syntax"):
        preload()


class StageAction(ActionBase):  # type: ignore[misc]
    """A stage that runs on the controller. Subclasses write `perform`."""

    _supports_check_mode = True
    _requires_connection = False
    _VALID_ARGS: frozenset[str] = frozenset()

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        self.store = internals.run_store()
        self.variables = with_imported(task_vars or {}, self._task.get_play().vars, self._loader)
        return {"changed": False} | self.perform()

    def perform(self) -> Result:
        raise NotImplementedError

    def record(self) -> Record:
        return self.store.load(str(self.variables["inventory_hostname"]))

    def secrets(self) -> dict[str, str]:
        """Read anew from the node's variables each time, so that no record holds them."""
        given = (name for name in secrets.needed(self.record().settings) if name in self.variables)
        values = {name: self._templar.template(self.variables[name]) for name in given}
        return secrets.by_placeholder({name: str(text) for name, text in values.items() if text})

    def stopping(self) -> bool:
        """Whether the operator has asked the run to stop."""
        flag = self.variables.get("__provision_stop")
        return bool(flag) and os.path.exists(self._templar.template(flag))

    def task_variables(self, record: Record) -> Result:
        """To be registered as `__provision_node`."""
        shell = self._templar.template(self.variables.get("ansible_shell_type"))
        counted = {"provision_steps": stages_of(record)}
        return {**self.publish(record), **task_variables(record, shell), **counted}

    def publish(self, record: Record) -> Result:
        """The part of a task's result that the command reads."""
        if (reported := record.reported) is None:
            return {}
        outcome = reported.model_dump(mode="json")
        return {"provision": {"outcome": outcome, "final": record.final and not record.admitted}}

    def fail(self, record: Record, failure: RemoteError) -> Result:
        """End the node's run, and fail the task."""
        record = end(record, failure.state, failure.finding)
        self.store.save(record)
        return self.publish(record) | {"failed": True, "msg": failure.finding.message}


class RemoteAction(StageAction):
    """A stage that runs a script on the node, in one exec over Ansible's own connection."""

    _requires_connection = True
    renewal = ""
    winds_up = False
    """Whether it also runs for a node whose run has ended, as a clean-up does."""

    @cached_property
    def image(self) -> str | None:
        """The software image in which every script is to run."""
        return self.record().settings.bright_image

    def is_due(self, record: Record) -> bool:
        return True

    def on_node(self, record: Record) -> Record:
        raise NotImplementedError

    def perform(self) -> Result:
        record = self.record()
        if (record.final and not self.winds_up) or not self.is_due(record):
            return {"skipped": True}
        self.become, self.python = record.become, record.python
        self._checkpoint, self.renewal = record, lock.renewal(record)
        try:
            record = self.on_node(record).changed(become=self.become)
        except RemoteError as failure:
            record = end(self._checkpoint, failure.state, failure.finding)
        except ParseError as failure:
            record = end(self._checkpoint, State.FAILED, unreadable(str(failure)))
        self.store.save(record)
        return self.publish(record)

    def checkpoint(self, record: Record) -> Record:
        """Save this state now, so that it survives a later error in the same task."""
        self._checkpoint = record
        return record

    def call(
        self,
        function: NodeFunction,
        arguments: Mapping[str, object],
        limit: int,
        payload: bytes = b"",
        says: str = "",
    ) -> object:
        if says:
            Display().display(f"{self.variables['inventory_hostname']}: {says}")
        data = script.script(function, arguments, self.secrets())
        with self._limited(limit):
            result = self._execute(data, payload)
            if self.become and result["rc"] == 127 and "sudo" in result["stderr"]:
                # Ansible tries sudo when it cannot tell that ssh logs in as root.
                self.become = False
                result = self._execute(data, payload)
        if script.is_too_much(result["stdout"]):
            raise RemoteError(State.FAILED, internals.TOO_MUCH)
        if self.image and (unusable := chroot.refusal(self.image, result["stdout"])):
            raise RemoteError(State.BLOCKED, unusable)
        if self.renewal and result["stdout"].split()[-1:] == [lock.LOST]:
            raise RemoteError(State.FAILED, lock.TAKEN_OVER)
        script.require_python(result["stdout"])
        try:
            return script.with_greeting(script.answer(result["stdout"]), result["stdout"])
        except ParseError as failure:
            said = result["stderr"] or result["stdout"]
            if refused := diagnosis.access_failure(said):
                raise RemoteError(State.UNREACHABLE, refused) from None
            raise ParseError(f"{failure}. {diagnosis.last_line(said)}".strip()) from None

    def limits(self, seconds: int) -> contextlib.AbstractContextManager[None]:
        """For a worker. The command puts others in their place when it runs this in a thread."""
        return internals.worker_limits(seconds)

    @contextlib.contextmanager
    def _limited(self, seconds: int) -> Iterator[None]:
        """End a remote call that takes too long or prints too much."""
        try:
            with self.limits(seconds):
                yield
        except internals.OutputLimitExceeded:
            raise RemoteError(State.FAILED, internals.TOO_MUCH) from None
        except internals.Expired:
            fix = "Check that a login to it works and is quick. "
            fix += "provision_survey_timeout allows more."
            finding = error("node-silent", f"The node gave no answer within {seconds} s.", fix)
            raise RemoteError(State.UNREACHABLE, finding) from None

    def _execute(self, data: bytes, payload: bytes) -> Result:
        interpreter = self.python or self._templar.template(
            self.variables.get("ansible_python_interpreter")
        )
        start = self.renewal + script.command(interpreter, len(data) if payload else None)
        command = f"/bin/sh -c {self._connection._shell.quote(start)}"
        if self.image:
            command = chroot.inside(self.image, "/bin/sh", "-c", start)
        try:
            result: Result = self._low_level_execute_command(
                command, self.become, in_data=data + payload
            )
        except AnsibleError as failure:
            finding = diagnosis.connection_failure(str(failure))
            raise RemoteError(State.UNREACHABLE, finding) from None
        return result


class GateAction(RemoteAction):
    """A remote call inside a role. Its task fails if it ends the run for the node."""

    def perform(self) -> Result:
        result = super().perform()
        refused = self.record().final
        return result | {"failed": refused, "changed": not refused}


class DrainAction(RemoteAction):
    """A stage that talks to the node's schedulers."""

    @property
    def drain_context(self) -> DrainContext:
        variables_of = self.variables["hostvars"].__getitem__
        return DrainContext(self.call, self.store, variables_of, self.stopping)

    def waiting(self, record: Record) -> Result:
        """For the task's result. The playbook repeats the task for as long as this has words."""
        if record.final or not (record.drain and record.drain.waits_for):
            return {"provision_waiting": ""}
        limit = time.localtime(time.time() + record.drain.deadline - time.monotonic())
        until = time.strftime("%a %H:%M", limit)
        words = f"Waiting for {record.drain.waits_for}, until {until} at most"
        Display().display(f"{record.name}: {words!r}")  # for a run without the command
        return {"provision_waiting": words}


class OperationsAction(RemoteAction):
    """Changes a node through operations that run detached from the connection.

    Like a module, it runs whether or not the node has its outcome, and fails only its task.
    """

    def operations(self) -> Sequence[Operation]:
        raise NotImplementedError

    def undo(self) -> Sequence[Operation]:
        """What to run if one of the operations fails."""
        return ()

    def perform(self) -> Result:
        operations = detached.operations_of(self.operations())
        if not operations or self._task.check_mode:
            return {"skipped": True, "results": []}
        record, environment = self.record(), dict[str, Any]()
        self.become, self.python = record.become, record.python
        self.renewal = lock.renewal(record)
        self._compute_environment_string(environment)
        variables = {name: str(value) for name, value in environment.items()}
        undo = detached.operations_of(self.undo())
        try:
            return detached.run(
                record, self.call, str(self._task.name), operations, undo, variables
            )
        except ParseError as failure:
            return {"failed": True, "msg": f"The node's answer cannot be used: {failure}"}
        except RemoteError as failure:
            return self.fail(record, failure)

    def _low_level_execute_command(self, command: str, *more: Any, **named: Any) -> Any:
        command = detached.in_scope(command) if self.image else command
        return super()._low_level_execute_command(command, *more, **named)
