"""ansible.builtin.copy, which fails its task if the node is lost."""

from ansible.plugins.action import copy

from provisioner.stages.lost import Rescuable


class ActionModule(Rescuable, copy.ActionModule):  # type: ignore[misc]
    pass
