"""Threads that take turns: one runs until it waits for a program.

Neither Ansible nor the first use of a pydantic model is safe in two threads at once.
"""

import contextlib
import threading
from collections.abc import Iterator

_lock = threading.Lock()
_own = threading.local()


def has_turn() -> bool:
    return getattr(_own, "has_turn", False)


@contextlib.contextmanager
def turn() -> Iterator[None]:
    with _lock:
        _own.has_turn = True
        try:
            yield
        finally:
            _own.has_turn = False


@contextlib.contextmanager
def waiting() -> Iterator[None]:
    """Let the other threads run meanwhile. It does nothing outside a turn."""
    if not has_turn():
        yield
        return
    _own.has_turn = False
    _lock.release()
    try:
        yield
    finally:
        _lock.acquire()
        _own.has_turn = True
