"""ansible.builtin.systemd_service, which fails its task if the node is lost."""

from typing import Any

from ansible.plugins.action import normal

from provisioner.ansible_ext.internals import Rescuable


class ActionModule(Rescuable, normal.ActionModule):  # type: ignore[misc]
    def _execute_module(self, **arguments: Any) -> Any:
        return super()._execute_module("ansible.builtin.systemd_service", **arguments)
