"""The errors that work on a bundle file can end in."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from provisioner.errors import InputError, Problem

COPY_AGAIN = "Copy it again from where it was made, or make it again."
NO_ROOM = "Free some space, or write to another disk."
WRITE_FIXES = {
    errno.ENOSPC: NO_ROOM,
    errno.EDQUOT: NO_ROOM,
    errno.EFBIG: "Write to another file system. For a bundle on FAT32, give --split 4G.",
}


def refusal(cause: str, fix: str = COPY_AGAIN) -> InputError:
    return InputError(Problem(cause, fix))


@contextlib.contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise refusal(
            f"{failure.filename or path} cannot be read: {failure.strerror or failure}.",
            "Check its name, its permissions and the disk that it is on.",
        ) from None


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise refusal(
            f"{path} cannot be written: {failure.strerror or failure}.",
            WRITE_FIXES.get(failure.errno or 0, "Name a place in a folder that you can write to."),
        ) from None
