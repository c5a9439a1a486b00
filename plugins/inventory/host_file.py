"""A list or a table of hosts as an inventory."""

import os
from typing import Any

from ansible.plugins.inventory import BaseFileInventoryPlugin

from provisioner.inventory.loader import InventoryLoader
from provisioner.inventory.sources import Decoding, is_host_file

DOCUMENTATION = """
name: host_file
short_description: The hosts of a .txt, .csv or .tsv file
description: Reads what C(provision init) reads. Enable it last.
"""


class InventoryModule(Decoding, BaseFileInventoryPlugin):  # type: ignore[misc]
    NAME = "gpu.provision.host_file"

    def verify_file(self, path: str) -> bool:
        return os.access(path, os.R_OK) and is_host_file(path)

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        # Not at the top: Ansible loads this plugin for every inventory.
        from provisioner.inventory.host_lists import HostList, read_hosts

        super().parse(inventory, loader, path, cache)
        found = HostList()
        read_hosts(InventoryLoader.over(loader).text_of(path)[0], path, found)
        for note in found.notes:
            self.display.warning(note)
        for host in found.hosts.values():
            self._populate_host_vars([host.name], host.variables, "ungrouped")
        for group, names in found.groups().items():
            self._populate_host_vars(names, {}, inventory.add_group(group))
