"""Make the user's DirectML environment, as that user. Fails if it cannot be made."""

from provisioner.ansible_ext.action import GateAction
from provisioner.planning.model import platform_value
from provisioner.platforms.directml.apply import make
from provisioner.platforms.directml.plan import DirectMlStep
from provisioner.stages.state import Record


class ActionModule(GateAction):
    def on_node(self, record: Record) -> Record:
        step = platform_value(record.consent.steps.platforms or {}, DirectMlStep)
        assert step is not None
        make(record, step, self.call)
        return record
