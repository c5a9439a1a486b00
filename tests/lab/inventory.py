"""Write a lab as an Ansible inventory."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from .shell import LabError, give_to_caller, write

HEADER = "# Written by the lab, which replaces or removes this file at will.\n"
Variables = Mapping[str, object]


def _is_ours(folder: Path) -> bool:
    hosts = folder / "hosts.yml"
    return hosts.is_file() and hosts.read_text().startswith(HEADER)


def check_free(folder: Path) -> None:
    if (folder / "hosts.yml").exists() and not _is_ours(folder):
        raise LabError(f"{folder} holds an inventory that the lab did not write")


def _lines(variables: Variables, indent: str = "") -> str:
    return "".join(f"{indent}{name}: {json.dumps(value)}\n" for name, value in variables.items())


def save(folder: Path, hosts: Mapping[str, Variables], variables: Variables) -> None:
    check_free(folder)
    settings = folder / "group_vars/all.yml"
    new_folders = [parent for parent in settings.parents if not parent.exists()]
    listed = "".join(f"    {name}:\n{_lines(own, ' ' * 6)}" for name, own in hosts.items())
    write(folder / "hosts.yml", f"{HEADER}all:\n  hosts:{'' if hosts else ' {}'}\n{listed}")
    write(settings, HEADER + _lines(variables))
    give_to_caller(*new_folders, folder / "hosts.yml", settings)


def remove(folder: Path) -> None:
    if _is_ours(folder):
        shutil.rmtree(folder)
        if not any(folder.parent.iterdir()):
            folder.parent.rmdir()
