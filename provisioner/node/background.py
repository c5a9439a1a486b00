"""Work in a process of its own, which the controller follows from call to call.

So the controller can show progress, and can stop it. Work that is followed, such as a download or
a measurement, changes nothing, so it ends as soon as nobody wants it.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import time
from typing import Callable, Iterator

from provisioner.node.system import Json, modified, read, replacing, run, until

SCOPE = "provision-run-"
"""How the names of our own scopes begin."""
ABANDONED = 120
"""The seconds without a call after which the controller counts as gone."""


def follow(
    folder: str,
    id: str,
    work: Callable[[], Json],
    progress: Callable[[], Json],
    seconds: int,
    patience: int = ABANDONED,
) -> Json:
    """Begin `work`, unless a call with this id has, and wait for it. An earlier id's work ends.

    Returns its `progress`, and once it is over also its `answer` or its `failure`.
    """
    os.makedirs(folder, mode=0o700, exist_ok=True)
    _save(f"{folder}/wanted", {"id": id})
    with _lock(folder) as lock:
        if _load(f"{folder}/state").get("id") != id:
            if not take(lock, fcntl.LOCK_EX, seconds):
                return {}
            _save(f"{folder}/state", {"id": id})
            if os.fork() == 0:
                _work(folder, id, work, progress, patience)
    with _lock(folder) as lock:
        is_over = take(lock, fcntl.LOCK_SH, seconds)
    state = _load(f"{folder}/state")
    state.pop("id", None)
    if not is_over:
        return {key: value for key, value in state.items() if key not in ("answer", "failure")}
    shutil.rmtree(folder, ignore_errors=True)
    return state if "answer" in state else {"failure": "its process was killed", **state}


def stop(folder: str, seconds: int) -> bool:
    """Whether the work has ended."""
    has_ended = True
    with contextlib.suppress(FileNotFoundError):
        _save(f"{folder}/wanted", {})
        with _lock(folder) as lock:
            has_ended = take(lock, fcntl.LOCK_SH, seconds)
    shutil.rmtree(folder, ignore_errors=True)
    return has_ended


def _work(
    folder: str, id: str, work: Callable[[], Json], progress: Callable[[], Json], patience: int
) -> None:
    """Never returns."""

    def report(*_: object) -> None:
        silence = time.time() - (modified(f"{folder}/wanted") or 0)
        if _load(f"{folder}/wanted").get("id") != id or silence > patience:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise SystemExit
        _save(f"{folder}/state", dict(progress(), id=id))

    try:
        detach()
        signal.signal(signal.SIGALRM, report)
        signal.setitimer(signal.ITIMER_REAL, 0.5, 1)
        try:
            ending: Json = {"answer": work()}
        except Exception as failure:
            ending = {"failure": f"{type(failure).__name__}: {failure}"}
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        _save(f"{folder}/state", dict(progress(), id=id, **ending))
    finally:
        os._exit(0)


def detach() -> None:
    """Let a forked process outlive the connection of the call that made it."""
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
    _enter_own_scope()


def _enter_own_scope() -> None:
    """logind may end all that is in a session's scope, so this process gets a scope of its own."""
    if not os.path.isdir("/run/systemd/system"):
        return
    pid = str(os.getpid())
    unit = f"{SCOPE}{pid}.scope"
    manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1"]
    method = ["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"]
    properties = ["2", "PIDs", "au", "1", pid, "Description", "s", "A step of provision"]
    if run(["busctl", "call", *manager, *method, unit, "fail", *properties, "0"])["status"] == 0:
        until(lambda: unit in (read("/proc/self/cgroup") or unit), 10, pause=0.01)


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


@contextlib.contextmanager
def _lock(folder: str) -> Iterator[int]:
    """A process that is forked while this is taken holds it until it ends."""
    with open(f"{folder}/lock", "a") as file:
        yield file.fileno()


def _load(path: str) -> Json:
    loaded: Json = json.loads(read(path) or "{}")
    return loaded


def _save(path: str, content: Json) -> None:
    with replacing(path, durable=False) as file:
        file.write(json.dumps(content).encode("ascii"))
