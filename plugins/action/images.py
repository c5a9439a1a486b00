"""Load the images that the node's engine lacks from the bundles."""

from provisioner.ansible_ext.action import RemoteAction, Result
from provisioner.stages.delivery import due, load_images
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    loaded = False

    def is_due(self, record: Record) -> bool:
        return bool(due(record))

    def on_node(self, record: Record) -> Record:
        self.loaded = load_images(record, self.call)
        return record

    def perform(self) -> Result:
        return super().perform() | {"changed": self.loaded}
