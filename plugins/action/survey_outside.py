"""Survey a node that --limit leaves out, in a task that is delegated to it."""

from provisioner.ansible_ext.action import RemoteAction, Result
from provisioner.stages import on_node, peers
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    _VALID_ARGS = frozenset({"host", "as_peer"})

    def perform(self) -> Result:
        if not self._task.args.get("as_peer"):
            self.store = peers.outside_store(self.store)
        elif peers.has_enough(self.store):
            return {"skipped": True}
        else:
            self.store = peers.peer_store(self.store)
        self.variables = self.variables["hostvars"][self._task.args["host"]]
        super().perform()
        return {}  # its outcome is not that of the node that the task runs for

    def on_node(self, record: Record) -> Record:
        return on_node.survey(record, self.call)
