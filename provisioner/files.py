"""Files on the controller: where provision keeps its own, and how one is replaced."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

FOLDER = Path("inventory")
SUFFIXES = ("", ".yml", ".yaml", ".json", ".ini")


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "provision")


@contextlib.contextmanager
def replacing(
    path: Path, mode: int = 0o600, draft: Path | None = None, durable: bool = True
) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` once it is completely written. Raises OSError.

    An existing `draft` is written over in place, to use the disk space that it has reserved.
    """
    flags = os.O_WRONLY | os.O_CREAT | (0 if draft else os.O_EXCL)
    # Its ending must mean nothing to others: node_exporter reads every name that ends in .prom.
    draft = draft or path.with_name(f".provision-{os.urandom(6).hex()}.partial")
    try:
        with open(os.open(draft, flags, mode), "wb") as file:
            yield file
            file.truncate()
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
