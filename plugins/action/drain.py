"""One operation of a drain: `preview`, `drain`, `guard`, `resume` or `resume_cluster`.

`guard` checks the node's work again, `before` one of the steps of `planning.fleet.drain.Moment`.
"""

from provisioner.ansible_ext.action import DrainAction, Result
from provisioner.stages.drain import drain, guard, resume
from provisioner.stages.state import Record


class ActionModule(DrainAction):
    _VALID_ARGS = frozenset({"operation", "before"})

    def perform(self) -> Result:
        self.operation = self._task.args["operation"]
        self.winds_up = self.operation not in ("drain", "guard")
        result = super().perform()
        record = self.record()
        if self.winds_up or (self.operation == "guard" and result.get("skipped")):
            return result
        if record.drain is None:  # the roles must not run on a node whose work was not checked
            return result | {"failed": True}
        return result | self.waiting(record) | {"failed": record.final, "begun": True}

    def is_due(self, record: Record) -> bool:
        if self.operation == "preview":
            return record.will_drain
        if self.operation == "guard":
            return bool(guard.harms(record, self._task.args["before"]))
        if self.operation == "resume_cluster":
            return bool(record.waits_for_cluster and record.drain)
        return self.operation == "drain" or record.drain is not None

    def on_node(self, record: Record) -> Record:
        context = self.drain_context
        if self.operation == "preview":
            return drain.preview(record, context)
        if self.operation == "guard":
            return guard.guard(record, context, self._task.args["before"])
        if self.operation == "drain":
            return drain.drain(record, context)
        return resume.resume(record, context, cluster_done=self.operation == "resume_cluster")
