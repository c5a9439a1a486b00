"""Runs the modules that meta/runtime.yml routes here, and fails the task if the node is lost."""

from ansible.plugins.action import normal

from provisioner.ansible_ext.internals import Rescuable


class ActionModule(Rescuable, normal.ActionModule):  # type: ignore[misc]
    pass
