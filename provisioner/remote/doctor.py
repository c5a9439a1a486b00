"""Doctor's checks: of this machine, and of each node as far as those before them allow."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from provisioner.catalog import load_catalog
from provisioner.errors import ParseError
from provisioner.node import redaction
from provisioner.outcome import Finding, Severity, State, error, has_error, warning
from provisioner.planning import connectivity
from provisioner.planning.model import Node
from provisioner.planning.system import support
from provisioner.remote import probes
from provisioner.remote.connection import is_exposed, step_of
from provisioner.remote.fleet import Fleet
from provisioner.remote.shell import Shell
from provisioner.remote.target import Target
from provisioner.report.remote import CHECKS, Examined, Reached
from provisioner.runner.call import playbook_program
from provisioner.runner.plugins import collections_root
from provisioner.stages import on_node
from provisioner.stages.remote_call import RemoteError
from provisioner.stages.state import Record

CONNECTION_CHECKS = CHECKS[: CHECKS.index("login") + 1]
OLDEST_PYTHON = (3, 6)
CLOCK_WARNS = 30


def examine(fleet: Fleet, target: Target, record_keys: bool) -> Examined:
    examination = _Examination(target)
    with fleet.connection(target, record_keys) as connection:
        try:
            shell = fleet.enter(target, connection)
            _ = shell.uid
        except RemoteError as failure:
            examination.stop_at(step_of(failure), connection.notes, failure.finding)
        except ParseError as failure:
            examination.stop_at("login", connection.notes, _unreadable(failure))
        else:
            examination.stop_at(None, connection.notes)
            examination.inside(shell)
    return examination.result(str(connection.key) if connection.key else None)


def judge_clock(offset: int) -> Iterator[Finding]:
    if abs(offset) >= CLOCK_WARNS:
        yield (error if abs(offset) >= support.TOO_FAR else warning)(
            support.CLOCK_WRONG,
            f"{support.describe(offset)} Certificates and repositories' signatures can then seem "
            "invalid.",
            support.FIX,
        )


class _Examination:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.checks: dict[str, Any] = dict.fromkeys(CHECKS, "skipped")
        self.findings: list[Finding] = []
        self.seen: dict[str, Any] = {}

    def stop_at(self, step: str | None, of_keys: list[Finding], *failure: Finding) -> None:
        """Record the connection's checks up to the `step` that failed. None if none did."""
        passed = CONNECTION_CHECKS[: CONNECTION_CHECKS.index(step)] if step else CONNECTION_CHECKS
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

    def _check(self, name: str, check: Callable[[], Iterable[Finding]]) -> bool:
        try:
            return self._note(name, list(check()))
        except RemoteError as failure:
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
            node = on_node.survey(record, shell.call).node()
        else:
            facts = probes.parse_glance(shell.ask(probes.GLANCE, root).text)
            node = Node(settings, facts, load_catalog())
        mirrored = shell.ask(probes.MIRRORED, root).status == 0
        endpoints = connectivity.needed(node, surveys, mirrored)
        script = probes.look_script(endpoints, target.secrets, settings.ca_certificate)
        ran = shell.ask(script, root, at_least=3 * probes.SECONDS)
        answers = probes.parse_looks(ran.text, len(endpoints))
        judged = {
            each: connectivity.judge(node, each, *answer)
            for each, answer in zip(endpoints, answers, strict=True)
        }
        self.seen["sources"] = tuple(
            Reached(title=each.title, url=redaction.hide(each.url), reached=finding is None)
            for each, finding in judged.items()
        )
        return iter(connectivity.one_a_cause(judged, [cause for _, cause in answers]))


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


def check_controller(targets: Sequence[Target]) -> list[Finding]:
    """Check this machine. Ansible has started and read the inventory and its vaults by now."""
    logins = [each.login for each in targets if each.connection != "local"]
    programs = {each.program for each in logins} | ({"ssh-keygen"} if logins else set())
    findings = [
        error(
            "ssh-unusable",
            f"This machine has no program {program}.",
            "Install OpenSSH's client: openssh-client, or on EL openssh-clients.",
        )
        for program in sorted(programs)
        if shutil.which(program) is None
    ]
    for key in sorted({each.key_file for each in logins if each.key_file}):
        findings += _check_key(key) if "%" not in key else ()
    return [*findings, *_check_agent(bool(logins)), *_check_ansible()]


def _check_key(name: str) -> Iterator[Finding]:
    """Warnings, since another key may get in."""
    if not (os.path.isfile(name) and os.access(name, os.R_OK)):
        fix = "Correct ansible_ssh_private_key_file, or private_key_file in ansible.cfg."
        yield warning("ssh-key-unusable", f"There is no key {name} that can be read.", fix)
    elif is_exposed(Path(name)) and not name.endswith(".pub"):
        message = f"Other users can read the key {name}, so ssh ignores it."
        yield warning("ssh-key-unusable", message, "Run `chmod 600` on it.")


def _check_agent(needed: bool) -> Iterator[Finding]:
    socket = os.environ.get("SSH_AUTH_SOCK")
    if needed and socket and not os.path.exists(socket):
        yield warning(
            "ssh-key-unusable",
            "SSH_AUTH_SOCK names an agent that is gone, so its keys cannot be used.",
            'Log in again, or run `eval "$(ssh-agent)"` and ssh-add.',
        )


def _check_ansible() -> Iterator[Finding]:
    playbook = collections_root() / "ansible_collections/gpu/provision/playbooks/site.yml"
    for path in (Path(playbook_program()), playbook):
        if not path.is_file():
            fix = "Install provision again, into a new virtual environment."
            yield error("install-incomplete", f"{path} is missing.", fix)
    is_open = os.stat(".").st_mode & stat.S_IWOTH
    if is_open and os.path.isfile("ansible.cfg") and "ANSIBLE_CONFIG" not in os.environ:
        yield warning(
            "ansible-config-ignored",
            "Ansible ignores ./ansible.cfg, because everyone can write to this folder.",
            "Run `chmod o-w .`, or name the file in ANSIBLE_CONFIG.",
        )
