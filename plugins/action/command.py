"""ansible.builtin.command, which fails its task if the node is lost."""

from ansible.plugins.action import command

from provisioner.ansible_ext.internals import Rescuable


class ActionModule(Rescuable, command.ActionModule):  # type: ignore[misc]
    pass
