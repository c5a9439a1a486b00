"""Give the roles what they may do on this node."""

from provisioner.ansible_ext.action import Result, StageAction


class ActionModule(StageAction):
    def perform(self) -> Result:
        return self.task_variables(self.record())
