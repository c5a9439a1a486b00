"""`save` or `restore` the GPUs' power limits and compute modes.

`recover` restores them on a node whose change has ended early.
"""

import contextlib

from provisioner.ansible_ext.action import RemoteAction, Result
from provisioner.errors import ParseError
from provisioner.outcome import State
from provisioner.stages import reload
from provisioner.stages.remote_call import RemoteError
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    _VALID_ARGS = frozenset({"operation"})

    def perform(self) -> Result:
        self.winds_up = self._task.args["operation"] == "recover"
        return super().perform() | {"failed": self.record().final and not self.winds_up}

    def is_due(self, record: Record) -> bool:
        nothing_to_recover = record.state in (State.OK, State.CHANGED, State.UNREACHABLE)
        return not (self.winds_up and nothing_to_recover)

    def on_node(self, record: Record) -> Record:
        if self._task.args["operation"] == "save":
            return reload.save_gpu_settings(record, self.call)
        if not self.winds_up:
            return reload.restore_gpu_settings(record, self.call)
        with contextlib.suppress(RemoteError, ParseError):  # only the first failure is reported
            return reload.restore_gpu_settings(record, self.call)
        return record
