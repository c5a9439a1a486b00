"""Survey a node again after the cluster's part, or put it through its platforms' checks."""

from provisioner.stages import cluster, verification
from provisioner.stages.action import VisitAction
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    _VALID_ARGS = frozenset({"only_survey"})

    def is_due(self, record: Record) -> bool:
        return record.verified

    def visit(self, record: Record) -> Record:
        if self._task.args.get("only_survey"):
            return cluster.survey_again(record, self.call)
        record = cluster.confirm(record, self.call)
        return verification.remember(record, record.node().facts, self.call)
