"""Lock a software image in cmsh, and wait until no node is being installed."""

from provisioner.ansible_ext.action import RemoteAction, Result
from provisioner.platforms.bright import apply as bright
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    waiting = ""

    def perform(self) -> Result:
        result = super().perform()
        return result | {"failed": self.record().final, "provision_waiting": self.waiting}

    def on_node(self, record: Record) -> Record:
        record, self.waiting = bright.lock(
            record, self.call, self.store, self.stopping, self.checkpoint
        )
        return record
