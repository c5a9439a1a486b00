"""Survey a node that --limit leaves out, in a task that is delegated to it."""

from provisioner.stages import deployment, peers, visits
from provisioner.stages.action import Result, VisitAction
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    _VALID_ARGS = frozenset({"host", "as_peer"})

    def perform(self) -> Result:
        if not self._task.args.get("as_peer"):
            self.store = deployment.outside_store(self.store)
        elif peers.has_enough(self.store):
            return {"skipped": True}
        else:
            self.store = peers.peer_store(self.store)
        self.variables = self.variables["hostvars"][self._task.args["host"]]
        super().perform()
        return {}  # its outcome is not that of the node that the task runs for

    def visit(self, record: Record) -> Record:
        return visits.survey(record, self.call)
