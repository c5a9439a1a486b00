"""Ansible's `ini` inventory plugin, for files as people write them."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.inventory import ini

from provisioner import limits
from provisioner.errors import InputError
from provisioner.inventory.passwords import PASSWORD
from provisioner.inventory.sources import Decoding, is_host_file
from provisioner.inventory.yaml_text import without_comment
from provisioner.ranges import BRACKETS
from provisioner.text import lines_of, refusal

DOCUMENTATION = """
name: ini
short_description: An INI inventory in any encoding, with stray spaces or Slurm's ranges
description: Enable it in place of C(ini), and with C(gpu.provision.host_file).
"""

SECTION = re.compile(r"\s*\[\s*([^:\]\s]+)\s*(?::\s*(\w+)\s*)?\]\s*(?:[#;].*)?")
QUOTED_OR_SLACK = re.compile(r"""("[^"]*"|'[^']*')|\s*+(=)\s*+|\s++;.*|(\s++)""")


class InventoryModule(Decoding, ini.InventoryModule):  # type: ignore[misc]
    NAME = "gpu.provision.ini"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and not is_host_file(path)

    def _refusal(self, cause: str, fix: str) -> InputError:
        return refusal(self.path, self._origin.line_num, cause, fix)

    def _parse(self, written: list[str]) -> None:
        lines = list(map(_tidy_section, lines_of("\n".join(written), self.path)))
        super()._parse(list(_without_repeats(lines)))

    def _parse_group_name(self, text: str) -> Any:
        return super()._parse_group_name(re.sub(r"\s;.*", "", text))

    def _parse_variable_definition(self, text: str) -> Any:
        name, equals, value = text.partition("=")
        if equals and re.search(r"[:\s]", name.strip()):
            cause = "The line does not start with a variable's name and =."
            raise self._refusal(cause, "Write name=value.")
        value = _as_text(name.strip(), without_comment(name.strip(), value.strip()))
        return super()._parse_variable_definition(name + equals + value)

    def _parse_host_definition(self, text: str) -> Any:
        name = BRACKETS.sub("", text.split(maxsplit=1)[0].partition("#")[0])
        # Ansible would take a row of CSV, or JSON that its YAML plugin refused, for one host.
        if re.search(r"^\{|[,;=]", name) or not name.isprintable():
            cause = "The line does not start with the name of one host."
            raise self._refusal(cause, "Put one host on a line.")
        text = re.sub(r"^(\S+)\xa0", r"\1 ", text)
        if len(text) <= limits.INI_HOST_LINE:
            with contextlib.suppress(AnsibleError):
                return self._host_line(text)
        closed_up = QUOTED_OR_SLACK.sub(lambda m: m[1] or m[2] or " ", text)
        if len(closed_up) > limits.INI_HOST_LINE:
            limit = f"{limits.INI_HOST_LINE:,}"
            cause = f"A host's line is longer than the limit of {limit} characters."
            raise self._refusal(cause, "Put its variables in host_vars.")
        return self._host_line(closed_up)

    def _host_line(self, text: str) -> Any:
        hosts, port, variables = super()._parse_host_definition(text)
        if any(map(PASSWORD.fullmatch, variables)):
            for word in shlex.split(text, comments=True)[1:]:
                name, _, value = word.partition("=")
                variables[name] = self._parse_value(_as_text(name, value))
        return hosts, port, variables

    def _parse_value(self, text: str) -> Any:
        try:
            return super()._parse_value(text)
        except (MemoryError, RecursionError, TypeError):  # Ansible reads a value as Python
            cause = "A value looks like an expression, or a list or mapping that cannot be built."
            raise self._refusal(cause, "Put it in quotes.") from None

    def _expand_hostpattern(self, hostpattern: str) -> tuple[list[str], int | None]:
        if "[" not in hostpattern and len(hostpattern) <= limits.NAME:
            return super()._expand_hostpattern(hostpattern)  # type: ignore[no-any-return]
        if hostpattern.endswith(":"):
            fix = "Remove the colon, or add a port. If the file is YAML, correct it as that."
            raise self._refusal("A range of hosts ends in a colon.", fix)
        return self.hosts_of(hostpattern, self._origin.line_num)


def _as_text(name: str, value: str) -> str:
    """Ansible reads a value as Python, to which the password 1_000 is 1000."""
    is_bare = value != "None" and not value.startswith(("'", '"'))
    return repr(value) if is_bare and PASSWORD.fullmatch(name) else value


def _without_repeats(lines: list[str]) -> Iterator[str]:
    """A range says nothing new the second time that it stands alone in a section."""
    seen: set[str] = set()
    for line in lines:
        yield "" if line in seen else line
        if SECTION.fullmatch(line):
            seen.clear()
        elif "[" in line and "=" not in line:
            seen.add(line)


def _tidy_section(text: str) -> str:
    section = SECTION.fullmatch(text)
    if section is None:
        return text
    return f"[{section[1]}:{section[2].lower()}]" if section[2] else f"[{section[1]}]"
