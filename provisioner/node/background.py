"""Download in a process of its own, so that the controller can show progress and can stop it.

Unlike a detached step it changes nothing, so it ends as soon as nobody wants it.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import time
from typing import Callable, Iterator

from provisioner.node import detached, transfer
from provisioner.node.system import Json, modified, read

FOLDER = "/run/provision-download"
ABANDONED = 120
"""The seconds without a call after which the controller counts as gone."""


def follow(id: str, work: Callable[[], Json], seconds: int) -> Json:
    """Begin `work`, unless a call with this id has. An earlier id's work ends.

    Returns the bytes `received`, and once it is over its `answer` or its `failure`.
    """
    os.makedirs(FOLDER, mode=0o700, exist_ok=True)
    _save("wanted", {"id": id})
    with _lock() as lock:
        if _load("state").get("id") != id:
            if not detached.take(lock, fcntl.LOCK_EX, seconds):
                return {"received": 0}
            _save("state", {"id": id, "received": 0})
            if os.fork() == 0:
                _work(id, work)
    with _lock() as lock:
        is_over = detached.take(lock, fcntl.LOCK_SH, seconds)
    state = _load("state")
    state.pop("id", None)
    if not is_over:
        return {"received": state.get("received", 0)}
    shutil.rmtree(FOLDER, ignore_errors=True)
    return state if "answer" in state else {"failure": "its process was killed", **state}


def stop(seconds: int) -> Json:
    with contextlib.suppress(FileNotFoundError):
        _save("wanted", {})
        with _lock() as lock:
            detached.take(lock, fcntl.LOCK_SH, seconds)
    shutil.rmtree(FOLDER, ignore_errors=True)
    return {}


def _work(id: str, work: Callable[[], Json]) -> None:
    """Never returns."""

    def report(*_: object) -> None:
        silence = time.time() - (modified(f"{FOLDER}/wanted") or 0)
        if _load("wanted").get("id") != id or silence > ABANDONED:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise SystemExit
        _save("state", {"id": id, "received": transfer.METER.received})

    try:
        detached.leave_connection()
        signal.signal(signal.SIGALRM, report)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
        try:
            ending: Json = {"answer": work()}
        except Exception as failure:
            ending = {"failure": f"{type(failure).__name__}: {failure}"}
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        _save("state", dict(ending, id=id, received=transfer.METER.received))
    finally:
        os._exit(0)


@contextlib.contextmanager
def _lock() -> Iterator[int]:
    """A process that is forked while this is taken holds it until it ends."""
    with open(f"{FOLDER}/lock", "a") as file:
        yield file.fileno()


def _load(name: str) -> Json:
    loaded: Json = json.loads(read(f"{FOLDER}/{name}") or "{}")
    return loaded


def _save(name: str, content: Json) -> None:
    with open(f"{FOLDER}/{name}.new", "w") as file:
        json.dump(content, file)
    os.replace(f"{FOLDER}/{name}.new", f"{FOLDER}/{name}")
