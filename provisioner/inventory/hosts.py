"""The hosts that a list names, gathered from its rows."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from provisioner import limits, ranges
from provisioner.text import NOT_UTF8, SAVE_AS_TEXT, refusal
from provisioner.wording import grouped

NAME = re.compile(r"\w[\w.-]{0,252}", re.ASCII)
USER = re.compile(r"\w[\w.@\\$-]*", re.ASCII)


def is_address(text: str) -> bool:
    if not re.match(r"[0-9a-fA-F]{0,4}[.:]", text):
        return False
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return "%" not in text or bool(NAME.fullmatch(text.partition("%")[2]))


@dataclass(frozen=True)
class Row:
    """What one line says. All but `names` may be empty."""

    line: int | None
    names: str
    address: str = ""
    user: str = ""
    port: str = ""
    groups: str = ""


@dataclass
class Host:
    name: str
    variables: dict[str, str | int] = field(default_factory=dict)
    groups: dict[str, None] = field(default_factory=dict)
    """Its keys, in their order."""


@dataclass
class HostList:
    hosts: dict[str, Host] = field(default_factory=dict)
    """By their names in lower case."""
    notes: list[str] = field(default_factory=list)
    """What was left out, for the operator to check."""
    _budget: ranges.Budget = field(default_factory=ranges.Budget, compare=False)
    _added: set[tuple[str, ...]] = field(default_factory=set, compare=False)

    def add(self, rows: Iterable[Row], place: str) -> None:
        for row in rows:
            try:
                self._add(row)
            except ranges.BadRange as failure:
                raise refusal(place, row.line, str(failure), failure.fix) from None
            except _Unusable as failure:
                raise refusal(place, row.line, *failure.args) from None

    def _add(self, row: Row) -> None:
        words, groups = ranges.split_names(row.names), _groups(row.groups)
        for word in words:
            said = word, row.address, row.user, row.port, row.groups
            if said in self._added and not (row.address and len(words) > 1):
                continue
            self._added.add(said)
            names, variables = _entries(word, row)
            if row.address and len(words) * len(names) > 1:
                raise _Unusable("Several hosts have one address.", "Give each a row of its own.")
            self._budget.spend(len(names))
            self._budget.spend(len(names) + (len(words) > 1), len(groups))
            for name in names:
                self._add_host(name, variables, groups)

    def _add_host(self, name: str, variables: dict[str, str | int], groups: list[str]) -> None:
        host = self.hosts.get(name.lower()) or self.hosts.setdefault(name.lower(), Host(name))
        if len(self.hosts) > limits.HOSTS:
            cause = f"There are more than the limit of {limits.HOSTS:,} hosts."
            raise _Unusable(cause, "Check the ranges, or split the list.")
        for key, value in variables.items():
            if host.variables.setdefault(key, value) != value:
                cause = f"{name} is listed before with {host.variables[key]}, not {value}."
                raise _Unusable(cause, "Remove the one that is wrong.")
        host.groups |= dict.fromkeys(groups)

    def twins(self) -> list[list[str]]:
        """The names that share an address and a port."""
        places = []
        for key, host in self.hosts.items():
            address = host.variables.get("ansible_host", key)
            places.append((host.name, (address, host.variables.get("ansible_port", 22))))
        return [names for names in grouped(places).values() if len(names) > 1]

    def groups(self) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for host in self.hosts.values():
            for group in host.groups:
                # Ansible has one space of names for both.
                name = f"{group}_group" if group in self.hosts else group
                members.setdefault(name, []).append(host.name)
        return members


class _Unusable(Exception):
    """Its arguments are the cause and the fix."""


def _entries(word: str, row: Row) -> tuple[list[str], dict[str, str | int]]:
    """The names, and the variables of each. `word` can be user@name:port."""
    user, _, pattern = word.rpartition("@")
    user, port = user or row.user, row.port.removesuffix(".0")
    if not is_address(pattern) and (ported := re.fullmatch(r"(.*):(\d+)", pattern)):
        pattern, port = ported[1], ported[2]
    names = [pattern.strip("[]")] if is_address(pattern.strip("[]")) else ranges.expand(pattern)
    for name in (names[0], names[-1], row.address or names[0]):
        if not (NAME.fullmatch(name) or is_address(name)) or _is_bad_address(name):
            raise _Unusable(
                f"{name!a:.60} is not a host's name or address.",
                "A name has letters, digits, dots and hyphens. Start a comment with #.",
            )
    if user and not USER.fullmatch(user):
        raise _Unusable("The user is not a login name.", "Correct it, and leave passwords out.")
    if port and not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise _Unusable(f"{port!a:.20} is not a port.", "Give a number from 1 to 65535.")
    given: dict[str, str | int] = {
        "ansible_host": row.address,
        "ansible_user": user,
        "ansible_port": int(port or 0),
    }
    return names, {key: value for key, value in given.items() if value}


def _is_bad_address(name: str) -> bool:
    """ssh takes 10.1 for 10.0.0.1, and 010 for 8."""
    return bool(re.fullmatch(r"[\d.]+", name)) and not is_address(name)


def _groups(cell: str) -> list[str]:
    """As Ansible allows their names. sinfo marks the default partition with a star."""
    if NOT_UTF8.search(cell):
        raise _Unusable("A group's name has a character that is not UTF-8.", SAVE_AS_TEXT)
    words = (re.sub(r"\W+", "_", each.lower()).strip("_") for each in re.split("[,;|]", cell))
    usable = (each for each in words if each not in ("", "all", "ungrouped", "none"))
    return list(dict.fromkeys(("group_" if each[0].isdigit() else "") + each for each in usable))
