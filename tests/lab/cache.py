"""Things that are slow to make, kept between labs."""

import fcntl
import hashlib
import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path("/var/cache/provision-lab")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def entry(kind: str, inputs: Iterable[str | Path], build: Callable[[Path], None]) -> Path:
    """The folder that `build` makes from these strings and files. It is built only once."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update((item.read_bytes() if isinstance(item, Path) else item.encode()) + b"\0")
    folder = ROOT / f"{kind}-{digest.hexdigest()[:12]}"
    ROOT.mkdir(mode=0o700, exist_ok=True)
    with locked(folder.with_suffix(".lock")):
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            if draft.exists():
                shutil.rmtree(draft)
            draft.mkdir()
            build(draft)
            draft.rename(folder)
    return folder


@contextmanager
def downloads() -> Iterator[tuple[Path, int]]:
    """A download folder that no other lab is using, and the descriptor that reserves it.

    Two apt-cacher-ng processes cannot share a folder. The one that inherits the descriptor
    keeps this folder until it ends.
    """
    for slot in itertools.count():
        folder = ROOT / f"downloads-{slot}"
        folder.mkdir(exist_ok=True)
        with folder.with_suffix(".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield folder, lock.fileno()
            return


def purge() -> None:
    if ROOT.exists():
        shutil.rmtree(ROOT)
