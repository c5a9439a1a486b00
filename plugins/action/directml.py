"""Make the user's DirectML environment, as that user. Fails if it cannot be made."""

from provisioner.ansible_ext.action import GateAction
from provisioner.platforms.directml.apply import make
from provisioner.platforms.directml.plan import DirectMlStep
from provisioner.stages.state import Record


class ActionModule(GateAction):
    def on_node(self, record: Record) -> Record:
        steps = record.consent.steps.platforms
        assert steps is not None
        make(record, DirectMlStep.model_validate(steps["directml"]), self.call)
        return record
