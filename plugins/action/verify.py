"""Survey the node again, run the test containers, and judge the result."""

from provisioner.ansible_ext.action import RemoteAction
from provisioner.stages import on_node
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    def on_node(self, record: Record) -> Record:
        if record.settings.bright_image:
            from provisioner.platforms.bright.apply import verify

            return verify(record, self.call)
        return on_node.verify(record, self.call)
