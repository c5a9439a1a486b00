"""Restart the containers that a drain has left with the old driver's libraries."""

from provisioner.ansible_ext.action import GateAction
from provisioner.stages.reload import restart_stale
from provisioner.stages.state import Record


class ActionModule(GateAction):
    def on_node(self, record: Record) -> Record:
        return restart_stale(record, self.call)
