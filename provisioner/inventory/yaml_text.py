"""Make YAML or JSON fit for a parser, line for line, and hold it to the limits."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from provisioner import limits
from provisioner.errors import InputError
from provisioner.inventory.passwords import PARSER, check_passwords
from provisioner.text import NOT_UTF8, SAVE_AS_TEXT, line_at, refusal

TAB_WIDTHS = (2, 4, 8)
# Python's own limit.
LONGEST_NUMBER = 4300
TABBED = re.compile(r"^ *(?:- *)?\t[ \t]*", re.MULTILINE)
TOO_DEEP = (f"It is nested deeper than the limit of {limits.NESTING} levels.", "Flatten it.")
TOO_MANY_ALIASED = (
    f"Its aliases expand to more than the limit of {limits.ALIASED_VALUES:,} values.",
    "Put what hosts share in a group's variables.",
)
TAGGED = ("A value starts with !, which YAML takes for a tag.", "Put it in quotes.")
ASSIGNMENT = re.compile(r"\s*(\w+)\s*=\s*(.*)")
NO_ASSIGNMENT = re.compile(r"\s*+(?:[#;].*+|\[[^\]]*\])?\s*")


def tidy_yaml(text: str, place: str) -> str:
    if not text.isascii():
        text = _without_stray_characters(text, place)
    if re.match(r"\s*(?:[{\[]|//)", text):
        text = re.sub(r"(?m)^[ \t]*//.*", "", text)
    try:
        _check_limits(text, place)
    except yaml.reader.ReaderError:  # which has no line
        control = yaml.reader.Reader.NON_PRINTABLE.search(text)
        if control and not text.lstrip().startswith("{"):  # JSON allows some of them
            cause = f"It has the control character U+{ord(control[0]):04X}."
            raise refusal(place, line_at(text, control.start()), cause, "Remove it.") from None
    except yaml.YAMLError:  # the loader reports it later, unless tabs are all that is wrong
        text = _without_tabs(text, place)
    check_passwords(text, place)
    return text


def tidy_settings(text: str, place: str) -> str:
    """A file of variables may also be INI's name=value lines, or have nothing in it."""
    pairs = []
    for line in text.split("\n"):
        if assigned := ASSIGNMENT.fullmatch(line):
            pairs.append(f"{assigned[1]}: {_as_yaml(assigned[1], assigned[2].rstrip())}")
        elif NO_ASSIGNMENT.fullmatch(line) or line.strip() == "---":
            pairs.append("")
        else:
            return tidy_yaml(text, place)
    sections = list(re.finditer(r"(?m)^[ \t]*\[", text))
    if any(pairs) and len(sections) > 1:
        cause = "It has a second section, but all its variables are for the same hosts."
        line_number = line_at(text, sections[1].start())
        raise refusal(place, line_number, cause, "Give each group a file in group_vars.")
    if any(pairs):
        return tidy_yaml("\n".join(pairs), place)
    return tidy_yaml(text, place) if sections else "{}"


def invalid_yaml(place: str, failure: Exception) -> InputError:
    """It quotes nothing of the file, which may hold a password."""
    mark = getattr(failure, "problem_mark", None)
    line = mark.line + 1 if mark else None
    if re.search(r"\btag\b", str(getattr(failure, "problem", ""))):
        return refusal(place, line, *TAGGED)
    return refusal(place, line, "It is not valid YAML or JSON.", "Correct it.")


def without_comment(name: str, value: str) -> str:
    """In INI, the rest of the line is the value. That matters only where it can be a password."""
    plain = re.fullmatch(r"provision_\w+|ansible_(user|host|port|connection)", name)
    if not plain or name.endswith(("_login", "_password")):
        return value
    return re.sub(r"""^("[^"]*"|'[^']*'|[^"']*?)(?<!\s)\s++[#;].*""", r"\1", value)


def _as_yaml(name: str, value: str) -> str:
    value = without_comment(name, value)
    if re.fullmatch(r"\[.*\]|\{[^{%].*\}|[1-9]\d{0,8}|(?i:true|false)", value):
        return value
    quoted = re.fullmatch(r"""(["'])(.*)\1""", value)
    return json.dumps(quoted[2] if quoted else value, ensure_ascii=False)


def _without_stray_characters(text: str, place: str) -> str:
    """Replace no-break spaces from a web page, and non-UTF-8 bytes in comments."""
    text = re.sub(
        r"(?m)^[ \xa0]*(?:-[ \xa0]+)?(?:[\w.-]+:[ \xa0]+)?",
        lambda start: start[0].replace("\xa0", " "),
        text,
    )
    if NOT_UTF8.search(text):
        comment = r"""(?m)^((?:[^#"'\n]++|"[^"\n]*"|'[^'\n]*')*+(?<!\S)#)(.*)"""
        text = re.sub(comment, lambda line: line[1] + NOT_UTF8.sub("?", line[2]), text)
    if stray := NOT_UTF8.search(text):
        line = line_at(text, stray.start())
        raise refusal(place, line, "It has a character that is not UTF-8.", SAVE_AS_TEXT)
    return text


def _without_tabs(text: str, place: str) -> str:
    """Tabs can indent where the file means the same at every width that makes it YAML."""
    first = TABBED.search(text)
    if first is None:
        return text
    readings = {}
    for width in TAB_WIDTHS:
        spaced = _spaced(text, width)
        with contextlib.suppress(yaml.YAMLError):
            _check_limits(spaced, place)
            readings[tuple(map(repr, _events(spaced, place)))] = spaced
    if len(readings) > 1:
        raise refusal(
            place,
            line_at(text, first.start()),
            "Tabs and spaces both indent, and what belongs where depends on a tab's width.",
            "Indent with spaces only.",
        )
    return next(iter(readings.values()), _spaced(text, TAB_WIDTHS[0]))


def _spaced(text: str, width: int) -> str:
    text = TABBED.sub(lambda indent: indent[0].expandtabs(width), text)
    return re.sub(r"(?m)^( *-)\t", r"\1 ", text)


def _events(text: str, place: str) -> Iterator[yaml.Event]:
    try:
        yield from yaml.parse(text, Loader=PARSER)
    except yaml.MarkedYAMLError as failure:
        # libyaml looks ahead, and so can meet a limit of its own before ours is seen.
        if "nesting depth" in str(failure.problem) and failure.problem_mark:
            raise refusal(place, failure.problem_mark.line + 1, *TOO_DEEP) from None
        raise


@dataclass
class _Extent:
    """The size and depth of a value, with its aliases expanded."""

    values: int = 1
    depth: int = 0
    anchor: str | None = None


def _check_limits(text: str, place: str) -> None:
    """Works on the parser's events, so that nothing is built and nothing recurses."""
    enclosing = [_Extent()]
    anchored: dict[str | None, _Extent] = {}
    aliased = 0
    for event in _events(text, place):
        if isinstance(event, yaml.ScalarEvent):
            if event.implicit[0] and event.value[:1] in "+-0123456789":
                _check_number(event, place)
            done = _Extent(1 + len(event.value) // 100, 0, event.anchor)
        elif isinstance(event, yaml.CollectionStartEvent):
            enclosing.append(_Extent(anchor=event.anchor))
            # Until it ends, an alias of it is inside it, and so endless.
            anchored[event.anchor] = _Extent(depth=limits.NESTING)
            done = _Extent(0)
        elif isinstance(event, yaml.CollectionEndEvent):
            done = enclosing.pop()
            done.depth += 1
        elif isinstance(event, yaml.AliasEvent):
            done = anchored.get(event.anchor, _Extent())
            aliased += done.values
        else:
            continue
        if done.anchor:
            anchored[done.anchor] = done
        parent = enclosing[-1]
        parent.values += done.values
        parent.depth = max(parent.depth, done.depth)
        if len(enclosing) - 1 + done.depth > limits.NESTING:
            raise refusal(place, _line(event), *TOO_DEEP)
        if aliased > limits.ALIASED_VALUES:
            raise refusal(place, _line(event), *TOO_MANY_ALIASED)


def _check_number(event: yaml.ScalarEvent, place: str) -> None:
    """The YAML loader names no line for these errors, and takes minutes over 1:1:1 and so on."""
    if len(event.value) > LONGEST_NUMBER and re.fullmatch(r"[-+]?[\da-fA-Fx_:.]+", event.value):
        cause = f"A number has more than {LONGEST_NUMBER:,} digits."
        raise refusal(place, _line(event), cause, "Put it in quotes.")
    if re.match(r"\d{4}-\d\d?-\d\d?", event.value):
        try:
            yaml.load(event.value, Loader=PARSER)
        except ValueError:
            cause = "YAML takes a value for a date, and there is no such date."
            raise refusal(place, _line(event), cause, "Put it in quotes.") from None


def _line(event: yaml.Event) -> int | None:
    return int(event.start_mark.line) + 1 if event.start_mark else None
