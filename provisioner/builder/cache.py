"""The bound on the builder's cache."""

import contextlib
import fcntl
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

UNUSED_DAYS = 30
# By folder, the names of what is removed as a whole. --cache may name a folder with other files.
ENTRIES = {
    "downloads": r"\w+-[0-9a-f]{32,}|[0-9a-f]{64}\.part",
    "apt": r"[0-9a-f]{32}(\.lock)?",
    "dnf/el*-*": r".+-[0-9a-f]{16}|.+\.solvx?",
    "images/blobs/sha256": r"[0-9a-f]{64}",
    "wheels": r"[0-9a-f]{64}(\.json)?",
    "pip/http*": r"[0-9a-f]",
}


class Entry(NamedTuple):
    used: float
    size: int
    path: Path


def mark_used(*paths: Path) -> None:
    """Many file systems do not record when a file was read."""
    for path in paths:
        with contextlib.suppress(OSError):
            os.utime(path)


@contextlib.contextmanager
def bounded(cache: Path, limit: int) -> Iterator[None]:
    """Around a build. The last of the builds that run side by side prunes, however it ends."""
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "builds.lock", "a+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        os.utime(lock.name)
        begun = os.stat(lock.name).st_mtime  # by the clock that dates the entries
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _prune(cache, limit, begun)


def _prune(cache: Path, limit: int, begun: float) -> None:
    """What this build has used stays, so that one that was interrupted can go on."""
    entries = sorted(_entries(cache))
    size, expiry = sum(each.size for each in entries), time.time() - UNUSED_DAYS * 86400
    for each in entries:
        if each.used < begun and (size > limit or each.used < expiry):
            if each.path.is_dir() and not each.path.is_symlink():
                shutil.rmtree(each.path, ignore_errors=True)
            else:
                each.path.unlink()
            size -= each.size


def _entries(cache: Path) -> Iterator[Entry]:
    for folder, pattern in ENTRIES.items():
        for path in cache.glob(f"{folder}/*"):
            if re.fullmatch(pattern, path.name):
                found = [each.lstat() for each in (path, *path.rglob("*"))]
                yield Entry(max(s.st_mtime for s in found), sum(s.st_size for s in found), path)
