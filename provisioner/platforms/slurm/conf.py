"""The syntax of slurm.conf and gres.conf, and the files that they include.

Every host has a copy, which can have a line for every host. So a host's facts hold only the text,
and it is parsed once for all hosts that have the same.
"""

import itertools
import re
import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

from provisioner import ranges
from provisioner.errors import ParseError
from provisioner.ranges import BadRange
from provisioner.value import Value

PARAMETER = re.compile(r'\b(\w+) ?= ?("[^"]*"|\S*)')
MOST_NAMES = 1 << 17
# Slurm's ranges have only numbers, and no step.
HOST_LIST = re.compile(r"(?:[^][]|\[[0-9]++(?:[-,][0-9]++)*+\])*+")
# A name's start, and its first and last number: gpu[08-10] is ("gpu", "08", "10").
Run = tuple[str, str, str]
LISTS = ("NodeName", "NodeHostname", "NodeAddr", "BcastAddr", "File", "Files", "MultipleFiles")
MOST_NAMES_A_FILE = 16 * MOST_NAMES


@dataclass(frozen=True)
class Line:
    file: str
    """slurm.conf, gres.conf, or the name that an Include gives."""
    text: str

    @cached_property
    def parameters(self) -> dict[str, str]:
        return {key.lower(): value.strip('"') for key, value in PARAMETER.findall(self.text)}

    def get(self, key: str) -> str:
        return self.parameters.get(key.lower(), "")


def with_parameter(text: str, key: str, value: str) -> str:
    """The line with this value, and all else as it is."""
    for match in PARAMETER.finditer(text):
        if match[1].lower() == key.lower():
            return text[: match.start(2)] + value + text[match.end(2) :]
    return f"{text} {key}={value}"


def items(text: str) -> list[str]:
    """Split at the commas that no bracket encloses."""
    return re.findall(r"(?:\[[^][]*\]|\([^()]*\)|[^,\s])+", text)


@lru_cache(maxsize=4096)
def expand(hostlist: str) -> tuple[str, ...]:
    """gpu[08-10],x is gpu08, gpu09, gpu10 and x."""
    names: list[str] = []
    for item in items(hostlist):
        try:
            if not HOST_LIST.fullmatch(item) or len(names) + 1 >= MOST_NAMES:
                raise BadRange(item)
            room = MOST_NAMES - 1 - len(names)
            names += ranges.expand(item, most=room) if "[" in item else [item]
        except BadRange:
            raise ParseError(f"{hostlist!r:.60} is no list that Slurm takes") from None
    return tuple(names)


def ports(line: Line) -> str:
    """The line's Port, in the form of a host list."""
    return f"[{line.get('Port').strip('[]')}]" if line.get("Port") else ""


def fold(names: Iterable[str]) -> str:
    """A host list that expands to these names, in this order."""
    return _text(map(_run_of, names))


def _run_of(name: str) -> Run:
    prefix = name.rstrip("0123456789")
    number = name.removeprefix(prefix)
    return (prefix, number, number) if len(number) <= 18 else (name, "", "")


def _joined(runs: Iterable[Run]) -> list[Run]:
    joined: list[Run] = []
    for prefix, first, last in runs:
        before, start, end = joined[-1] if joined else ("", "", "")
        if end and prefix == before and first == str(int(end) + 1).zfill(len(start)):
            joined[-1] = prefix, start, last
        else:
            joined.append((prefix, first, last))
    return joined


def _text(runs: Iterable[Run]) -> str:
    lists = []
    for prefix, alike in itertools.groupby(_joined(runs), lambda run: run[0]):
        spans = [first if first == last else f"{first}-{last}" for _, first, last in alike]
        if all(spans) and (len(spans) > 1 or "-" in spans[0]):
            lists.append(f"{prefix}[{','.join(spans)}]")
        else:
            lists += [prefix + (f"[{span}]" if "-" in span else span) for span in spans]
    return ",".join(lists)


class HostList:
    """A list of names. Folding a part of it costs time by the size of the result, not the list."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        self._indexes: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self._indexes.setdefault(name, []).append(index)
        runs = _joined(map(_run_of, self.names))
        sizes = (int(last) - int(first) + 1 if first else 1 for _, first, last in runs)
        self._ends = list(itertools.accumulate(sizes))

    def indexes(self, names: Iterable[str]) -> list[int]:
        return sorted(index for name in names for index in self._indexes.get(name, ()))

    def part(self, start: int, end: int) -> str:
        return _text(self._runs(start, end))

    def without(self, names: Iterable[str]) -> str:
        gaps = itertools.pairwise([-1, *self.indexes(names), len(self.names)])
        return _text(run for before, after in gaps for run in self._runs(before + 1, after))

    def _runs(self, start: int, end: int) -> Iterator[Run]:
        while start < end:
            stop = min(end, self._ends[bisect_right(self._ends, start)])
            yield *_run_of(self.names[start])[:2], _run_of(self.names[stop - 1])[2]
            start = stop


@lru_cache(maxsize=64)
def host_list(text: str) -> HostList:
    return HostList(expand(text))


def counts(gres: str, name: str = "gpu") -> dict[str, int]:
    """By type, from gpu:a100:2(S:0-1),shard:8. GPUs without a type are under ''."""
    found: Counter[str] = Counter()
    for item in items(gres):
        first, *rest = re.sub(r"\([^()]*\)$", "", item).replace(":no_consume", "").split(":")
        if first.lower() == name:
            number = int(rest.pop()) if rest and re.fullmatch("[0-9]{1,9}", rest[-1]) else 1
            found["".join(rest).replace("(null)", "")] += number
    return dict(+found)


def gres_text(gpus: dict[str, int]) -> str:
    return ",".join(f"gpu:{kind}:{n}" if kind else f"gpu:{n}" for kind, n in gpus.items())


class ConfText(Value):
    parts: tuple[tuple[str, str], ...] = ()
    """A file's name and lines of it, in the order that Slurm reads them."""

    @classmethod
    def of(cls, parts: Iterable[tuple[str, str]]) -> Self:
        files = itertools.groupby(parts, lambda part: part[0])
        joined = ((file, "\n".join([text for _, text in texts])) for file, texts in files)
        return cls(parts=tuple((file, sys.intern(text)) for file, text in joined))

    @property
    def parsed(self) -> "Conf":
        return _parsed(self.parts)


class Conf:
    def __init__(self, parts: tuple[tuple[str, str], ...]) -> None:
        self._parts = parts
        self._firsts: dict[tuple[str, ...], str] = {}

    def _read(self) -> Iterator[Line]:
        return (Line(file, each) for file, text in self._parts for each in text.split("\n"))

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        return tuple(self._read())

    def first(self, *keys: str) -> str:
        """The first value that any of these has."""
        if keys not in self._firsts:
            values = (line.get(key) for line in self._read() for key in keys)
            self._firsts[keys] = next(filter(None, values), "")
        return self._firsts[keys]

    @cached_property
    def fault(self) -> str | None:
        """Why the file is refused. What one node reports can end up in the files of all."""
        names = 0
        for line in self.lines:
            try:
                names += sum(len(expand(each)) for each in (*map(line.get, LISTS), ports(line)))
                if names > MOST_NAMES_A_FILE:
                    raise ParseError(f"the lists hold more than {MOST_NAMES_A_FILE:,} names")
                if not line.text.isprintable() or re.search(r"[\s,:=#\\]", line.get("Type")):
                    raise ParseError(f"{line.text!r:.60} is no line that Slurm takes")
            except ParseError as failure:
                return f"in {line.file}, {failure}"
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        """Under '' are the lines that name no node."""
        numbers: dict[str, list[int]] = {}
        for number, line in enumerate(self.lines):
            for name in expand(line.get("NodeName")) or ("",):
                numbers.setdefault(name, []).append(number)
        return numbers

    def naming(self, name: str) -> list[int]:
        """The indexes of the lines whose NodeName has this node."""
        return self._by_name.get(name, [])

    def applying(self, name: str) -> list[Line]:
        """In gres.conf, a line without NodeName is for every node."""
        return [self.lines[number] for number in sorted({*self.naming(name), *self.naming("")})]

    @cached_property
    def order(self) -> dict[Line, int]:
        return {line: number for number, line in enumerate(dict.fromkeys(self.lines))}

    @cached_property
    def detectors(self) -> set[str]:
        return {line.get("AutoDetect").lower() for line in self.lines}

    @cached_property
    def types_line(self) -> Line | None:
        """The last line with GresTypes, which is the one that Slurm goes by."""
        return next((line for line in reversed(self.lines) if "grestypes" in line.parameters), None)

    @cached_property
    def node_gres(self) -> dict[int, str]:
        """By the index of each line that declares nodes, their Gres, or that of a DEFAULT above."""
        found, default = {}, ""
        for number, line in enumerate(self.lines):
            gres = line.parameters.get("gres", default)
            if line.get("NodeName").upper() == "DEFAULT":
                default = gres
            elif line.get("NodeName"):
                found[number] = gres
        return found

    @cached_property
    def declared(self) -> dict[str, str]:
        """Each node's Gres."""
        lines = ((self.lines[number], gres) for number, gres in self.node_gres.items())
        return {name: gres for line, gres in lines for name in expand(line.get("NodeName"))}

    @cached_property
    def gpu_types(self) -> list[str]:
        return sorted({kind for gres in set(self.declared.values()) for kind in counts(gres)})


@lru_cache(maxsize=256)
def _parsed(parts: tuple[tuple[str, str], ...]) -> Conf:
    return Conf(parts)
