"""A private folder for one run, and the named pipes that carry secrets to Ansible."""

import contextlib
import itertools
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

MEMORY = "/dev/shm"


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sockets = folder / "ssh"
        self._numbers = itertools.count()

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
    parent = MEMORY if os.access(MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(
        prefix="provision-", dir=parent, ignore_cleanup_errors=True
    ) as folder:
        space = Workspace(Path(folder))
        try:
            yield space
        finally:
            _close_connections(space.sockets)


def _close_connections(sockets: Path) -> None:
    """Otherwise root's SSH connections would stay open after the run."""
    quiet = subprocess.DEVNULL
    closing = [
        subprocess.Popen(
            ["ssh", "-F", os.devnull, "-O", "stop", "-S", str(socket), "unused"],
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
        )
        for socket in sockets.glob("*")
    ]
    for process in closing:
        try:
            process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            process.kill()
