"""Carry out operations in a process that outlives the connection, and wait for it.

That process holds the lock of the journal's entry `run`. So an entry whose lock is free is of work
that was cut short. The operations and the secrets are only in its memory.

A download gets a process of its own too, so that the controller can show progress and can stop it.
It changes nothing, so it ends as soon as nobody wants it.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import time
from typing import Callable, Dict, Iterator, List, Optional

from provisioner.node import journal, operations
from provisioner.node.packages import downloads
from provisioner.node.system import Json, discard, modified, read, replacing, run, until

SUBJECT = "run"
FORMAT = 1
# An image gets a new /run at each remote call.
RESULTS = {False: "/run/provision-run.json", True: "/var/tmp/provision-run.json"}
DOWNLOAD_FOLDER = "/run/provision-download"
ABANDONED = 120
"""The seconds without a call after which the controller counts as gone."""


def start(
    id: str,
    title: str,
    todo: List[Json],
    undo: List[Json],
    environment: Dict[str, str],
    seconds: int,
    in_image: bool = False,
) -> Json:
    """Begin the work, unless an earlier call with this id has, and then `wait` for it."""
    os.umask(0o022)
    try:
        os.makedirs(journal.FOLDER, mode=0o700, exist_ok=True)
        lock = os.open(journal.lock_of(SUBJECT), os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            if not take(lock, fcntl.LOCK_EX, seconds):
                return {"state": "running" if _started_id() == id else "queued"}
            if _started_id() != id and _results(id, in_image) is None:
                if not in_image and any(operation.get("changes", True) for operation in todo):
                    journal.owe_verification()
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
    """Remove what `start` has left in a software image."""
    for path in (RESULTS[True], journal.lock_of(SUBJECT)):
        with contextlib.suppress(OSError):
            os.unlink(path)
    with contextlib.suppress(OSError):
        os.rmdir(journal.FOLDER)


def _started_id() -> Optional[str]:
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
        _detach()
        results = operations.perform(todo, undo, environment)
        discard(RESULTS[in_image])
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(RESULTS[in_image], flags, 0o600), "w") as file:
            json.dump({id: results}, file)
        journal.clear(SUBJECT)
    finally:
        os._exit(0)


def _detach() -> None:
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
    unit = f"provision-run-{pid}.scope"
    manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1"]
    method = ["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"]
    properties = ["2", "PIDs", "au", "1", pid, "Description", "s", "A step of provision"]
    if run(["busctl", "call", *manager, *method, unit, "fail", *properties, "0"])["status"] == 0:
        until(lambda: unit in (read("/proc/self/cgroup") or unit), 10, pause=0.01)


def follow_download(id: str, work: Callable[[], Json], seconds: int) -> Json:
    """Begin `work`, unless a call with this id has. An earlier id's work ends.

    Returns the bytes `received`, and once it is over its `answer` or its `failure`.
    """
    os.makedirs(DOWNLOAD_FOLDER, mode=0o700, exist_ok=True)
    _save("wanted", {"id": id})
    with _lock() as lock:
        if _load("state").get("id") != id:
            if not take(lock, fcntl.LOCK_EX, seconds):
                return {"received": 0}
            _save("state", {"id": id, "received": 0})
            if os.fork() == 0:
                _download(id, work)
    with _lock() as lock:
        is_over = take(lock, fcntl.LOCK_SH, seconds)
    state = _load("state")
    state.pop("id", None)
    if not is_over:
        return {"received": state.get("received", 0)}
    shutil.rmtree(DOWNLOAD_FOLDER, ignore_errors=True)
    return state if "answer" in state else {"failure": "its process was killed", **state}


def stop_download(seconds: int) -> Json:
    with contextlib.suppress(FileNotFoundError):
        _save("wanted", {})
        with _lock() as lock:
            take(lock, fcntl.LOCK_SH, seconds)
    shutil.rmtree(DOWNLOAD_FOLDER, ignore_errors=True)
    return {}


def _download(id: str, work: Callable[[], Json]) -> None:
    """Never returns."""

    def report(*_: object) -> None:
        silence = time.time() - (modified(f"{DOWNLOAD_FOLDER}/wanted") or 0)
        if _load("wanted").get("id") != id or silence > ABANDONED:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise SystemExit
        _save("state", {"id": id, "received": downloads.METER.received})

    try:
        _detach()
        signal.signal(signal.SIGALRM, report)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
        try:
            ending: Json = {"answer": work()}
        except Exception as failure:
            ending = {"failure": f"{type(failure).__name__}: {failure}"}
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        _save("state", dict(ending, id=id, received=downloads.METER.received))
    finally:
        os._exit(0)


@contextlib.contextmanager
def _lock() -> Iterator[int]:
    """A process that is forked while this is taken holds it until it ends."""
    with open(f"{DOWNLOAD_FOLDER}/lock", "a") as file:
        yield file.fileno()


def _load(name: str) -> Json:
    loaded: Json = json.loads(read(f"{DOWNLOAD_FOLDER}/{name}") or "{}")
    return loaded


def _save(name: str, content: Json) -> None:
    with replacing(f"{DOWNLOAD_FOLDER}/{name}", durable=False) as file:
        file.write(json.dumps(content).encode("ascii"))
