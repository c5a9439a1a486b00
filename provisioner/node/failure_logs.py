"""Read the logs that say why a step failed."""

import re
from typing import List

from provisioner.node import module
from provisioner.node.packages import installed
from provisioner.node.system import Json, matches, modified, run

INSTALLER_LOG = "/var/log/nvidia-installer.log"
BUILD_LOGS = "/var/lib/dkms/nvidia*/*/build/make.log"


def look(log: str, units: List[str]) -> Json:
    """`log` is a pattern: the newest file that matches is read."""
    path = max(matches(log), key=lambda each: modified(each) or 0, default=None) if log else None
    kernel = run(["dmesg", "--notime"])["stdout"].splitlines()
    return {
        "log": path,
        "errors": module.build_errors(path) if path else [],
        "journals": {unit: _journal(unit) for unit in units},
        "kernel": [
            line for line in kernel if re.search(r"NVRM|nvidia|is rejected|Lockdown: ", line)
        ][-40:],
        "lock_holder": installed.lock_holder(),
    }


def _journal(unit: str) -> List[str]:
    """What the unit printed in its last run, else what systemd has said of it."""
    last_run = run(["systemctl", "show", "--value", "--property=InvocationID", "--", unit])
    journalctl = ["journalctl", "--boot", "--quiet", "--output=cat", "--lines=30"]
    own = run([*journalctl, "_SYSTEMD_INVOCATION_ID=" + last_run["stdout"].strip()])["stdout"]
    lines: List[str] = (own or run([*journalctl, "--unit=" + unit])["stdout"]).splitlines()
    return lines
