"""Put the collection's inventory and vars plugins in the place of Ansible's own."""

import os
from pathlib import Path

from ansible import constants

import provisioner

COLLECTION = "gpu.provision."
REPLACED = ("auto", "yaml", "ini")
VARS = "host_group_vars"


def collections_root() -> Path:
    """The folder that holds ansible_collections/gpu/provision, in a checkout or a wheel."""
    return Path(provisioner.__file__).resolve().parent.parent


def enable_plugins() -> None:
    """Here and in the playbook. The operator's choice and order of plugins stand."""
    inventory = [
        COLLECTION + short_name(name) if short_name(name) in REPLACED else name
        for name in constants.INVENTORY_ENABLED
    ]
    if COLLECTION + "ini" in inventory:
        inventory.append(COLLECTION + "host_file")
    variables = list(constants.VARIABLE_PLUGINS_ENABLED)
    if VARS in map(short_name, variables) and not _loose_plugin_overrides():
        # First, as Ansible's own runs before those of collections wherever it is listed.
        variables = [COLLECTION + VARS, *(name for name in variables if short_name(name) != VARS)]
    constants.INVENTORY_ENABLED = list(dict.fromkeys(inventory))
    constants.VARIABLE_PLUGINS_ENABLED = variables
    os.environ["ANSIBLE_INVENTORY_ENABLED"] = ",".join(constants.INVENTORY_ENABLED)
    os.environ["ANSIBLE_VARS_ENABLED"] = ",".join(variables)


def short_name(name: str) -> str:
    return name.removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


def _loose_plugin_overrides() -> bool:
    """Whether a vars plugin outside a collection overrides host_group_vars.

    Such plugins run in order of name and before ours, which would undo their override.
    """
    folders = map(Path, constants.DEFAULT_VARS_PLUGIN_PATH)
    return any(path.stem >= VARS for folder in folders for path in folder.glob("*.py"))
