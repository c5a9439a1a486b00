"""Resolve the packages of a draft plan, in a dry run of the node's package manager."""

from provisioner.ansible_ext.action import RemoteAction
from provisioner.stages import fetch, on_node, saved
from provisioner.stages.state import Record


class ActionModule(RemoteAction):
    def is_due(self, record: Record) -> bool:
        return record.plan is not None and record.plan.request is not None

    def on_node(self, record: Record) -> Record:
        record = self.checkpoint(record.changed(lists=fetch.lists_of(record, self.variables)))
        if folder := saved.folder_in(self.variables):
            return saved.resolve_packages(record, self.call, folder)
        return on_node.resolve_packages(record, self.call)
