"""Explain a connection or a step that failed."""

import re
from collections.abc import Mapping
from typing import Any

from provisioner.outcome import Finding, error
from provisioner.wording import excerpt

# What ssh or sudo says, and the finding that it means.
ACCESS_FAILURES = (
    (
        r"HOST IDENTIFICATION HAS CHANGED|Host key for .* has changed",
        "host-key-changed",
        "The node's SSH host key is not the one on record.",
        "If the node was reinstalled, remove the old key with `ssh-keygen -R` and record the new "
        "one. If not, find out what answers at its address.",
    ),
    (
        r"Host key verification failed",
        "host-key-unknown",
        "The node's SSH host key is not on record.",
        "Log in once with ssh and check the fingerprint, or add the key to ~/.ssh/known_hosts.",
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
TELLING_LINES = re.compile(
    r"^(?: \S+ : Depends|E: |dpkg: error|Error!|ERROR|modprobe: |Job for |Consult ).*", re.M
)


def access_failure(text: str) -> Finding | None:
    for pattern, code, message, fix in ACCESS_FAILURES:
        if re.search(pattern, text):
            return error(code, message, fix)
    return None


def connection_failure(text: str) -> Finding:
    # With -vvv ssh adds its debug lines. Without the address, alike nodes are shown as a group.
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("debug")]
    cause = re.sub(r".*connect to host \S+ port \d+: ", "", lines[-1] if lines else "no answer")
    return access_failure(text) or error(
        "node-unreachable",
        f"The node cannot be reached: {excerpt(cause)}",
        "Check that it is up, and that ssh reaches it with the inventory's address and port.",
    )


def build_log(result: Mapping[str, Any]) -> str | None:
    """The log that DKMS points to when a build fails."""
    match = re.search(r"Consult (/var/lib/dkms/\S+/make\.log)", _failed_part(result)[1])
    return match[1] if match else None


def build_failure(log: str, lines: list[str]) -> Finding:
    errors = [line for line in lines if re.search(r"error|denied|not found|No such", line, re.I)]
    cause = excerpt("\n".join(errors or lines).replace(log.removesuffix("make.log"), ""), lines=2)
    return error(
        "module-not-built",
        f"DKMS could not build the module: {cause or 'its log is empty.'}",
        f"See {log} on the node. An error in the driver's own source means that it does not suit "
        "this kernel: try another provision_driver_version or provision_driver_modules.",
    )


def _failed_part(result: Mapping[str, Any]) -> tuple[Mapping[str, Any], str]:
    """The result of the loop item that failed, and all that its command printed."""
    failed = next((item for item in result.get("results", ()) if item.get("failed")), result)
    return failed, f"{failed.get('stdout', '')}\n{failed.get('stderr', '')}"


def step_failure(task: str, result: Mapping[str, Any]) -> Finding:
    """From the result of a failed Ansible task."""
    failed, output = _failed_part(result)
    message = str(failed.get("msg", ""))
    if failed.get("rebooted"):
        return error(
            "reboot-timeout",
            "The node did not come back from its reboot in time.",
            "Look at its console. If it is only slow, raise provision_reboot_timeout.",
        )
    telling = "\n".join(dict.fromkeys(TELLING_LINES.findall(output)))
    cause = excerpt(telling) or excerpt(str(failed.get("stderr", ""))) or excerpt(message)
    return error(
        "step-failed",
        f'The step "{task}" failed: {cause}',
        "The log has its whole output. Remove the cause and run provision again: it carries on "
        "from where the node stands.",
    )
