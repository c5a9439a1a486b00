"""Ansible's `auto` inventory plugin, for a config file however it was saved."""

from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import auto

from provisioner.inventory.loader import InventoryLoader
from provisioner.inventory.sources import Decoding

DOCUMENTATION = """
name: auto
short_description: Run the inventory plugin that a YAML file names, in any encoding
description: Enable it in place of C(auto).
"""


class InventoryModule(Decoding, auto.InventoryModule):  # type: ignore[misc]
    NAME = "gpu.provision.auto"

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        # Or a large inventory is parsed twice.
        if "plugin" not in InventoryLoader.over(loader).text_of(path)[0]:
            raise AnsibleParserError("It names no inventory plugin.")
        super().parse(inventory, loader, path, cache)
