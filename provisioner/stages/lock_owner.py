"""Who runs a playbook, and whether that run is still alive."""

import contextlib
import getpass
import hashlib
import os
import socket
import uuid
from datetime import UTC, datetime
from pathlib import Path

from provisioner.value import Value


class Process(Value):
    machine: str
    """Empty if the controller has no id."""
    boot: str
    namespace: str
    pid: int
    started: str


class LockOwner(Value):
    run: str
    operator: str
    since: datetime
    process: Process


def operator(user: str | None = None) -> str:
    with contextlib.suppress(KeyError, OSError):
        user = user or os.environ.get("SUDO_USER") or getpass.getuser()
    return f"{user or os.getuid()}@{socket.gethostname()}"


def new_owner(pid: int, user: str | None = None) -> LockOwner:
    now = datetime.now(UTC).replace(microsecond=0)
    return LockOwner(
        run=uuid.uuid4().hex, operator=operator(user), since=now, process=_process(pid)
    )


def is_alive(process: Process) -> bool | None:
    """None where it ran on another machine, or in another PID namespace on this one."""
    here = _process(process.pid)
    if here.boot and (here.boot, here.namespace) == (process.boot, process.namespace):
        return here.started == process.started if here.started else _is_hidden(process.pid)
    rebooted = here.machine and here.machine == process.machine and here.boot != process.boot
    return False if rebooted else None


def _is_hidden(pid: int) -> bool:
    """/proc can be mounted so that it hides other users' processes."""
    try:
        os.kill(pid, 0)
    except PermissionError:
        return not Path(f"/proc/{pid}").exists()
    except (OSError, OverflowError):
        pass
    return False


def _process(pid: int) -> Process:
    machine, namespace = _read("/etc/machine-id"), ""
    with contextlib.suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    # The name, in brackets, can hold anything.
    state, *fields = _read(f"/proc/{pid}/stat").rpartition(")")[2].split() or ["Z"]
    return Process(
        machine=machine
        and hashlib.sha256(f"{socket.gethostname()} {machine}".encode()).hexdigest(),
        boot=_read("/proc/sys/kernel/random/boot_id"),
        namespace=namespace,
        pid=pid,
        started="" if state == "Z" else fields[18],
    )


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""
