"""Wait for the package lock, fetch the runfile and get a Python. Fails if the node is refused."""

from provisioner.stages.action import Result, VisitAction
from provisioner.stages.preflight import preflight
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    def visit(self, record: Record) -> Record:
        return preflight(record, self.call)

    def perform(self) -> Result:
        result = super().perform()
        refused = self.record().final
        return result | {"failed": refused, "changed": not refused}
