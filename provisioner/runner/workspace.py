"""A private folder for one run, and the named pipes that carry secrets to Ansible."""

import contextlib
import itertools
import os
import shutil
import socket
import struct
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from provisioner.errors import InputError, Problem

MEMORY = "/dev/shm"
# What a run needs for its events, Ansible's packed modules and the like; and for each node's facts.
LEAST_ROOM, ROOM_A_NODE = 16 << 20, 512 << 10
# What `ssh -O stop` sends, without a process for each node: hello in version 4 of OpenSSH's
# multiplexing protocol, then "stop listening". Each has its length, its type and one number.
STOP_MASTER = struct.pack(">6I", 8, 0x00000001, 4, 8, 0x10000009, 0)


class Workspace:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self.folder = self.new_folder()
        self.sockets = self.folder / "ssh"
        self._numbers = itertools.count()

    def new_folder(self, nodes: int = 0) -> Path:
        """In memory if that has the room: a disk can fill, or be full, for other reasons."""
        needed = LEAST_ROOM + ROOM_A_NODE * nodes
        parents = dict.fromkeys((MEMORY, os.environ.get("TMPDIR") or "/tmp", "/var/tmp"))
        for parent in parents:
            with contextlib.suppress(OSError):
                if shutil.disk_usage(parent).free >= needed:
                    folder = tempfile.TemporaryDirectory(
                        prefix="provision-", dir=parent, ignore_cleanup_errors=True
                    )
                    return Path(self._stack.enter_context(folder))
        cause = f"The run's own files need {needed >> 20} MiB in one of {', '.join(parents)}."
        raise InputError(Problem(cause, "Make room there, or set TMPDIR to a folder that has it."))

    def folder_for_programs(self) -> str:
        """/dev/shm and /tmp are often mounted noexec."""
        for folder in (str(self.folder), "/var/tmp", "/tmp"):
            with contextlib.suppress(OSError):
                if not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0):
                    return folder
        return str(Path.home())

    def new_path(self, kind: str) -> Path:
        return self.folder / f"{kind}-{next(self._numbers)}"

    def pipe(self, content: bytes) -> str:
        """A path that gives `content` to every reader, while it is in no file and on no argv."""
        path = self.new_path("pipe")
        os.mkfifo(path, 0o600)
        threading.Thread(target=_serve, args=(path, content), daemon=True).start()
        return str(path)


def discard(path: Path) -> None:
    """Make `path` a pipe that forgets what is written to it."""
    os.mkfifo(path, 0o600)
    threading.Thread(target=path.read_bytes, daemon=True).start()


def _serve(path: Path, content: bytes) -> None:
    following = path.with_suffix(".next")
    with contextlib.suppress(FileNotFoundError):  # the run is over
        while True:
            with (
                contextlib.suppress(BrokenPipeError),
                open(os.open(path, os.O_WRONLY), "wb") as pipe,
            ):
                # Each reader gets a pipe of its own, or a slow one would read the content twice.
                os.mkfifo(following, 0o600)
                following.replace(path)
                pipe.write(content)


@contextlib.contextmanager
def workspace() -> Iterator[Workspace]:
    with contextlib.ExitStack() as stack:
        space = Workspace(stack)
        try:
            yield space
        finally:
            _close_connections(space.sockets)


def _close_connections(sockets: Path) -> None:
    """Otherwise root's SSH connections would stay open after the run."""
    deadline = time.monotonic() + 5
    for path in sockets.glob("*"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as master:
            master.settimeout(max(deadline - time.monotonic(), 0.05))
            master.connect(str(path))
            master.sendall(STOP_MASTER)
            with master.makefile("rb") as answers:
                for _ in ("hello", "done"):  # it drops the request of a client that has left
                    answers.read(int.from_bytes(answers.read(4)))
