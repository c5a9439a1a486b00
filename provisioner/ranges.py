"""Host ranges, as Ansible writes them (gpu[01:16]) and as Slurm does (gpu[01-04,07])."""

import itertools
import re
import string
from collections.abc import Sequence

from provisioner import limits

FIX = "Write a range as gpu[01-16], gpu[01:16] or gpu[01-04,07]."
BRACKETS = re.compile(r"\[([^\[\]]*+)\]")
SPAN = re.compile(r"(\d{0,18}|[a-zA-Z])[:-](\d{1,18}|[a-zA-Z])(?::([1-9]\d{0,8}))?", re.ASCII)


class BadRange(ValueError):
    """Its text is a sentence for the operator."""

    def __init__(self, cause: str, fix: str = FIX) -> None:
        super().__init__(cause)
        self.fix = fix


class Budget:
    """Limits the total of a file's ranges, since many small ones can add up to a huge list."""

    def __init__(self) -> None:
        self._spent = 0

    def spend(self, hosts: int, values: int = 1) -> None:
        self._spent += hosts * values if hosts > 1 else 0
        if self._spent > limits.RANGE_VALUES:
            raise BadRange(
                f"The ranges up to here stand for more than the limit of {limits.RANGE_VALUES:,} "
                "names, groups and variables.",
                "List each host once, and put what hosts share in a group's variables.",
            )


def split_names(text: str) -> list[str]:
    """Split at spaces, commas and semicolons, but not inside a range."""
    return re.findall(r"(?:\[[^\[\]]*+\]|[^\s,;\[]++|\[)++", text)


def expand(pattern: str, most: int = limits.HOSTS) -> list[str]:
    # Each range adds one character at least.
    pieces = BRACKETS.split(pattern, limits.NAME + 1)
    if sum(map(len, pieces[::2])) + len(pieces) // 2 > limits.NAME:
        cause = f"A host's name is longer than the limit of {limits.NAME} characters."
        raise BadRange(cause, "Check that the line holds hosts, and separate them.")
    if "[" not in pattern and "]" not in pattern:
        return [pattern]
    if re.search(r"[\[\]]", "".join(pieces[::2])):
        raise BadRange(f"The brackets of {pattern!r:.80} do not pair up.")
    ranges, count = [], 1
    for piece in pieces[1::2]:
        items = piece.split(",", most)
        ranges.append([_span(item.strip()) for item in items[:most]])
        count *= max(len(items), sum(len(values) for values, _ in ranges[-1]))
        if count > most:
            raise BadRange(f"{pattern!r:.80} is more than the limit of {most:,} hosts.")
    choices = [[piece] for piece in pieces]
    choices[1::2] = [
        [str(value).zfill(width) for values, width in spans for value in values] for spans in ranges
    ]
    return ["".join(parts) for parts in itertools.product(*choices)]


def _span(item: str) -> tuple[Sequence[int | str], int]:
    """A range's values, without expanding them, and the width that zeros pad them to."""
    if item.isascii() and item.isdigit() and len(item) <= 18:
        return [item], 0
    parts = re.split("([:-])", item.replace("\N{EN DASH}", "-"), maxsplit=3)
    match = SPAN.fullmatch("".join(map(str.strip, parts)))
    if match is None or match[1].isalpha() != match[2].isalpha():
        raise BadRange(f"[{item:.40}] is not a range.")
    first, last, step = match[1] or "0", match[2], int(match[3] or 1)
    values: Sequence[int | str]
    if first.isalpha():
        letters = string.ascii_letters
        values = letters[letters.index(first) : letters.index(last) + 1 : step]
    else:
        values = range(int(first), int(last) + 1, step)
    if not values:
        raise BadRange(f"The range [{item:.40}] ends before it starts.")
    return values, len(first) if first.startswith("0") else 0
