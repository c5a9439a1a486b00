"""Stop a run on Ctrl-C: between steps the first time, at once the second."""

import contextlib
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Self

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interruption:
    """The playbooks look for the file `flag` between steps. `changing` says if any has begun.

    ansible-runner's own cancelling kills ansible-playbook alone. Its workers, which have sessions
    of their own, are killed here.
    """

    def __init__(
        self,
        flag: Path | None = None,
        changing: Callable[[], bool] = lambda: False,
        announce: Callable[[], None] = lambda: None,
    ) -> None:
        self.happened = False
        self._flag, self._changing, self._announce = flag, changing, announce
        self._at_once = self._announced = False
        self._workers: set[int] = set()

    def __enter__(self) -> Self:
        self._handlers = {number: signal.signal(number, self._note) for number in SIGNALS}
        return self

    def _note(self, number: int, _: object) -> None:
        self._at_once |= self.happened or not self._changing()
        self.happened = True
        if self._flag:
            self._flag.touch()

    def poll(self) -> bool:
        """ansible-runner's cancel callback."""
        if self._at_once:
            for playbook in _children(os.getpid()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(playbook, signal.SIGSTOP)  # so that it starts no more of them
                self._workers.update(_children(playbook))
        elif self.happened and not self._announced:
            self._announced = True
            self._announce()
        return self._at_once

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            for kill in (os.killpg, os.kill):  # one that has just begun leads no group yet
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    kill(worker, signal.SIGKILL)
        for number, handler in self._handlers.items():
            signal.signal(number, handler)


def _children(parent: int) -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            # The name, in brackets, can hold anything. The state and the parent follow it.
            if int(path.read_bytes().rpartition(b")")[2].split()[1]) == parent:
                found.append(int(path.parent.name))
    return found
