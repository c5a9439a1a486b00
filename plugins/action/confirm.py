"""Survey a node again after the cluster's part, or put it through its platforms' checks."""

from provisioner.ansible_ext.action import RemoteAction
from provisioner.stages import cluster, on_node, verdict
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    _VALID_ARGS = frozenset({"only_survey"})

    def is_due(self, record: Record) -> bool:
        return record.verified

    def on_node(self, record: Record) -> Record:
        if self._task.args.get("only_survey"):
            return on_node.survey_again(record, self.call)
        record = cluster.confirm(record, self.call)
        return verdict.remember(record, record.known_facts, self.call)
