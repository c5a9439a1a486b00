"""Ansible's `host_group_vars` plugin, for files as people write them."""

from typing import Any

from ansible.plugins.vars import BaseVarsPlugin, host_group_vars

from provisioner.inventory.loader import SettingsLoader

DOCUMENTATION = """
name: host_group_vars
short_description: group_vars and host_vars in any encoding, with tabs, or as name=value lines
description: Enable it in place of C(host_group_vars).
options:
  stage:
    description: When the files are read, as for Ansible's own plugin.
    type: str
    choices: [all, task, inventory]
    ini: [{section: vars_host_group_vars, key: stage}]
    env: [{name: ANSIBLE_VARS_PLUGIN_STAGE}]
"""


class VarsModule(BaseVarsPlugin):  # type: ignore[misc]
    """Not a subclass: Ansible warns of a collection's plugin that has its REQUIRES_ENABLED."""

    is_stateless = True
    _ansibles = host_group_vars.VarsModule()

    def get_vars(self, loader: Any, path: str, entities: Any, cache: bool = True) -> Any:
        return self._ansibles.get_vars(SettingsLoader.over(loader), path, entities, cache)
