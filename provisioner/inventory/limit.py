"""--limit, with its files and its ranges read as every list of hosts is."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Collection
from pathlib import Path

from ansible.inventory.manager import split_host_pattern

from provisioner import limits, ranges
from provisioner.text import decode, lines_of, read_bytes, refusal

# Ansible compares every host with each pattern that is not one host's name, and warns of each that
# matches none.
MOST_SINGLE = 20


def patterns_of(limit: str, hosts: Collection[str], groups: Collection[str]) -> list[str] | None:
    """Ansible's patterns for it, or None where Ansible reads it rightly by itself."""
    # Ansible would split at a comma inside a range.
    guarded = ranges.BRACKETS.sub(lambda found: found[0].replace(",", "\0"), limit)
    given = [word.replace("\0", ",") for word in split_host_pattern(guarded)]
    patterns, budget = [], ranges.Budget()
    for word in given:
        if word.startswith("@"):
            patterns += _from_file(Path(os.path.expanduser(word[1:])), hosts, groups, budget)
        else:
            patterns += _from_range(word, hosts, groups, budget, "--limit", None)
    return None if patterns == given else _fewer(patterns, hosts, groups)


def _fewer(patterns: list[str], hosts: Collection[str], groups: Collection[str]) -> list[str]:
    """Shorten a long list of patterns to one that selects the same hosts."""
    unique = dict.fromkeys(patterns)
    names = {each: each.removeprefix("!") for each in unique if re.fullmatch(r"!?[\w.-]+", each)}
    # So that no limit ends up with exclusions alone, which would start from the whole fleet.
    absent = sorted(
        (each for each, name in names.items() if name not in hosts and name not in groups),
        key=lambda each: each.startswith("!"),
    )
    for each in absent[MOST_SINGLE:]:
        del unique[each]
    excluded = [n for each, n in names.items() if each != n and n in hosts and n not in groups]
    if len(excluded) > MOST_SINGLE:
        for name in excluded:
            del unique[f"!{name}"]
        unique[f"!~(?:{'|'.join(map(re.escape, excluded))})$"] = None
    return list(unique)


def _from_range(
    word: str,
    hosts: Collection[str],
    groups: Collection[str],
    budget: ranges.Budget,
    place: str,
    line: int | None,
) -> list[str]:
    """To Ansible, training[0:3] is the first four of a group."""
    sign = word[0] if word[0] in "!&" else ""
    pattern = word.removeprefix(sign)
    if sign != "&" and not _is_subscript(pattern, groups) and not _is_glob(pattern, hosts):
        names = []
        with contextlib.suppress(ranges.BadRange):
            names = ranges.expand(pattern)
        try:
            budget.spend(len(names))
        except ranges.BadRange as failure:
            raise refusal(place, line, str(failure), failure.fix) from None
        if any(name in hosts for name in names):
            return [sign + name for name in names]
    return [word]


def _is_subscript(pattern: str, groups: Collection[str]) -> bool:
    match = re.fullmatch(r"(.+)\[(-?\d+|\d+:\d*)\]", pattern)
    return match is not None and match[1] in groups


def _is_glob(pattern: str, hosts: Collection[str]) -> bool:
    """To Ansible, gpu[12].example is gpu1.example and gpu2.example."""
    may_be = len(pattern) <= limits.NAME and re.search(r"\[\d\d+\].", pattern)
    return bool(may_be and fnmatch.filter(hosts, pattern))


def _from_file(
    path: Path, hosts: Collection[str], groups: Collection[str], budget: ranges.Budget
) -> list[str]:
    # Imported here, to keep them out of every run's start-up time.
    from provisioner.inventory.host_lists import NAME, HostList, read_hosts, without_remark

    known = {*hosts, *groups}
    lines = lines_of(decode(read_bytes(path), str(path)), str(path))
    patterns, seen = [], set()
    for index, word in enumerate(map(without_remark, lines)):
        if word in seen:
            lines[index] = ""
            continue
        is_pattern = re.fullmatch(r"[!&~].+|[^\s#,;*?]*+[*?][^\s,;]*", word)
        if (
            is_pattern
            or _is_subscript(word, groups)
            or _is_glob(word, hosts)
            # A list of hosts would refuse these names.
            or (word in known and (not NAME.fullmatch(word) or re.fullmatch(r"[\d.]+", word)))
        ):
            patterns += _from_range(word, hosts, groups, budget, str(path), index + 1)
            seen.add(word)
            lines[index] = ""
        elif word in known:  # as it is spelled: two hosts can differ in case alone
            patterns.append(word)
    found = HostList()
    read_hosts("\n".join(lines), str(path), found, known)
    spelled = {name.lower(): name for name in known}
    named = (host.name for host in found.hosts.values())
    patterns += (name if name in known else spelled.get(name.lower(), name) for name in named)
    if not patterns:  # which Ansible takes for the whole fleet
        raise refusal(str(path), None, "It names no host.", "List the hosts to work on.")
    return list(dict.fromkeys(patterns))
