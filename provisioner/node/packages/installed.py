"""Collect the state of the package manager: its locks, and a transaction that was cut short."""

import base64
import contextlib
import os
import re
import time
from typing import Dict, List, Optional, Sequence

from provisioner.node import journal, system
from provisioner.node.packages import managers
from provisioner.node.system import Json, has_program, matches, modified, process_name, read, run

MOST_KEYRING_BYTES = 64 * 1024
SUBJECT = "transaction"
FORMAT = 1
DOCKER = ("docker.io", "docker-ce")


def _locker(path: str, locks: str) -> Optional[str]:
    """The process id, which is -1 for a lock of an open file description."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    if f":{stat.st_ino} " not in locks:
        return None
    held = rf"^\d+: \w+ +\w+ +\w+ +(-?\d+) \w+:\w+:{stat.st_ino} "
    match = re.search(held, locks, re.MULTILINE)
    return match.group(1) if match else None


def kernel_locks() -> str:
    """Each reading waits for the kernel, so a survey makes one and hands it on."""
    return read("/proc/locks") or ""


def _writer(lock: str) -> Optional[str]:
    """The process in one of dnf's locks. After a power cut another can have its number."""
    pid = (read(lock) or "").strip()
    fields = system.process_status(pid) if pid.isdigit() else []
    if not fields:
        return None
    is_younger = system.start_time(fields) > (modified(lock) or 0) + 2
    return None if is_younger and not re.match("dnf|yum", process_name(pid)) else pid


def drop_stale_locks() -> None:
    """dnf itself would wait for any process that has the id in a lock's file."""
    for lock in matches(*managers.current().pid_files):
        if (read(lock) or "").strip() and not _writer(lock):
            with contextlib.suppress(OSError):
                os.unlink(lock)


def lock_holder(locks: Optional[str] = None) -> Optional[str]:
    holders = list(filter(None, map(_writer, matches(*managers.current().pid_files))))
    locks = kernel_locks() if locks is None else locks
    holders += filter(None, (_locker(path, locks) for path in managers.current().locks))
    if not holders:
        return None
    name = process_name(holders[0])
    return f"{name} (process {holders[0]})" if name else "a process that cannot be seen"


def dpkg_state(locks: str) -> Json:
    """Whether dpkg's lock is held, and how apt's last transaction began and ended."""
    last = (read("/var/log/apt/history.log") or "").rpartition("Start-Date:")[2]
    command = re.search(r"^Commandline: (\S+ \S*)", last, re.MULTILINE)
    failed = bool(last) and ("\nError:" in last or "\nEnd-Date:" not in last)
    return {
        "half_done": failed and bool(run(["dpkg", "--audit"])["stdout"].strip()),
        "locked": _locker(managers.DPKG_LOCK, locks) is not None,
        "last_command": command.group(1) if command else None,
        "last_failed": failed,
    }


def half_installed() -> List[str]:
    """The packages that dpkg has begun and not finished, its journal included."""
    begun = r"\nStatus: \w+ \w+ (?:half-installed|unpacked|half-configured)$"
    journal = matches("/var/lib/dpkg/updates/[0-9]*")
    if not (journal or re.search(begun, read("/var/lib/dpkg/status") or "", re.MULTILINE)):
        return []
    listing = run(["dpkg-query", "--show", "--showformat", "${Package} ${db:Status-Status}\n"])
    return re.findall(r"^(\S+) (?:half-\w+|unpacked)$", listing["stdout"], re.MULTILINE)


def keyrings(files: Dict[str, str]) -> Dict[str, str]:
    """In base64: the public keys that apt trusts, apart from the distribution's own."""
    sources = "".join(text for path, text in files.items() if path.startswith("/etc/apt/sources"))
    paths = re.findall(r"signed-by[=:] *(/[^\s\],]+)", sources, re.IGNORECASE)
    found = {}
    for path in {*paths, *matches("/etc/apt/trusted.gpg", "/etc/apt/trusted.gpg.d/*")}:
        if not re.search(r"/(debian|ubuntu)-(archive|keyring|pro)", path):
            data = system.read_bytes(path, MOST_KEYRING_BYTES)
            if data is not None:
                found[path] = base64.b64encode(data).decode()
    return found


def begin(operations: Sequence[Json]) -> bool:
    """Note a transaction in the journal. False if it finishes one that an earlier run began."""
    drop_stale_locks()
    earlier = journal.load(SUBJECT) or {}
    words = [word for operation in operations for word in operation.get("argv", ())]
    entry = {"format": FORMAT, "since": int(time.time()), **earlier}
    entry["runfile"] = earlier.get("runfile") or any(word.endswith(".run") for word in words)
    entry["docker"] = earlier.get("docker") or any(word in DOCKER for word in words)
    journal.save(SUBJECT, entry)
    return not earlier


def owes_docker() -> bool:
    """Whether Docker's install stopped after containerd, which would pass for the node's engine."""
    wanted = (journal.load(SUBJECT) or {}).get("docker")
    return bool(wanted) and has_program("containerd") and not has_program("dockerd")


def end() -> None:
    managers.current().flush()
    journal.clear(SUBJECT)


def rpms(entry: Json) -> List[Json]:
    """For the survey: each installed version of the rpms that have arrived since `entry` began."""
    since = entry.get("since")
    return managers.current().arrivals(since) if isinstance(since, int) else []
