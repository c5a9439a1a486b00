"""Run the `cdsw` commands `verbs` and note that they are done.

A worker first waits for its sessions. What the commands print comes without the token.
"""

from provisioner.ansible_ext.action import RemoteAction, Result
from provisioner.platforms.cdsw import apply as cdsw
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    _VALID_ARGS = frozenset({"verbs"})
    waiting = ""

    def perform(self) -> Result:
        result, refused = super().perform(), self.record().final
        changed = not (refused or self.waiting)
        return result | {"failed": refused, "changed": changed, "provision_waiting": self.waiting}

    def on_node(self, record: Record) -> Record:
        record, self.waiting = cdsw.await_rejoin(record, self.call, self.store, self.stopping)
        if not (record.final or self.waiting):
            cdsw.restart(self.checkpoint(record), self.call, [*map(str, self._task.args["verbs"])])
        return record
