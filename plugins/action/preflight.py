"""Wait for the package lock, fetch the runfile and get a Python. Fails if the node is refused."""

from provisioner.ansible_ext.action import GateAction
from provisioner.stages.fetch import preflight
from provisioner.stages.state import Record


class ActionModule(GateAction):
    def on_node(self, record: Record) -> Record:
        return preflight(record, self.call)
