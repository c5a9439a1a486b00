"""Carry out acts in a process that outlives the connection, and wait for it.

That process holds the lock of the journal's entry `run`. So an entry whose lock is free is of work
that was cut short. The acts and the secrets are only in its memory.
"""

import contextlib
import fcntl
import json
import os
import signal
import time
from typing import Dict, List, Optional

from provisioner.node import acts, journal, verification
from provisioner.node.system import Json, read, run

SUBJECT = "run"
FORMAT = 1
# An image gets a new /run at each visit.
RESULTS = {False: "/run/provision-run.json", True: "/var/tmp/provision-run.json"}


def start(
    id: str,
    title: str,
    todo: List[Json],
    undo: List[Json],
    environment: Dict[str, str],
    seconds: int,
    in_image: bool = False,
) -> Json:
    """As `wait`, having begun the work unless an earlier call with this id has."""
    os.umask(0o022)
    try:
        os.makedirs(journal.FOLDER, mode=0o700, exist_ok=True)
        lock = os.open(journal.lock_of(SUBJECT), os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            if not take(lock, fcntl.LOCK_EX, seconds):
                return {"state": "running" if _noted() == id else "queued"}
            if _noted() != id and _results(id, in_image) is None:
                if not in_image and any(act.get("changes", True) for act in todo):
                    verification.owe()
                journal.save(SUBJECT, {"format": FORMAT, "id": id, "title": title})
                child = os.fork()
                if child == 0:
                    _work(id, todo, undo, environment, in_image)
                if in_image:  # where every process ends with this one
                    os.waitpid(child, 0)
        finally:
            os.close(lock)
    except OSError as failure:
        return {"state": "done", "results": [{"rc": 1, "failed": True, "stderr": str(failure)}]}
    return wait(id, seconds, in_image)


def wait(id: Optional[str], seconds: int, in_image: bool = False) -> Json:
    """The `state` is running, done (with `results`) or lost."""
    with contextlib.suppress(FileNotFoundError), open(journal.lock_of(SUBJECT)) as lock:
        if not take(lock.fileno(), fcntl.LOCK_SH, seconds):
            return {"state": "running"}
    results = _results(id, in_image)
    return {"state": "lost"} if results is None else {"state": "done", "results": results}


def forget() -> None:
    """Leave nothing in an image."""
    for path in (RESULTS[True], journal.lock_of(SUBJECT)):
        with contextlib.suppress(OSError):
            os.unlink(path)
    with contextlib.suppress(OSError):
        os.rmdir(journal.FOLDER)


def _noted() -> Optional[str]:
    return (journal.load(SUBJECT) or {}).get("id")


def _results(id: Optional[str], in_image: bool) -> Optional[List[Json]]:
    with contextlib.suppress(ValueError):
        results: Optional[List[Json]] = json.loads(read(RESULTS[in_image]) or "{}").get(id)
        return results
    return None


def take(lock: int, kind: int, seconds: int) -> bool:
    def expire(*_: object) -> None:
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, expire)
    try:
        signal.alarm(max(seconds, 1))
        fcntl.flock(lock, kind)
    except TimeoutError:
        return False
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)
    return True


def _work(
    id: str, todo: List[Json], undo: List[Json], environment: Dict[str, str], in_image: bool
) -> None:
    """Never returns."""
    try:
        leave_connection()
        results = acts.perform(todo, undo, environment)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(RESULTS[in_image])
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(RESULTS[in_image], flags, 0o600), "w") as file:
            json.dump({id: results}, file)
        journal.clear(SUBJECT)
    finally:
        os._exit(0)


def leave_connection() -> None:
    """For a forked process, which then outlives the call that made it."""
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
    _leave_session()


def _leave_session() -> None:
    """logind may end all that is in a session's scope, so this process gets a scope of its own."""
    if not os.path.isdir("/run/systemd/system"):
        return
    pid = str(os.getpid())
    unit = f"provision-run-{pid}.scope"
    manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1"]
    method = ["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"]
    properties = ["2", "PIDs", "au", "1", pid, "Description", "s", "A step of provision"]
    if run(["busctl", "call", *manager, *method, unit, "fail", *properties, "0"])["status"] == 0:
        end = time.monotonic() + 10
        while unit not in (read("/proc/self/cgroup") or unit) and time.monotonic() < end:
            time.sleep(0.01)
