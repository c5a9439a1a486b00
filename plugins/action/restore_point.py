"""`snapshot` packages for a restore point, `open` it, or `restore` its files, or else fail."""

from provisioner.ansible_ext.action import GateAction, Result
from provisioner.stages import downloads, restore_points
from provisioner.stages.state import Record


class ActionModule(GateAction):
    _VALID_ARGS = frozenset({"operation"})

    def perform(self) -> Result:
        return super().perform() | downloads.waiting(self.record())

    def on_node(self, record: Record) -> Record:
        if self._task.args["operation"] == "snapshot":
            download = downloads.stop if self.stopping() else restore_points.snapshot_packages
            return download(record, self.call)
        operations = {"open": restore_points.mark, "restore": restore_points.restore}
        return operations[self._task.args["operation"]](record, self.call)
