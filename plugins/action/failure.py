"""In a rescue: make the step that failed the node's outcome."""

from provisioner.stages import visits
from provisioner.stages.action import VisitAction
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    def visit(self, record: Record) -> Record:
        task = str(self.variables["ansible_failed_task"]["name"])
        return visits.explain(record, task, self.variables["ansible_failed_result"], self.call)
