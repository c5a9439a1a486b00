"""Ansible's `yaml` inventory plugin, for files as people write them."""

import os
from typing import Any

from ansible.plugins.inventory import yaml
from ansible.plugins.loader import inventory_loader

from provisioner.ansible_private import Origin
from provisioner.inventory.sources import Decoding
from provisioner.inventory.yaml_text import TABBED
from provisioner.ranges import split_names
from provisioner.text import refusal

DOCUMENTATION = """
name: yaml
short_description: A YAML or JSON inventory in any encoding, with tabs or Slurm's ranges
description: Enable it in place of C(yaml).
"""

SECTIONS = ("hosts", "vars", "children")
# What a section may hold, and how to write it.
SHAPES = {
    "vars": (dict | None, "`name: value`"),
    "children": (dict | str | None, "each group with a colon"),
}


class InventoryModule(Decoding, yaml.InventoryModule):  # type: ignore[misc]
    NAME = "gpu.provision.yaml"

    def verify_file(self, path: str) -> bool:
        known = inventory_loader.get("ansible.builtin.yaml").get_option("yaml_extensions")
        extension = os.path.splitext(path)[1]
        fits = not extension or extension in known or extension.lower() in known
        return fits and os.access(path, os.R_OK)

    def _parse_group(self, group: Any, group_data: Any) -> Any:
        if isinstance(group_data, dict):
            group_data = {_section(key, group_data): value for key, value in group_data.items()}
            for section, (shape, how) in SHAPES.items():
                value = group_data.get(section)
                if not isinstance(value, shape):
                    cause = f"`{section}` does not hold names with their values."
                    line = _line(value) or _line(group)
                    raise refusal(self.path, line, cause, f"Write {how} under it.")
            hosts = group_data.get("hosts")
            if isinstance(hosts, str):
                group_data["hosts"] = dict.fromkeys(split_names(hosts))
            elif isinstance(hosts, list):
                entries = (each if isinstance(each, dict) else {each: None} for each in hosts)
                group_data["hosts"] = {k: v for entry in entries for k, v in entry.items()}
            self._check_hosts(group, group_data.get("hosts"))
        return super()._parse_group(group, group_data)

    def _check_hosts(self, group: object, hosts: object) -> None:
        if not isinstance(hosts, dict | None):
            cause = "`hosts` does not hold hosts."
            raise refusal(self.path, _line(group), cause, "Write each host with a colon under it.")
        for name, variables in (hosts or {}).items():
            if variables and not isinstance(variables, dict):
                line = _line(name)
                cause = "It stands among the hosts, but has a value and not variables under it."
                if _line(variables) != line:
                    cause = "What is under a host is not names with their values."
                    line = _line(variables) or line
                elif self._has_tab(line):
                    cause = f"A tab indents the line. {cause}"
                fix = "Write `name: value`, indented with more spaces than its host is."
                raise refusal(self.path, line, cause, fix)

    def _has_tab(self, line: int | None) -> bool:
        lines = self.loader.text_of(self.path)[0].split("\n")
        return bool(line and TABBED.match("".join(lines[line - 1 : line])))

    def _parse_host(self, host_pattern: Any) -> tuple[list[str], int | None]:
        line = _line(host_pattern)
        if not isinstance(host_pattern, str):
            cause = f"A host's name was read as {host_pattern!r:.40}, which is not text."
            raise refusal(self.path, line, cause, "Put the name in quotes.")
        if "=" in host_pattern:
            fix = "Write a host's variables under it, as `name: value`."
            raise refusal(self.path, line, "A host's name has = in it.", fix)
        return self.hosts_of(host_pattern.strip(), line)


def _line(value: object) -> int | None:
    origin = Origin.get_tag(value)
    return origin.line_num if origin else None


def _section(key: object, group: dict[object, object]) -> object:
    """Ansible would skip `Hosts`, and all that is under it."""
    word = str(key).strip().lower()
    return word if word in SECTIONS and word not in group else key
