"""A node's operations around its steps in the cluster's part: `prepare`, `drain` and `resume`."""

from ansible.utils.display import Display

from provisioner.stages import cluster_rollout
from provisioner.stages.action import Result, VisitAction
from provisioner.stages.drain.base import Reach
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    _VALID_ARGS = frozenset({"operation", "phase", "round"})

    def perform(self) -> Result:
        self.operation = self._task.args["operation"]
        self.winds_up = self.operation == "resume"
        result = super().perform()
        record = self.record()
        if (
            self.operation != "drain"
            or record.final
            or not (record.drain and record.drain.waits_for)
        ):
            return result
        waiting = f"Waiting for {record.drain.waits_for}"
        Display().display(f"{record.name}: {waiting!r}")  # for a run without the command
        return result | {"provision_waiting": waiting}

    def is_due(self, record: Record) -> bool:
        return cluster_rollout.is_drained(record, self.store) if self.winds_up else record.verified

    def visit(self, record: Record) -> Record:
        reach = Reach(self.call, self.store, self.variables["hostvars"].__getitem__, self.stopping)
        if self.operation == "prepare":
            return cluster_rollout.prepare(record, int(self._task.args["round"]), reach)
        if self.operation == "drain":
            return cluster_rollout.drain(record, self._task.args["phase"], reach)
        return cluster_rollout.resume(record, reach)
