"""Lock a software image in cmsh, and wait until no node is being installed."""

from provisioner.stages.action import Result, VisitAction
from provisioner.stages.platforms import bright_lock
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    waiting = ""

    def perform(self) -> Result:
        result = super().perform()
        return result | {"failed": self.record().final, "provision_waiting": self.waiting}

    def visit(self, record: Record) -> Record:
        record, self.waiting = bright_lock.lock(
            record, self.call, self.store, self.stopping, self.keep
        )
        return record
