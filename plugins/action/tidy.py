"""Remove the bundle's files and the kept package lists, however the node's run has ended."""

from provisioner.ansible_ext.action import RemoteAction, Result
from provisioner.stages import delivery, fetch


class ActionModule(RemoteAction):
    def perform(self) -> Result:
        record = self.record()
        self.become, self.python = record.become, record.python
        if record.bundle:
            delivery.tidy(record, self.call)
        elif kept := fetch.lists_of(record, self.variables):
            fetch.tidy(record, self.call, kept)
        return {}
