"""Stop a run on Ctrl-C, leaving no Ansible process behind and cutting no command short."""

import contextlib
import os
import signal
from pathlib import Path
from typing import Self

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interruption:
    """ansible-runner kills ansible-playbook alone. Its workers, which have sessions of their own,
    would then wait for it for ever. They are killed here; the commands that they began finish.
    """

    def __init__(self) -> None:
        self.happened = False
        self._workers: set[int] = set()

    def __enter__(self) -> Self:
        self._handlers = [signal.signal(number, self._note) for number in SIGNALS]
        return self

    def _note(self, *_: object) -> None:
        self.happened = True

    def poll(self) -> bool:
        """ansible-runner's cancel callback."""
        if self.happened:
            for playbook in _children(os.getpid()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(playbook, signal.SIGSTOP)  # so that it starts no more of them
                self._workers.update(_children(playbook))
        return self.happened

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
        for number, handler in zip(SIGNALS, self._handlers, strict=True):
            signal.signal(number, handler)


def _children(parent: int) -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            # The name, in brackets, can hold anything. The state and the parent follow it.
            if int(path.read_bytes().rpartition(b")")[2].split()[1]) == parent:
                found.append(int(path.parent.name))
    return found
