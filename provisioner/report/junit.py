"""The fleet as JUnit XML, one test case a node."""

import re
from collections.abc import Iterator
from datetime import UTC
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from provisioner.outcome import Outcome, Severity, State
from provisioner.report.fleet import WELL, Fleet, changes_due
from provisioner.report.text import printable
from provisioner.wording import counted

VERDICTS = {State.UNREACHABLE: "error", State.SKIPPED: "skipped"}


def junit_text(fleet: Fleet) -> str:
    name = _text(f"provision.{fleet.basis}.{fleet.name}")
    root = Element("testsuites", name="provision")
    taken = f"{fleet.taken.astimezone(UTC):%Y-%m-%dT%H:%M:%S}"
    suite = SubElement(root, "testsuite", name=name, timestamp=taken)
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="basis", value=fleet.meaning)
    if fleet.limit:
        SubElement(properties, "property", name="limit", value=_text(fleet.limit))
    for node, outcome in fleet.nodes.items():
        seconds = f"{fleet.seconds.get(node, 0):.3f}"
        case = SubElement(suite, "testcase", classname=name, name=_text(node), time=seconds)
        story = "\n".join(map(_text, _story(outcome)))
        if outcome.state not in WELL:
            verdict = SubElement(case, VERDICTS.get(outcome.state, "failure"))
            verdict.attrib, verdict.text = {"message": _text(_reason(outcome))}, story
            if verdict.tag != "skipped":
                verdict.set("type", outcome.state)
        elif story:
            SubElement(case, "system-out").text = story
    for each in (root, suite):
        each.set("tests", str(len(fleet.nodes)))
        each.set("failures", str(len(suite.findall("*/failure"))))
        each.set("errors", str(len(suite.findall("*/error"))))
        each.set("time", f"{max(fleet.seconds.values(), default=0):.3f}")
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _reason(outcome: Outcome) -> str:
    errors = (each.message for each in outcome.findings if each.severity is Severity.ERROR)
    due = changes_due(outcome)
    reason = next(errors, f"{counted(len(due), 'change')} due." if due else "")
    return f"{outcome.state}: {reason}" if reason else outcome.state


def _story(outcome: Outcome) -> Iterator[str]:
    for finding in outcome.findings:
        yield f"{finding.severity} [{finding.code}] {finding.message}"
        yield f"  Fix: {finding.fix}"
    due = changes_due(outcome)
    for change in outcome.changes:
        yield f"{'Due' if change in due else 'Done'}: {change.summary}"


def _text(text: str) -> str:
    legal = re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", printable(text))
    # Jenkins and GitLab publish the file that such a mark names.
    return legal.replace("[[ATTACHMENT|", "[[ ATTACHMENT|")
