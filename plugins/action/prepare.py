"""Resolve and validate every node's settings, before any connection."""

from provisioner.errors import InputError
from provisioner.settings.resolve import resolve
from provisioner.stages import fleet
from provisioner.stages.action import Result, StageAction


class ActionModule(StageAction):
    def perform(self) -> Result:
        variables = self.variables
        try:
            settings = resolve(variables["hostvars"], variables["ansible_play_hosts_all"])
        except InputError as failure:
            return {"failed": True, "msg": str(failure)}
        mode = variables.get("__provision_mode", "apply")
        if mode == "apply" and self._task.check_mode:
            mode = "plan"
        fleet.prepare(self.store, settings, mode, variables.get("__provision_shown"))
        return {"mode": mode}
