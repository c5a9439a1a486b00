"""Lists of hosts: tell what form one has, read its rows, and gather the hosts that they name."""

import csv
import ipaddress
import re
import unicodedata
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from provisioner import limits, ranges
from provisioner.inventory.passwords import PARSER
from provisioner.inventory.yaml_text import invalid_yaml, tidy_yaml
from provisioner.ranges import BRACKETS
from provisioner.text import NOT_UTF8, SAVE_AS_TEXT, lines_of, refusal
from provisioner.wording import grouped, listed

NAME = re.compile(r"\w[\w.-]{0,252}", re.ASCII)
USER = re.compile(r"\w[\w.@\\$-]*", re.ASCII)
# The headings that are understood, as `key` gives them. Of several, the first counts.
COLUMNS = {
    "names": (
        *("hostname", "hostnames", "fqdn", "nodename", "servername", "nodelist", "name", "host"),
        *("node", "server", "machine", "hosts", "names", "nodes", "servers", "machines"),
    ),
    "address": (
        *("ansiblehost", "ip", "ipaddress", "ipaddr", "address", "internalip", "nodeaddr"),
        *("ipv4", "managementip", "mgmtip", "privateip", "host"),
    ),
    "user": ("ansibleuser", "user", "username", "login", "sshuser"),
    "port": ("ansibleport", "port", "sshport"),
    "groups": ("partition", "group", "groups", "role", "roles"),
}
DELIMITERS = "\t;,|"
SPACES = " "
MOST_TITLES = 20
NOTHING = ("", "-", "n/a", "<none>", "(null)")
# Stands for a comma inside a range while a line is split.
RANGE_COMMA = "\x1f"
# Alone on the first line. A host could well be called 'server', but hardly 'Server'.
HEADINGS = {*COLUMNS["names"], *COLUMNS["address"], "inventory", "hostlist"}
ALSO_NAMES = ("server", "machine")
# Spaces of no width, and a terminal's colours.
INVISIBLE = "[\u200b\ufeff]|\x1b\\[[0-9;]*m"
SKIPPED = re.compile(r"""\s*+(?:"?#.*|//.*|sep=.|```.*|[-=+|:,;*"\s]*)""")
DOCUMENT = re.compile(r"""\s*(?:\{|\[\s*(?:["'{]|$)|- |apiVersion:|(?i:hosts|nodes):\s*\[)""")
INVENTORY = re.compile(r"\s*\[(?=[^]a-zA-Z]*+[a-zA-Z])[\w:-]*+\]\s*$|all:|[^#]*\sansible_\w+=")
# What sinfo --noheader and kubectl --no-headers print, by the columns that they then have.
BARE_TABLES = (
    (r"\S+\s+(?:up|down|drain|inact)\s+\S+\s+\d+/.*", "PARTITION AVAIL TIMELIMIT COUNTS NODELIST"),
    (r"\S+\s+(?:up|down|drain|inact)\s.*", "PARTITION AVAIL TIMELIMIT NODES STATE NODELIST"),
    (r"\S+\s+1\s+\S+\s+[a-z_]+[*~#!%$@^+-]?(?:\s.*)?", "NODELIST NODES PARTITION STATE"),
    (r"\S+\s+(?:Ready|NotReady|Unknown)\b.*", "NAME STATUS ROLES AGE VERSION INTERNAL-IP"),
)
NAME_THE_COLUMNS = "Put one host on a line, or add a heading such as `name,ip,group`."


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


def key(heading: str) -> str:
    return re.sub(r"[\s_.-]|:$", "", heading.lower())


def _columns_of(headings: Sequence[str]) -> dict[str, int]:
    keys = list(map(key, headings))
    columns: dict[str, int] = {}
    for role, words in COLUMNS.items():
        found = (keys.index(word) for word in words if word in keys)
        if (index := next((n for n in found if n not in columns.values()), None)) is not None:
            columns[role] = index
    if "reason" in keys:  # in sinfo's tables, the user is who drained the node
        columns.pop("user", None)
    if "names" not in columns and "address" in columns:
        columns["names"] = columns.pop("address")
    return columns if "names" in columns else {}


def _row_of(line: int | None, cells: Sequence[str], columns: Mapping[str, int]) -> Row:
    given = {role: cells[index] if index < len(cells) else "" for role, index in columns.items()}
    return Row(line, **{role: "" if v.lower() in NOTHING else v for role, v in given.items()})


@dataclass(frozen=True)
class Heading:
    line: int
    delimiter: str
    cells: list[str]
    columns: dict[str, int]

    @property
    def unused(self) -> list[str]:
        return [c for n, c in enumerate(self.cells) if c and n not in self.columns.values()]


def _find_heading(lines: Sequence[str]) -> Heading | None:
    """The likeliest heading of two columns or more. What comes before it is a title."""
    candidates = []
    filled = [number for number, line in enumerate(lines[:1000], 1) if line][:MOST_TITLES]
    for number in filled:
        for delimiter in DELIMITERS + SPACES:
            line = lines[number - 1][:10_000]
            cells = next(_cells([line], delimiter))[1]
            columns = _columns_of(cells)
            is_data = any(map(is_address, cells)) or re.search(r"[a-z]-?\[?\d", cells[0])
            # With spaces between its words, 'Node list' is a title.
            is_prose = delimiter == SPACES and len(columns) < 2 and not line.isupper()
            if columns and len(cells) > 1 and not (is_data or is_prose or _is_comment(line, cells)):
                candidates.append(Heading(number, delimiter, cells, columns))
    return max(
        candidates, key=lambda each: (len(each.columns), each.delimiter != SPACES), default=None
    )


def _is_comment(line: str, cells: Sequence[str]) -> bool:
    """`; old nodes` and `head # login, server` have a heading's word only in a comment."""
    if line.lstrip().startswith(";"):  # or a spreadsheet's first column is empty
        return bool(cells[0]) or sum(map(bool, cells)) < 2
    return bool(re.match(r"\s*[^\s,;|]+\s+# *\w", line))


def _table_rows(lines: Sequence[str], heading: Heading, place: str) -> Iterator[Row]:
    columns, width = dict(heading.columns), len(heading.cells)
    # sinfo leaves columns blank and has spaces in others, but its nodes then come last.
    nodes_last = heading.delimiter == SPACES and key(heading.cells[-1]) == "nodelist"
    count = heading.cells.index("NODES") if nodes_last and "NODES" in heading.cells else None
    body = [""] * heading.line + list(lines[heading.line :])
    try:
        for number, cells in _cells(body, heading.delimiter):
            if not any(cells) or cells == heading.cells:
                continue
            if nodes_last:
                if count is not None and cells[count : count + 1] == ["0"]:
                    continue
                columns["names"] = len(cells) - 1
            if heading.delimiter != SPACES and any(cells[width:]):
                cause = f"The row has more cells than the heading on line {heading.line}."
                raise refusal(place, number, cause, "Put a cell that holds a list in quotes.")
            row = _row_of(number, cells, columns)
            if key(next(filter(None, cells))) in ("total", "totals", "sum"):
                continue
            if re.search(r"[^,;\s]\s+[^,;\s]", BRACKETS.sub("", row.names)):
                cause = f"{row.names!a:.60} is not a host's name."
                raise refusal(place, number, cause, "Correct it, or start the line with #.")
            if row.names or row.address:
                yield _named(row)
            elif not nodes_last:
                raise refusal(place, number, "The row names no host.", "Name one, or remove it.")
    except csv.Error:
        if _open_quote(body) is None:
            longest = max(range(len(body)), key=lambda index: len(body[index])) + 1
            cause = f"A cell is longer than the limit of {csv.field_size_limit():,} characters."
            raise refusal(place, longest, cause, "Shorten it, or remove its column.") from None
        cause = "A cell's quotes do not pair up."
        raise refusal(place, _open_quote(body), cause, "Close the quotes.") from None


def _named(row: Row) -> Row:
    """A host that has no name goes by its address."""
    return row if row.names else replace(row, names=row.address, address="")


def _open_quote(lines: Sequence[str]) -> int | None:
    return next((number for number, line in enumerate(lines, 1) if line.count('"') % 2), None)


def _cells(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    if delimiter == SPACES:
        for number, line in enumerate(lines, 1):
            yield number, without_remark(line).split() or [""]
        return
    guarded = (
        BRACKETS.sub(lambda found: found[0].replace(",", RANGE_COMMA), line) + "\n"
        for line in lines
    )
    reader = csv.reader(guarded, delimiter=delimiter, skipinitialspace=True)
    start = 1
    for cells in reader:
        if reader.line_num == len(lines) > start and "".join(lines[start - 1 :]).count('"') % 2:
            raise csv.Error  # or the rest of the file would be one cell
        yield start, [without_remark(cell.replace(RANGE_COMMA, ",")) for cell in cells] or [""]
        start = reader.line_num + 1


def without_remark(text: str) -> str:
    return re.sub(r"\s#.*", "", text).strip()


def read_hosts(text: str, place: str, found: HostList, known: Container[str] = ()) -> None:
    """Add the hosts of `text` to `found`. A `known` name is never taken for a heading."""
    text = re.sub(INVISIBLE, "", unicodedata.normalize("NFKC", text))
    filled = [line for line in map(_unless_skipped, text.split("\n", 1000)[:1000]) if line][:2]
    if any(map(DOCUMENT.match, filled)) and not filled[0].startswith("all:"):
        found.add(_document_rows(text, place), place)
        return
    lines = list(map(_unless_skipped, lines_of(text, place)))
    if not any(lines):
        return
    for number, line in enumerate(lines, 1):
        if INVENTORY.match(line):
            cause = "This is an Ansible inventory, not a list of hosts."
            raise refusal(place, number, cause, f"Use it as it is: provision plan -i {place}")
    heading = _find_heading(lines)
    if heading is None or heading.delimiter != ";":  # then it starts a comment, as in INI
        lines = ["" if line.lstrip().startswith(";") else line for line in lines]
    if heading and heading.unused and heading.delimiter != SPACES:
        found.notes.append(f"{place}: not used: the columns {listed(heading.unused)}.")
    if heading:
        titles = [number for number, line in enumerate(lines[: heading.line - 1], 1) if line]
        found.notes += [f"{place}, line {number}: left out as a title." for number in titles]
    if heading := heading or _implied_heading(next(filter(None, lines), "")):
        found.add(_table_rows(lines, heading, place), place)
    else:
        found.add(_plain_rows(lines, place, found.notes, known), place)


def _unless_skipped(line: str) -> str:
    return "" if SKIPPED.fullmatch(line) else line.rstrip()


def _implied_heading(line: str) -> Heading | None:
    for pattern, heading in BARE_TABLES:
        if re.fullmatch(pattern, line.strip()):
            cells = heading.split()
            columns = _columns_of(cells)
            # Only -o wide has an address there; --show-labels has labels.
            if not any(map(is_address, line.split()[5:6])):
                columns.pop("address", None)
            return Heading(0, SPACES, cells, columns)
    return None


def _plain_rows(
    lines: Sequence[str], place: str, notes: list[str], known: Container[str]
) -> Iterator[Row]:
    numbered = enumerate(lines, 1)
    rows = deque((number, words) for number, line in numbered if (words := _words(line)))
    while len(rows) > 1 and _is_title(rows[0][1]) and rows[0][1][0] not in known:
        notes.append(f"{place}, line {rows.popleft()[0]}: left out as a title.")
    for number, words in rows:
        addresses = [word for word in words if is_address(word)]
        names = [word for word in words if not is_address(word)]
        # As in /etc/hosts, whose further names are aliases.
        if len(addresses) == 1 and names and (len(names) == 1 or words[0] == addresses[0]):
            yield Row(number, names[0], addresses[0])
        elif len(words) == 1 or _are_all_hosts(words, len(rows) == 1, known):
            yield Row(number, " ".join(words))
        else:
            cause = "It is not clear which of the words on this line are hosts."
            raise refusal(place, number, cause, NAME_THE_COLUMNS)


def _words(line: str) -> list[str]:
    """Without quotes, the prefix of `kubectl -o name`, or the slots of an MPI host file."""
    line = re.sub(r"\s;\s.*", "", without_remark(line))
    words = (word.strip("\"'").removeprefix("node/") for word in ranges.split_names(line))
    return [word for word in words if word and not re.fullmatch(r"(max[_-])?slots=\d+", word)]


def _is_numbered(word: str) -> bool:
    """As gpu01 is, or gpu.example, and a word of a sentence is not."""
    return is_address(word) or bool(re.search(r"[a-zA-Z][_-]*+[\d\[]|\w\.[a-zA-Z]", word))


def _is_title(words: list[str]) -> bool:
    if len(words) > 1:
        return not any(map(_is_numbered, words))
    (word,) = words
    is_heading = key(word) in HEADINGS and word not in ALSO_NAMES
    return is_heading or (word.endswith(":") and bool(NAME.fullmatch(word[:-1])))


def _are_all_hosts(words: list[str], only_row: bool, known: Container[str]) -> bool:
    """gpu01,gpu02 is two hosts, but row after row of gpu01,rack1 is a table."""
    families = {re.sub(r"\d+", "", ranges.BRACKETS.sub("", word)) for word in words}
    alike = len(families) == 1 or only_row or all("[" in word for word in words)
    return all(word in known for word in words) or (alike and all(map(_is_numbered, words)))


def _document_rows(text: str, place: str) -> list[Row]:
    """A list in YAML or JSON: of names, of rows, or as kubectl and sinfo print it."""
    try:
        document = yaml.load(tidy_yaml(text, place), Loader=PARSER)
    except (yaml.YAMLError, ValueError) as failure:
        raise invalid_yaml(place, failure) from None
    lists = {}
    try:
        if isinstance(document, dict):
            lists = {key(str(name)): value for name, value in document.items()}
            named = (lists[name] for name in ("items", "sinfo", "hosts", "nodes") if name in lists)
            document = next(named, [document])
        if isinstance(document, dict) and any(document.values()):
            raise TypeError  # hosts with variables, which would be lost
        items = [document] if isinstance(document, str) else document
        rows = [_named(_document_row(item)) for item in items]
    except (AttributeError, KeyError, TypeError):
        cause = "It is not a list of hosts, nor the nodes of kubectl or sinfo."
        raise refusal(place, None, cause, "If it is an inventory, give it to -i.") from None
    for number, row in enumerate(rows, 1):
        # sinfo lists a partition that has no nodes.
        if not row.names and "sinfo" not in lists:
            raise refusal(place, None, f"Entry {number} names no host.", "Name one, or remove it.")
    return rows


def _document_row(item: Any) -> Row:
    if isinstance(item, str):
        return Row(None, item)
    if item.get("kind") == "Node":
        addresses = item.get("status", {}).get("addresses", ())
        internal = (each["address"] for each in addresses if each["type"] == "InternalIP")
        labels = (label.partition("/") for label in item["metadata"].get("labels", ()))
        roles = ",".join(role for kind, _, role in labels if kind == "node-role.kubernetes.io")
        return Row(None, item["metadata"]["name"], next(internal, ""), groups=roles)
    if isinstance(item.get("nodes"), dict):
        return Row(None, ",".join(item["nodes"]["nodes"]), groups=item["partition"]["name"])
    cells = [",".join(v) if isinstance(v, list) else str(v or "").strip() for v in item.values()]
    return _row_of(None, cells, _columns_of(list(item)))
