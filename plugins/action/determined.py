"""Carry out one part of Determined's steps: master, agents or wait."""

from provisioner.ansible_ext.action import GateAction, Result
from provisioner.platforms.determined.start import carry_out
from provisioner.stages.state import Record


class ActionModule(GateAction):
    _VALID_ARGS = frozenset({"part"})
    acted = False

    def on_node(self, record: Record) -> Record:
        self.acted = carry_out(record, self._task.args["part"], self.call, self.store)
        return record

    def perform(self) -> Result:
        return super().perform() | {"changed": self.acted}
