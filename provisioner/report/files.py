"""Putting a report on the disk, so that no reader ever sees half of one."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path

from provisioner.errors import Failure, InputError, Problem
from provisioner.files import replacing

FIX = "Give --output a file in a folder that you can write to."


def check_writable(path: Path) -> None:
    """Fail early, since surveying the nodes can take minutes."""
    try:
        if path.is_dir():
            raise InputError(Problem(f"{path} is a folder.", FIX))
        if not _is_stream(path):
            tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as failure:
        raise InputError(Problem(f"{path} cannot be written: {failure.strerror}.", FIX)) from None


def write_whole(path: Path, content: bytes, mode: int = 0o600) -> None:
    """`mode` is for a new file, less the umask."""
    try:
        if _is_stream(path):
            path.write_bytes(content)
        else:
            _replace(Path(os.path.realpath(path)), content, mode)
    except OSError as failure:
        raise Failure(Problem(f"{path} cannot be written: {failure.strerror}.", FIX)) from None


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/null, must not be replaced."""
    return path.exists() and not path.is_file()


def _replace(path: Path, content: bytes, mode: int) -> None:
    with replacing(path, mode) as file:
        with contextlib.suppress(OSError):
            old = path.stat()
            os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            os.fchown(file.fileno(), old.st_uid, old.st_gid)
        file.write(content)
