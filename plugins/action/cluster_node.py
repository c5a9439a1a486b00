"""A node's operations around its steps in the cluster's part: `prepare`, `drain` and `resume`."""

from provisioner.ansible_ext.action import DrainAction, Result
from provisioner.stages import cluster
from provisioner.stages.drain.resume import resume
from provisioner.stages.state import Record


class ActionModule(DrainAction):
    _VALID_ARGS = frozenset({"operation", "phase", "round"})

    def perform(self) -> Result:
        self.operation = self._task.args["operation"]
        self.winds_up = self.operation == "resume"
        result = super().perform()
        return result | self.waiting(self.record()) if self.operation == "drain" else result

    def is_due(self, record: Record) -> bool:
        return cluster.is_drained(record, self.store) if self.winds_up else record.verified

    def on_node(self, record: Record) -> Record:
        context = self.drain_context
        if self.operation == "prepare":
            return cluster.prepare(record, int(self._task.args["round"]), context)
        if self.operation == "drain":
            return cluster.drain(record, self._task.args["phase"], context)
        return resume(record, context, cluster_done=True)
