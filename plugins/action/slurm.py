"""Carry out one `operation` on a host of a Slurm cluster: trial, control or join."""

from provisioner.ansible_ext.action import GateAction
from provisioner.platforms.slurm import apply as slurm
from provisioner.stages.state import Record


class ActionModule(GateAction):
    _VALID_ARGS = frozenset({"operation"})

    def on_node(self, record: Record) -> Record:
        return slurm.change(record, self._task.args["operation"], self.store, self.call)
