"""Send the node the packages that it lacks. Fails if it cannot take them."""

from provisioner.ansible_ext.action import GateAction
from provisioner.outcome import State
from provisioner.stages.delivery import deliver
from provisioner.stages.state import Record


class ActionModule(GateAction):
    def on_node(self, record: Record) -> Record:
        step = record.consent.steps.packages
        assert step is not None
        deliver(record, self.call, step.artifacts, refused=State.BLOCKED, configure=True)
        return record
