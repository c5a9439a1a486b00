"""Run the `cdsw` commands `verbs` and note that they are done.

A worker first waits for its sessions. What the commands print comes without the token.
"""

from provisioner.stages.action import Result, VisitAction
from provisioner.stages.platforms import cdsw
from provisioner.stages.store import Record


class ActionModule(VisitAction):
    _VALID_ARGS = frozenset({"verbs"})
    waiting = ""

    def perform(self) -> Result:
        result, refused = super().perform(), self.record().final
        changed = not (refused or self.waiting)
        return result | {"failed": refused, "changed": changed, "provision_waiting": self.waiting}

    def visit(self, record: Record) -> Record:
        record, self.waiting = cdsw.await_rejoin(record, self.call, self.store, self.stopping)
        if not (record.final or self.waiting):
            cdsw.restart(self.keep(record), self.call, [*map(str, self._task.args["verbs"])])
        return record
