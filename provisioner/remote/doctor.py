"""Doctor's checks: of this machine, and of each node, through its shell, as far as it answers."""

import os
import re
import shlex
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from provisioner.builder.solve import NOTHING_SEEN
from provisioner.catalog import load_catalog
from provisioner.errors import ParseError
from provisioner.node import redaction
from provisioner.outcome import Finding, Severity, State, error, has_error, warning
from provisioner.planning import connectivity
from provisioner.planning.connectivity import Endpoint
from provisioner.planning.model import Node
from provisioner.planning.packages.manager import DIRECT
from provisioner.planning.packages.repositories import host_of
from provisioner.planning.system import support
from provisioner.remote.connection import is_exposed, step_of
from provisioner.remote.fleet import Fleet
from provisioner.remote.shell import Shell
from provisioner.remote.target import Target
from provisioner.report.remote import CHECKS, Examined, Reached
from provisioner.runner.call import playbook_program
from provisioner.runner.plugins import collections_root
from provisioner.stages import on_node
from provisioner.stages.remote_call import RemoteError
from provisioner.stages.script import interpreters
from provisioner.stages.state import Record
from provisioner.survey.facts import Facts, parse_survey
from provisioner.survey.raw import Survey
from provisioner.survey.sections import RawSite

SECONDS = 20
PART = "provision-part:"
GLANCE = f"""
show() {{ for path; do [ -r "$path" ] && printf '\\n{PART}%s\\n' "$path" && cat "$path"; done; }}
show /etc/os-release /proc/sys/kernel/osrelease /proc/sys/kernel/random/boot_id
show /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources
show /etc/yum.repos.d/*.repo /etc/dnf/dnf.conf
for device in /sys/bus/pci/devices/*; do
  grep -qs 0x10de "$device/vendor" && show "$device/device" "$device/class"
done
printf '\\n{PART}machine\\n'; uname -m
"""
MIRRORED = """
grep -qsE '^[^#]*(mirror|insecure)' /etc/docker/daemon.json /etc/containers/registries.conf \
  /etc/containers/registries.conf.d/*.conf /etc/containerd/config.toml ||
  grep -qs host /etc/containerd/certs.d/*/hosts.toml
"""
# For an EL node without curl, whose dnf has a Python. It answers as curl is told to.
BY_PYTHON = """
import sys, urllib.request
try:
    print("status", urllib.request.urlopen(sys.argv[1]).status, "000")
except Exception as failure:
    print("failed:", getattr(failure, "reason", failure))
    print("status %03d 000" % getattr(failure, "code", 0))
"""
# A bare Debian has no curl, but apt's helper goes just the way that apt does. To be told the
# wrong size stops it at the first byte. The proxy, which can hold a login, is on no command line.
LOOK = f"""
folder=$(mktemp -d) || exit
trap 'rm -rf "$folder"' EXIT
trap exit TERM
export LC_ALL=C
look() (
  number=$1 url=$2 host=$3 proxy=$4
  helper=/usr/lib/apt/apt-helper
  set --
  if [ -n "$proxy" ]; then
    unset no_proxy NO_PROXY HTTPS_PROXY ALL_PROXY all_proxy http_proxy https_proxy
    [ "$proxy" = {DIRECT} ] || export http_proxy="$proxy" https_proxy="$proxy"
    for key in http::Proxy https::Proxy "http::Proxy::$host" "https::Proxy::$host"; do
      printf 'Acquire::%s "%s";\\n' "$key" "$proxy"
    done >"$folder/$number.conf"
    set -- -c "$folder/$number.conf"
  fi
  if [ -x $helper ] && [ -e /etc/debian_version ] && [ -d /etc/apt/apt.conf.d ]; then
    [ -s "$folder/ca" ] && set -- "$@" -o "Acquire::https::CaInfo=$folder/ca"
    timeout --foreground {SECONDS} $helper "$@" -o Acquire::Retries=0 \
      -o Acquire::http::Timeout={SECONDS // 2 - 1} -o "APT::Sandbox::User=$(id -un)" \
      download-file "$url" "$folder/$number.file" Checksum-FileSize:1
  elif command -v curl >/dev/null; then
    set --
    [ -s "$folder/ca" ] && set -- --cacert "$folder/ca"
    curl -q "$@" -gsSL -m {SECONDS} --max-filesize 100000 -o /dev/null \
      -w '\\nstatus %{{http_code}} %{{http_connect}}\\n' --url "$url"
  else
    [ -s "$folder/ca" ] && export SSL_CERT_FILE="$folder/ca"
    python=$(command -v python3 || echo /usr/libexec/platform-python)
    timeout --foreground {SECONDS} "$python" -IBc {shlex.quote(BY_PYTHON)} "$url"
  fi >"$folder/$number.said" 2>&1
)
either() {{
  look "$@"
  case $2 in */Release) grep -qs '  404  ' "$folder/$1.said" || return ;; *) return ;; esac
  look "$1" "${{2%Release}}InRelease" "$3" "$4"
}}
trust() {{
  cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt
  printf '\\n%s\\n' "$1"
}} >"$folder/ca" 2>/dev/null
"""
CONNECTION_CHECKS = CHECKS[: CHECKS.index("login") + 1]
OLDEST_PYTHON = (3, 6)
CLOCK_WARNS = 30


def python_script(interpreter: str | None) -> str:
    """Prints the version of the Python that the survey would run on."""
    program = shlex.quote("import sys; print('%d.%d' % sys.version_info[:2])")
    attempts = (f"{shlex.join(argv)} -B -c {program} && exit" for argv in interpreters(interpreter))
    return "\n".join(attempts)


def parse_python(text: str) -> tuple[int, int] | None:
    found = re.search(r"^(\d{1,2})\.(\d{1,3})$", text, re.MULTILINE)
    return (int(found[1]), int(found[2])) if found else None


def parse_glance(text: str) -> Facts:
    """The node's system, its GPUs and its repositories, as if nothing were installed."""
    files = _parts(text)
    folders = [path.removesuffix("/class") for path in files if path.endswith("/class")]
    devices = [
        {
            "address": folder.rpartition("/")[2],
            "device": files.get(f"{folder}/device"),
            "class": files[f"{folder}/class"],
            "driver": None,
        }
        for folder in folders
    ]
    dnf = {path: files[path] for path in files if path.startswith(("/etc/yum", "/etc/dnf"))}
    machine = files.pop("machine", "").strip()
    site = RawSite(dnf_files=dnf).model_dump()
    seen = {"machine": machine, "files": files, "pci": devices, "site": site}
    try:
        return parse_survey(Survey.model_validate(NOTHING_SEEN | seen))
    except ValidationError:
        raise ParseError("its system cannot be identified") from None


def look_script(
    endpoints: Sequence[Endpoint], secrets: Mapping[str, str], authorities: str | None
) -> str:
    """Tries them all at once."""
    lines = [LOOK, *([f"trust {shlex.quote(authorities)}"] if authorities else [])]
    for number, each in enumerate(endpoints):
        proxy = each.proxy or ""
        for placeholder, secret in secrets.items():
            proxy = proxy.replace(placeholder, secret)
        lines.append(f"either {shlex.join((str(number), each.url, host_of(each.url), proxy))} &")
    lines.append("wait")
    for number in range(len(endpoints)):
        lines.append(f"printf '\\n{PART}{number}\\n'; head -c 4000 \"$folder/{number}.said\"")
    return "\n".join(lines)


def parse_looks(text: str, count: int) -> list[tuple[int | None, str]]:
    """For each endpoint, the HTTP status of its answer, or why there was none."""
    parts = _parts(text)
    if len(parts) != count:
        raise ParseError("its check of the repositories was cut short")
    return [_parse_look(said) for said in parts.values()]


def _parse_look(said: str) -> tuple[int | None, str]:
    if curl := re.search(r"^status (\d{3}) (\d{3})$", said, re.MULTILINE):
        status, tunnel = int(curl[1]), int(curl[2])
        if status:
            return status, ""
        if tunnel >= 400:
            return (407, "") if tunnel == 407 else (None, f"the proxy answers {tunnel}")
        return None, "".join(re.findall(r"^(?:curl: \(\d+\)|failed:) (.*)", said, re.MULTILINE)[:1])
    if "unexpected size" in said or "Hash Sum mismatch" in said:
        return 200, ""
    failed = re.search(r"^E: Failed to fetch \S+ +(.*?)(?: \[IP: .*)?$", said, re.MULTILINE)
    if failed is None:
        return None, " ".join(said.split())[:200] or f"no answer in {SECONDS} s"
    if answered := re.match(r"(\d{3})  ", failed[1]):
        return int(answered[1]), ""
    if tunnelled := re.search(r"from proxy: HTTP/\S+ (\d{3})", failed[1]):
        return (407, "") if tunnelled[1] == "407" else (None, f"the proxy answers {tunnelled[1]}")
    return None, failed[1]


def _parts(text: str) -> dict[str, str]:
    pieces = re.split(rf"\n{PART}(.*)\n", text)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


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
        version = parse_python(shell.ask(python_script(named), root).text)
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
            facts = parse_glance(shell.ask(GLANCE, root).text)
            node = Node(settings, facts, load_catalog())
        mirrored = shell.ask(MIRRORED, root).status == 0
        endpoints = connectivity.needed(node, surveys, mirrored)
        script = look_script(endpoints, target.secrets, settings.ca_certificate)
        ran = shell.ask(script, root, at_least=3 * SECONDS)
        answers = parse_looks(ran.text, len(endpoints))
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
