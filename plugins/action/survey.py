"""Survey the node."""

from provisioner.stages import visits
from provisioner.stages.action import VisitAction
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    def visit(self, record: Record) -> Record:
        return visits.survey(record, self.call)
