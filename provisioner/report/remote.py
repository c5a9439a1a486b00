"""What doctor, exec and logs say of each node: their `--json` documents, and their text."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field
from rich.cells import cell_len
from rich.text import Text

from provisioner.outcome import JSON_SCHEMA, Finding, Outcome, State
from provisioner.report import text
from provisioner.value import Value
from provisioner.wording import grouped, host_ranges

CHECKS = ("name", "port", "host-key", "login", "sudo", "python", "clock", "sources")
MARKS: dict[str, tuple[str, str]] = {
    "ok": ("ok", "green"),
    "warning": ("warn", "yellow"),
    "failed": ("FAIL", "bold red"),
    "skipped": ("-", ""),
}
# Control characters but tab and line feed, and those that reorder the text around them.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
RULE = "-" * 15


class Result(Value):
    state: State
    findings: tuple[Finding, ...] = ()


class Executed(Result):
    status: int | None = None
    """None where the command did not start, or did not come to its end."""
    stdout: str = ""
    stderr: str = ""


class Reached(Value):
    title: str
    url: str
    reached: bool


class Examined(Result):
    checks: dict[str, Literal["ok", "warning", "failed", "skipped"]]
    host_key: str | None = None
    """Its kind and fingerprint."""
    python: str | None = None
    clock_offset: int | None = None
    """How many seconds the node is ahead of the controller."""
    sources: tuple[Reached, ...] = ()


class Gathered(Result):
    folder: str | None = None
    """In the archive."""
    files: tuple[str, ...] = ()
    cut: tuple[str, ...] = ()
    """Those of the files of which only a part is there."""
    missed: dict[str, str] = Field(default_factory=dict)
    """With the reason for each."""


def document(results: Mapping[str, Result], **more: object) -> str:
    nodes = {name: each.model_dump(mode="json") for name, each in results.items()}
    return json.dumps({"schema": JSON_SCHEMA, **more, "nodes": nodes}, indent=2)


def outcomes(results: Mapping[str, Result]) -> dict[str, Outcome]:
    return {n: Outcome(state=each.state, findings=each.findings) for n, each in results.items()}


def visible(output: str) -> str:
    """Escape what could control a terminal. Line feeds and tabs stay."""
    lines = output.replace("\r\n", "\n")
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), lines)


def output_blocks(results: Mapping[str, Executed]) -> Iterator[Text | str]:
    """Headings, and the output under each as plain text. The largest group comes first."""
    groups = grouped(
        (name, (each.stdout, each.stderr, each.status))
        for name, each in results.items()
        if each.stdout or each.stderr or each.status
    )
    for (stdout, stderr, status), names in sorted(groups.items(), key=lambda pair: -len(pair[1])):
        count = f" ({len(names)})" if len(names) > 1 else ""
        ending = (f": exit status {status}" if status else "", text.STYLES[State.FAILED])
        yield Text.assemble(RULE, "\n", text.heading(names), count, ending, "\n", RULE)
        if stdout:
            yield visible(stdout).removesuffix("\n")
        if stderr:
            yield Text("[standard error]", "yellow")
            yield visible(stderr).removesuffix("\n")


def check_lines(results: Mapping[str, Examined]) -> Iterator[Text]:
    """One row for the nodes that are alike. A long list of names has a line of its own."""
    rows = grouped((name, tuple(each.checks.values())) for name, each in results.items())
    titles = [check.replace("-", " ").upper() for check in CHECKS]
    labels = {row: text.printable(host_ranges(names)) for row, names in rows.items()}
    width = max(4, *(size for size in (0, *map(cell_len, labels.values())) if size <= 20))
    yield Text("  ".join(["NODE".ljust(width), *titles]), "bold")
    for row, label in labels.items():
        if cell_len(label) > width:
            yield Text(label)
            label = ""
        line = Text(label + " " * (width - cell_len(label)))
        for title, result in zip(titles, row, strict=True):
            mark, style = MARKS[result]
            line.append("  ").append(mark.ljust(len(title)), style)
        line.rstrip()
        yield line
    yield Text()


def without_own_keys(results: Mapping[str, Examined]) -> tuple[list[Text], dict[str, Outcome]]:
    """List new host keys apart, and take them out of the findings so that those can be grouped."""
    listed, shown = [], outcomes(results)
    for name, each in results.items():
        ending = f": {each.host_key}"
        if each.host_key and any(finding.message.endswith(ending) for finding in each.findings):
            listed.append((text.printable(name), each.host_key))
            findings = tuple(
                finding.model_copy(update={"message": finding.message.replace(ending, ".")})
                for finding in each.findings
            )
            shown[name] = Outcome(state=each.state, findings=findings)
    if not listed:
        return [], shown
    width = max(len(name) for name, _ in listed)
    copies = Counter(key for _, key in listed)
    lines = [
        Text(f"  {name:{width}}  {key}{' *' if copies[key] > 1 else ''}") for name, key in listed
    ]
    lines += [Text("  * Several nodes have this key.")] if len(copies) < len(listed) else []
    return [Text("New host keys", "bold"), *lines, Text()], shown
