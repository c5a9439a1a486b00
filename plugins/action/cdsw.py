"""Run the `cdsw` commands `verbs` and note that they are done.

A worker first waits for its sessions. What the commands print comes without the token.
"""

from provisioner.ansible_ext.action import DrainAction, Result
from provisioner.platforms.cdsw import apply as cdsw
from provisioner.stages.state import Record


class ActionModule(DrainAction):
    _VALID_ARGS = frozenset({"verbs"})
    waits_for = ""

    def perform(self) -> Result:
        result, refused = super().perform(), self.record().final
        changed = not (refused or self.waits_for)
        return result | {"failed": refused, "changed": changed, "provision_waiting": self.waits_for}

    def on_node(self, record: Record) -> Record:
        record, self.waits_for = cdsw.await_rejoin(record, self.drain_context)
        if not (record.final or self.waits_for):
            cdsw.restart(self.checkpoint(record), self.call, [*map(str, self._task.args["verbs"])])
        return record
