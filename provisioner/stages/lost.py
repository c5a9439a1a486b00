"""Make a connection that is lost in a module's task a failure, which a block can rescue.

Ansible skips `rescue` and `always` for an unreachable host, which would stay locked and drained
with no word. And once all the hosts of a batch are unreachable, it ends the whole playbook. So
the roles call every module through an action plugin with this base.
"""

from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from provisioner.outcome import State
from provisioner.stages.diagnosis import connection_failure
from provisioner.stages.outcomes import end
from provisioner.stages.store import Store


class Rescuable(ActionBase):  # type: ignore[misc]
    """Comes before the module's own action among the bases."""

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        try:
            return dict(super().run(tmp, task_vars))
        except AnsibleConnectionFailure as failure:
            finding = connection_failure(str(failure))
        self._connection._shell.tmpdir = None  # or Ansible connects again, to remove it
        store = Store(Path(constants.DEFAULT_LOCAL_TMP) / "provision")
        record = store.load(str((task_vars or {})["inventory_hostname"]))
        if not record.final:
            store.save(end(record, State.UNREACHABLE, finding))
        return {"failed": True, "msg": finding.message}
