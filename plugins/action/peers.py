"""Choose the hosts outside --limit that may be a new node's peers. `hosts` in the result."""

from provisioner.settings.resolve import resolve
from provisioner.stages import peers
from provisioner.stages.action import Result, StageAction


class ActionModule(StageAction):
    def perform(self) -> Result:
        hostvars, groups = self.variables["hostvars"], self.variables["groups"]
        hosts = peers.prepare(self.store, lambda name: resolve(hostvars, [name])[name], groups)
        return {"hosts": hosts}
