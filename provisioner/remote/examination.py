"""Doctor's checks of one node, each as far as those before it allow."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from provisioner.catalog import load_catalog
from provisioner.errors import ParseError
from provisioner.node import secrecy
from provisioner.outcome import Finding, Severity, State, error, has_error, warning
from provisioner.planning import clock, reach
from provisioner.planning.model import Node
from provisioner.remote import probes
from provisioner.remote.entrance import step_of
from provisioner.remote.fleet import Fleet
from provisioner.remote.shell import Shell
from provisioner.remote.target import Target
from provisioner.report.remote import CHECKS, Examined, Reached
from provisioner.stages import visits
from provisioner.stages.call import VisitFailed
from provisioner.stages.store import Record

WAY_IN = CHECKS[: CHECKS.index("login") + 1]
OLDEST_PYTHON = (3, 6)
CLOCK_WARNS = 30


def examine(fleet: Fleet, target: Target, record_keys: bool) -> Examined:
    examination = _Examination(target)
    with fleet.entrance(target, record_keys) as entrance:
        try:
            shell = fleet.enter(target, entrance)
            _ = shell.uid
        except VisitFailed as failure:
            examination.stop_at(step_of(failure), entrance.notes, failure.finding)
        except ParseError as failure:
            examination.stop_at("login", entrance.notes, _unreadable(failure))
        else:
            examination.stop_at(None, entrance.notes)
            examination.inside(shell)
    return examination.result(str(entrance.key) if entrance.key else None)


def judge_clock(offset: int) -> Iterator[Finding]:
    if abs(offset) >= CLOCK_WARNS:
        yield (error if abs(offset) >= clock.TOO_FAR else warning)(
            clock.CODE,
            f"{clock.describe(offset)} Certificates and repositories' signatures can then seem "
            "invalid.",
            clock.FIX,
        )


class _Examination:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.checks: dict[str, Any] = dict.fromkeys(CHECKS, "skipped")
        self.findings: list[Finding] = []
        self.seen: dict[str, Any] = {}

    def stop_at(self, step: str | None, of_keys: list[Finding], *failure: Finding) -> None:
        """With no step, the way in is open."""
        passed = WAY_IN[: WAY_IN.index(step)] if step else WAY_IN
        if self.target.connection == "local":
            passed = tuple(each for each in passed if each == "login")
        elif failure and failure[0].message.startswith("The jump host"):
            passed = ()
        for each in passed:
            self._note(each, of_keys if each == "host-key" else ())
        self.findings += [each for each in of_keys if each not in self.findings]
        if step:
            self._note(step, failure)

    def inside(self, shell: Shell) -> None:
        root = self._check("sudo", lambda: _sudo(shell))
        python = self._check("python", lambda: self._python(shell, root))
        self._check("clock", lambda: self._clock(shell, root))
        if not self.target.settings.bundle:
            self._check("sources", lambda: self._sources(shell, root, root and python))

    def result(self, key: str | None) -> Examined:
        state = State.FAILED if has_error(self.findings) else State.OK
        return Examined(
            state=State.UNREACHABLE if self.checks["login"] != "ok" else state,
            findings=tuple(dict.fromkeys(self.findings)),
            checks=self.checks,
            host_key=key,
            **self.seen,
        )

    def _check(self, name: str, look: Callable[[], Iterable[Finding]]) -> bool:
        try:
            return self._note(name, list(look()))
        except VisitFailed as failure:
            return self._note(name, [failure.finding])
        except ParseError as failure:
            return self._note(name, [_unreadable(failure)])

    def _note(self, name: str, findings: Iterable[Finding]) -> bool:
        findings = list(findings)
        self.findings += findings
        warns = any(each.severity is Severity.WARNING for each in findings)
        self.checks[name] = "failed" if has_error(findings) else "warning" if warns else "ok"
        return not has_error(findings)

    def _python(self, shell: Shell, root: bool) -> Iterator[Finding]:
        named = self.target.python if not (self.target.python or "auto").startswith("auto") else ""
        version = probes.parse_python(shell.ask(probes.python_script(named), root).text)
        if version is None:
            yield error(
                "python-missing",
                f"The node has no Python{f' at {named}' if named else ''}.",
                "Install python3 or correct ansible_python_interpreter."
                if named
                else "Install it, as with `provision exec --sudo --deadline 600 -- 'apt-get update "
                "&& apt-get install -y python3'`, or on EL `dnf install -y python3`.",
            )
            return
        self.seen["python"] = text = "{}.{}".format(*version)
        if version < OLDEST_PYTHON:
            fix = "Install python3, and name no older one in ansible_python_interpreter."
            yield error("python-too-old", f"The node's Python is {text}, older than 3.6.", fix)

    def _clock(self, shell: Shell, root: bool) -> Iterator[Finding]:
        before = time.time()
        said = shell.ask("date +%s", root and bool(self.target.settings.bright_image)).text.strip()
        if not (said.isascii() and said.isdigit() and len(said) < 13):
            raise ParseError(f"date printed {said!r:.60}")
        # Only what a slow answer cannot explain.
        offset = int(said) - min(max(int(said), int(before)), int(time.time()))
        self.seen["clock_offset"] = offset
        return judge_clock(offset)

    def _sources(self, shell: Shell, root: bool, surveys: bool) -> Iterator[Finding]:
        target, settings = self.target, self.target.settings
        if surveys:
            record = Record(name=target.name, mode="plan", settings=settings)
            node = visits.survey(record, shell.call).node()
        else:
            facts = probes.parse_glance(shell.ask(probes.GLANCE, root).text)
            node = Node(settings, facts, load_catalog())
        mirrored = shell.ask(probes.MIRRORED, root).status == 0
        endpoints = reach.needed(node, surveys, mirrored)
        script = probes.look_script(endpoints, target.secrets, settings.ca_certificate)
        ran = shell.ask(script, root, at_least=3 * probes.SECONDS)
        looks = probes.parse_looks(ran.text, len(endpoints))
        judged = {
            each: reach.judge(node, each, *look)
            for each, look in zip(endpoints, looks, strict=True)
        }
        self.seen["sources"] = tuple(
            Reached(title=each.title, url=secrecy.hide(each.url), reached=finding is None)
            for each, finding in judged.items()
        )
        return iter(reach.one_a_cause(judged, [cause for _, cause in looks]))


def _sudo(shell: Shell) -> Iterator[Finding]:
    if shell.ask("id -u").text.strip() != "0":
        fix = "Log in as root, or leave ansible_become_user at root."
        yield error("not-root", "The login user does not become root.", fix)


def _unreadable(failure: ParseError) -> Finding:
    return error(
        "survey-unreadable",
        f"The node's answer cannot be used: {failure}",
        "See that its shell and its coreutils work, as with `provision exec -- id`.",
    )
