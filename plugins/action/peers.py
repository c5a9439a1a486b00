"""Choose the hosts outside --limit that may be a new node's peers. `hosts` in the result."""

from provisioner.ansible_ext.action import Result, StageAction
from provisioner.settings.resolve import resolve
from provisioner.stages import peers


class ActionModule(StageAction):
    def perform(self) -> Result:
        hostvars, groups = self.variables["hostvars"], self.variables["groups"]
        hosts = peers.prepare(self.store, lambda name: resolve(hostvars, [name])[name], groups)
        return {"hosts": hosts}
