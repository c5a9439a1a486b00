"""ansible.builtin.copy, which fails its task if the node is lost."""

from ansible.plugins.action import copy

from provisioner.ansible_ext.internals import Rescuable


class ActionModule(Rescuable, copy.ActionModule):  # type: ignore[misc]
    pass
