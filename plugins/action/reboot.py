"""ansible.builtin.reboot, which fails its task if the node is lost."""

from ansible.plugins.action import reboot

from provisioner.ansible_ext.internals import Rescuable


class ActionModule(Rescuable, reboot.ActionModule):  # type: ignore[misc]
    pass
