"""Survey the node again, run the test containers, and judge the result."""

from provisioner.ansible_ext.action import RemoteAction
from provisioner.platforms.bright import apply as bright
from provisioner.stages import on_node
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    def on_node(self, record: Record) -> Record:
        verify = bright.verify if record.settings.bright_image else on_node.verify
        return verify(record, self.call)
