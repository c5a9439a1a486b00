"""A node's operations around its steps in the cluster's part: `prepare`, `drain` and `resume`."""

from ansible.utils.display import Display

from provisioner.ansible_ext.action import RemoteAction, Result
from provisioner.stages import cluster
from provisioner.stages.drain.base import DrainContext
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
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
        return cluster.is_drained(record, self.store) if self.winds_up else record.verified

    def on_node(self, record: Record) -> Record:
        context = DrainContext(
            self.call, self.store, self.variables["hostvars"].__getitem__, self.stopping
        )
        if self.operation == "prepare":
            return cluster.prepare(record, int(self._task.args["round"]), context)
        if self.operation == "drain":
            return cluster.drain(record, self._task.args["phase"], context)
        return cluster.resume(record, context)
