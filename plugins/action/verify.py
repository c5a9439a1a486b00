"""Survey the node again, run the test containers, and judge the result."""

from provisioner.stages import visits
from provisioner.stages.action import VisitAction
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    def visit(self, record: Record) -> Record:
        return visits.verify(record, self.call)
