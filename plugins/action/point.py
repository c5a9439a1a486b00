"""Before and during a change: see to the node's restore point. Fails if it cannot."""

from provisioner.stages import downloads, points
from provisioner.stages.action import GateAction, Result
from provisioner.stages.store import Record


class ActionModule(GateAction):
    _VALID_ARGS = frozenset({"turn"})

    def perform(self) -> Result:
        return super().perform() | downloads.waiting(self.record())

    def visit(self, record: Record) -> Record:
        if self._task.args["turn"] == "keep":
            download = downloads.stop if self.stopping() else points.keep_earlier
            return download(record, self.call)
        turns = {"mark": points.mark, "restore": points.restore}
        return turns[self._task.args["turn"]](record, self.call)
