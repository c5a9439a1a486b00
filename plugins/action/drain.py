"""Take one turn in draining a node: `preview`, `drain`, `resume`, or `resume_cluster`.

`guard` looks at its work again, `before` one of the steps of `planning.drain.Moment`.
"""

from ansible.utils.display import Display

from provisioner.ansible_ext.action import RemoteAction, Result
from provisioner.stages.drain import drain, guard, resume
from provisioner.stages.drain.base import DrainContext
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    _VALID_ARGS = frozenset({"operation", "before"})

    def perform(self) -> Result:
        self.operation = self._task.args["operation"]
        self.winds_up = self.operation not in ("drain", "guard")
        result = super().perform()
        record = self.record()
        if self.winds_up or (self.operation == "guard" and result.get("skipped")):
            return result
        if record.drain is None:  # the roles must not run on a node that was not looked at
            return result | {"failed": True}
        is_waiting = bool(record.drain.waits_for) and not record.final
        waiting = f"Waiting for {record.drain.waits_for}" if is_waiting else ""
        if waiting:  # for whoever runs the playbook without the command
            Display().display(f"{record.name}: {waiting!r}")
        return result | {"failed": record.final, "begun": True, "provision_waiting": waiting}

    def is_due(self, record: Record) -> bool:
        if self.operation == "preview":
            return record.will_drain
        if self.operation == "guard":
            return bool(guard.harms(record, self._task.args["before"]))
        if self.operation == "resume_cluster":
            return bool(record.waits_for_cluster and record.drain)
        return self.operation == "drain" or record.drain is not None

    def on_node(self, record: Record) -> Record:
        context = DrainContext(
            self.call, self.store, self.variables["hostvars"].__getitem__, self.stopping
        )
        if self.operation == "preview":
            return drain.preview(record, context)
        if self.operation == "guard":
            return guard.guard(record, context, self._task.args["before"])
        if self.operation == "drain":
            return drain.drain(record, context)
        return resume.resume(record, context, cluster_done=self.operation == "resume_cluster")
