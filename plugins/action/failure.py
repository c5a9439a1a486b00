"""In a rescue: make the step that failed the node's outcome."""

from provisioner.ansible_ext.action import RemoteAction
from provisioner.stages import diagnosis
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    def on_node(self, record: Record) -> Record:
        task = str(self.variables["ansible_failed_task"]["name"])
        return diagnosis.diagnose(record, task, self.variables["ansible_failed_result"], self.call)
