"""Lock a software image in cmsh, and wait until no node is being installed."""

from provisioner.ansible_ext.action import DrainAction, Result
from provisioner.platforms.bright import apply as bright
from provisioner.stages.state import Record


class ActionModule(DrainAction):
    waits_for = ""

    def perform(self) -> Result:
        result = super().perform()
        return result | {"failed": self.record().final, "provision_waiting": self.waits_for}

    def on_node(self, record: Record) -> Record:
        record, self.waits_for = bright.lock(record, self.drain_context, self.checkpoint)
        return record
