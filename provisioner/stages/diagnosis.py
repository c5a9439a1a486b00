"""Explain a connection or a step that failed."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from provisioner.checks.evidence import kernel_said, lost_fix
from provisioner.checks.module_refused import last_attempt, load_refusal
from provisioner.errors import ParseError
from provisioner.node import failure_logs
from provisioner.node.packages.downloads import STALLED
from provisioner.outcome import Finding, State, error, warning
from provisioner.stages.detached import was_cut_short
from provisioner.stages.outcomes import end, end_in_step, with_mismatch
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.survey.raw import shaped
from provisioner.value import Value
from provisioner.wording import excerpt

AGAIN = "then run provision again: it carries on from where the node stands."
LOCKED = (
    r"Could not get lock|Unable to acquire the dpkg frontend lock|lock (?:was|is) locked by"
    r"|already locked by|Waiting for process with pid|can't create transaction lock"
    r"|Failed to obtain the transaction lock"
)
FULL = (
    r"At least \d+MB more space needed|needs \d+[KM]B(?: more space)? on the"
    r"|You don't have enough free space in|No space left on device|Disk quota exceeded"
)
CONFLICT = (
    r"^ *\S* *:? (?:Pre)?(?:Depends|Breaks|Conflicts): |trying to overwrite '|^ ?Problem(?: \d+)?: "
    r"|^ +- (?:nothing provides|package .* (?:conflicts with|requires|is filtered out))"
    r"|conflicts (?:with file from package|between attempted installs)"
)
BAD_SIGNATURE = (
    r"NO_PUBKEY \w+|EXPKEYSIG|Missing key [0-9A-F]+|Public key for \S+ is not (?:installed|trusted)"
    r"|GPG signature verification error|but they are not correct for this package"
    r"|Import of key\(s\) didn't help|Package \S+ is not signed|GPG check FAILED"
)
WRONG_COMPILER = (
    r"error: unrecognized (?:command.line option|argument)|error: .*GCC plugin"
    r"|incompatible gcc/plugin versions|gcc-\d+: (?:command )?not found|[Cc]ompiler version check"
)
NO_HEADERS = r"Your kernel headers for kernel \S+ cannot be found|Unable to find the kernel source"
SOURCE_LOST = r"Could not locate dkms\.conf file|^File: .*dkms\.conf| is broken!"
FAILED_LOAD = r"could not insert 'nvidia|Unable to load the kernel module"
# What ssh or sudo says, and the finding that it means.
ACCESS_FAILURES = (
    (
        r"HOST IDENTIFICATION HAS CHANGED|Host key for .* has changed",
        "host-key-changed",
        "The node's SSH host key is not the one on record.",
        "Find out what answers at its address. If the node was reinstalled, `provision doctor` "
        "shows its new key, and the `ssh-keygen -R` that removes the old one.",
    ),
    (
        r"Host key verification failed",
        "host-key-unknown",
        "The node's SSH host key is not on record.",
        "`provision doctor` shows its fingerprint, and with --accept-host-keys records it.",
    ),
    (
        r"Permission denied \(|Permission denied, please|Invalid/incorrect password",
        "ssh-login-refused",
        "The node refused the SSH login.",
        "Give the right user with -u or ansible_user, and its key with --private-key.",
    ),
    (
        r"Could not resolve hostname",
        "node-unreachable",
        "The node's name does not resolve.",
        "Correct it in the inventory, or give its address in ansible_host.",
    ),
    (
        r"Missing \w+ password|a password is required",
        "sudo-refused",
        "sudo wants a password.",
        "Run again with -K, or set ansible_become_password in a vault.",
    ),
    (
        r"Incorrect \w+ password|Sorry, try again|Duplicate become password prompt",
        "sudo-refused",
        "sudo refused the password.",
        "Give the login user's password with -K.",
    ),
    (
        r"not in the sudoers|is not allowed to|must have a tty|sudo: (command )?not found",
        "sudo-refused",
        "The login user cannot become root through sudo.",
        "Log in as root, or install sudo and allow the user every command without a terminal.",
    ),
)
TELLING_LINES = (
    r"^(?:E: |dpkg: error|Error!|ERROR|modprobe: |Job for |Consult |Error: \S|error: |Error in "
    r"|dracut(?:\[[EF]\])?: (?!\*)|dracut-install: |update-initramfs: failed|Killed$|Curl error)"
)
# nvidia-installer's last word on every failure.
SAYS_NOTHING = re.compile(r"^ERROR: Installation has failed.*", re.MULTILINE)
UNIT = re.compile(
    r"(?:Job for|Unable to \w+ service|Failed to \w+) ([\w@][\w@.-]*)"
    r"|(?<![\w@.-])([\w@][\w@.-]*\.service) did not start"
)


class FailureLogs(Value):
    """What `provisioner.node.failure_logs` found."""

    log: str | None = None
    errors: tuple[str, ...] = ()
    journals: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    kernel: tuple[str, ...] = ()
    lock_holder: str | None = None


def lines_with(pattern: str, text: str, most: int = 3) -> str:
    """The first few lines that match, joined into one."""
    found = (line for line in text.splitlines() if re.search(pattern, line))
    return excerpt("\n".join(dict.fromkeys(found)), most)


def known_causes(output: str, logs: FailureLogs) -> Iterator[Finding]:
    """What the program's output and the node's logs show, the root cause first.

    A full disk also fails a build, and a failed build fails its package.
    """
    journals = [line for lines in logs.journals.values() for line in lines]
    text = "\n".join((*journals, output, *logs.errors))
    if re.search(FULL, text):
        said = lines_with(rf"{FULL}|^update-initramfs: failed for", text)
        fix = f"Make room (`df -h / /boot /var`; old kernels are often what fills /boot), {AGAIN}"
        yield error("disk-full", f"The node ran out of disk space: {said}", fix)
    if said := lines_with(STALLED, output):
        fix = f"Check the node's mirrors and its proxy, {AGAIN}"
        yield error("repo-unreachable", f"The node cannot get its packages: {said}.", fix)
    if said := lines_with(NO_HEADERS, text):
        fix = f"Install that kernel's headers again, {AGAIN}"
        yield error("kernel-headers-unavailable", f"The module cannot be built: {said}", fix)
    if said := lines_with(WRONG_COMPILER, text):
        yield error(
            "compiler-mismatch",
            f"The module cannot be built with this compiler: {said}",
            "Run provision again, which now sees which gcc built the kernel. If that fails too, "
            "install the compiler that CONFIG_CC_VERSION_TEXT names in the kernel's config.",
        )
    if re.search(FAILED_LOAD, text):
        yield _failed_load(text, logs)
    if said := lines_with(SOURCE_LOST, text):
        fix = f"Remove that version's folder under /var/lib/dkms, {AGAIN}"
        yield error("module-not-built", f"DKMS has lost a module's source: {said}", fix)
    if logs.log and logs.log.endswith("make.log"):
        yield build_failure(logs.log, list(logs.errors))
    elif said := lines_with(r": (?:fatal )?error: |^ERROR: modpost: ", "\n".join(logs.errors)):
        yield build_failure(logs.log or "", [said], builder="nvidia-installer")
    if said := lines_with(CONFLICT, output):
        fix = f"Remove or update the packages that it names, {AGAIN}"
        yield error("package-conflict", f"The packages cannot be installed: {said}", fix)
    # apt goes on past a repository that it can only warn of.
    harmless = re.search(r"^W: ", output, re.MULTILINE) and "is not signed" not in output
    if not harmless and (said := lines_with(BAD_SIGNATURE, output)):
        fix = f"Give that repository its current key, or disable it if it is not needed, {AGAIN}"
        yield error("repo-key-rotated", f"A repository's signature was not accepted: {said}", fix)
    # apt also says so while it waits for a lock that it then gets.
    tail = "\n".join(output.strip().splitlines()[-8:])
    if said := lines_with(rf"^(?!Waiting for cache lock).*(?:{LOCKED})", tail):
        held = f"{logs.lock_holder} holds" if logs.lock_holder else "Another program held"
        fix = "Let it finish, or raise provision_package_lock_timeout, and run provision again."
        yield error("package-manager-busy", f"{held} the package manager's lock: {said}", fix)


def build_failure(log: str, lines: list[str], builder: str = "DKMS") -> Finding:
    errors = [line for line in lines if re.search(r"error|denied|not found|No such", line, re.I)]
    cause = excerpt("\n".join(errors or lines).replace(log.removesuffix("make.log"), ""), lines=2)
    return error(
        "module-not-built",
        f"{builder} could not build the module: {cause or 'its log is empty.'}",
        f"See {log} on the node. An error in the driver's own source means that it does not suit "
        "this kernel: try another provision_driver_version or provision_driver_modules.",
    )


def _failed_load(text: str, logs: FailureLogs) -> Finding:
    """modprobe's first line has the cause. The later ones are of the install command around it."""
    said = lines_with(FAILED_LOAD, text, most=1)
    kernel = last_attempt(logs.kernel)
    refusal = load_refusal((*kernel, said))
    taken = lines_with(r"probe routine was not called|already bound to", "\n".join(kernel))
    if taken and (refusal is None or refusal.code == "module-load-refused"):
        fix = "Run provision with --reboot, which keeps nouveau from taking the GPUs at boot."
        return error("nouveau-bound", f"Another driver holds the GPUs: {taken}", fix)
    if refusal:
        return refusal
    return error(
        "module-load-refused",
        f"The kernel refused the NVIDIA module: {said}{kernel_said(*kernel[-1:])}",
        f"Remove the cause, which `dmesg` on the node shows, {AGAIN}",
    )


def access_failure(text: str) -> Finding | None:
    for pattern, code, message, fix in ACCESS_FAILURES:
        if re.search(pattern, text):
            return error(code, message, fix)
    return None


def connection_failure(text: str) -> Finding:
    # With -vvv ssh adds its debug lines. Without the address, alike nodes are shown as a group.
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("debug")]
    cause = re.sub(r"^.*connect to host \S+ port \d+: ", "", lines[-1] if lines else "no answer")
    return access_failure(text) or error(
        "node-unreachable",
        f"The node cannot be reached: {excerpt(cause)}",
        "Check that it is up. `provision doctor` shows where the connection fails.",
    )


def build_log(result: Mapping[str, Any]) -> str | None:
    """The log, or a pattern for it, of the build that failed."""
    failed, output = _failed_part(result)
    if "nvidia-installer.log" in output:
        return failure_logs.INSTALLER_LOG
    if match := re.search(r"[Cc]onsult (/var/lib/dkms/\S+/make\.log)", output):
        return match[1]
    # The driver role's check, after a build whose failure was not passed on.
    is_check = list(failed.get("cmd", ()))[:2] == ["dkms", "status"]
    return failure_logs.BUILD_LOGS if is_check else None


def failed_units(result: Mapping[str, Any]) -> list[str]:
    failed, output = _failed_part(result)
    found = UNIT.findall(f"{output}\n{failed.get('msg', '')}")
    names = ("".join(groups).rstrip(".") for groups in found)
    units = (name for name in names if name.endswith((".service", ".socket", ".path")))
    return list(dict.fromkeys(units))[:3]


def _failed_part(result: Mapping[str, Any]) -> tuple[Mapping[str, Any], str]:
    """The result of the loop item that failed, and all that its command printed."""
    failed = next((item for item in result.get("results", ()) if item.get("failed")), result)
    streams = ("stdout", "module_stdout", "stderr", "module_stderr")
    output = "\n".join(str(failed.get(name) or "") for name in streams)
    # nvidia-installer wraps its messages, and indents what follows.
    output = re.sub(
        r"^ERROR: .*(?:\n {7}\S.*)+", lambda m: " ".join(m[0].split()), output, flags=re.MULTILINE
    )
    return failed, re.sub(r"://[^/\s]*@", "://", output)


def step_failure(task: str, result: Mapping[str, Any], logs: FailureLogs | None = None) -> Finding:
    """From the result of a failed Ansible task, and what the node's logs add."""
    failed, output = _failed_part(result)
    message, logs = str(failed.get("msg", "")), logs or FailureLogs()
    if failed.get("rebooted"):
        return error(
            "reboot-timeout",
            "The node did not come back from its reboot in time.",
            "Look at its console. If it is only slow, raise provision_reboot_timeout.",
        )
    known = next(known_causes(f"{output}\n{message}", logs), None)
    if known:
        return known
    if build_log(result) == failure_logs.BUILD_LOGS:
        state = excerpt(output) or "it has no NVIDIA module"
        return error(
            "module-not-built",
            f"DKMS has not installed the module for kernel {failed.get('item')}: {state}",
            "Run provision again, which builds it and says why if that fails.",
        )
    cause = (
        _from_journals(logs)
        or lines_with(TELLING_LINES, SAYS_NOTHING.sub("", output))
        or excerpt(str(failed.get("stderr") or ""))
        or last_line(str(failed.get("module_stderr") or failed.get("module_stdout") or ""))
        or excerpt(message)
    )
    return error(
        "step-failed",
        f'The step "{failed.get("step") or task}" failed: {cause}',
        "The log has its whole output. Remove the cause and run provision again: it carries on "
        "from where the node stands.",
    )


def last_line(text: str) -> str:
    return excerpt("".join(text.strip().splitlines()[-1:]))


def _from_journals(logs: FailureLogs) -> str:
    """Why a unit did not start. systemctl itself only says where to look."""
    for unit, lines in logs.journals.items():
        text = "\n".join(lines)
        said = lines_with(r"(?i)error|fatal|failed|cannot|unable|not found|n't match", text, most=2)
        if said or text.strip():
            return f"{unit} did not start: {said or last_line(text)}"
    return ""


def diagnose(record: Record, task: str, result: Mapping[str, Any], call: RemoteCall) -> Record:
    """End the run for a node whose task has failed, with the cause from the node's logs."""
    if result.get("rebooted") is False:  # which says nothing against the change
        said = excerpt(str(result.get("msg", ""))).rstrip(".")
        finding = warning(
            "reboot-refused",
            f"The node refused to reboot. {said}.",
            "See `systemd-inhibit --list` on it, and run provision again when nothing forbids it.",
        )
        return end(with_mismatch(record), State.REBOOT_NEEDED, finding)
    logs = None
    where = {"log": build_log(result) or "", "units": failed_units(result)}
    if not result.get("rebooted"):
        with contextlib.suppress(RemoteError, ParseError):  # then the step's own words must do
            answer = call(failure_logs.look, where, record.settings.survey_timeout)
            logs = shaped(FailureLogs, answer)
    record = record.changed(cut_short=was_cut_short(result))
    finding = step_failure(task, result, logs)
    if finding.code == "gpu-missing" and record.facts:
        finding = finding.model_copy(update={"fix": lost_fix(record.facts)})
    return end_in_step(record, finding)
