"""Bring the node all that its install needs. Fails if it cannot be had."""

from provisioner.ansible_ext.action import RemoteAction, Result
from provisioner.stages import fetch
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    def perform(self) -> Result:
        skipped = super().perform().get("skipped")
        record = self.record()
        ending = {"skipped": True} if skipped else {"failed": record.final}
        return self.task_variables(record) | fetch.waiting(record) | ending

    def is_due(self, record: Record) -> bool:
        return fetch.is_due(record) and (record.received is not None or not self.stopping())

    def on_node(self, record: Record) -> Record:
        if self.stopping():
            return fetch.stop(record, self.call)
        kept = fetch.lists_of(record, self.variables)
        return fetch.fetch(self.checkpoint(record.changed(lists=kept)), self.call, self.store)
