"""Bring the node all that its install needs. Fails if it cannot be had."""

from provisioner.stages import downloads, fetch
from provisioner.stages.action import Result, VisitAction
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    def perform(self) -> Result:
        skipped = super().perform().get("skipped")
        record = self.record()
        ending = {"skipped": True} if skipped else {"failed": record.final}
        return self.orders(record) | downloads.waiting(record) | ending

    def is_due(self, record: Record) -> bool:
        return fetch.is_due(record) and (record.received is not None or not self.stopping())

    def visit(self, record: Record) -> Record:
        if self.stopping():
            return downloads.stop(record, self.call)
        kept = fetch.lists_of(record, self.variables)
        return fetch.fetch(self.keep(record.changed(lists=kept)), self.call)
