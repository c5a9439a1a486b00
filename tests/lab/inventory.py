"""Write a lab as an Ansible inventory."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from .shell import LabError, give_to_caller, write

HEADER = "# Written by the lab, which replaces or removes this file at will.\n"


def _is_ours(folder: Path) -> bool:
    hosts = folder / "hosts.yml"
    return hosts.is_file() and hosts.read_text().startswith(HEADER)


def check_free(folder: Path) -> None:
    if (folder / "hosts.yml").exists() and not _is_ours(folder):
        raise LabError(f"{folder} holds an inventory that the lab did not write")


def save(folder: Path, addresses: Mapping[str, str], variables: Mapping[str, object]) -> None:
    check_free(folder)
    settings = folder / "group_vars/all.yml"
    new_folders = [parent for parent in settings.parents if not parent.exists()]
    hosts = "".join(f"\n    {name}:\n      ansible_host: {at}" for name, at in addresses.items())
    write(folder / "hosts.yml", f"{HEADER}all:\n  hosts:{hosts or ' {}'}\n")
    lines = "".join(f"{name}: {json.dumps(value)}\n" for name, value in variables.items())
    write(settings, HEADER + lines)
    give_to_caller(*new_folders, folder / "hosts.yml", settings)


def remove(folder: Path) -> None:
    if _is_ours(folder):
        shutil.rmtree(folder)
        if not any(folder.parent.iterdir()):
            folder.parent.rmdir()
