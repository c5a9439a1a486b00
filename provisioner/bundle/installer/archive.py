"""A bundle's tar, whole or in parts."""

import contextlib
import hashlib
import io
import itertools
import os
import re
import tarfile
from typing import Any, Dict, List, Optional, Tuple, cast

from .errors import InstallError

LARGEST = 256 * 1024 * 1024
MANIFEST = "manifest.json"
NAME_IT = "Name a file that `provision bundle create` made, or one of its parts."
ALL_PARTS = "Copy every part of the one bundle into the same folder, under its own name."


class Joined(io.RawIOBase):
    """Files read as if they were one."""

    def __init__(self, paths: List[str]) -> None:
        self.parts = [(path, os.path.getsize(path)) for path in paths]
        self.position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (self.position if whence == os.SEEK_CUR else 0)
        return self.position

    def read(self, size: int = -1) -> bytes:
        data, offset = b"", self.position
        for path, length in self.parts:
            if len(data) < size and offset < length:
                with open(path, "rb") as file:
                    file.seek(max(offset, 0))
                    data += file.read(size - len(data))
            offset -= length
        self.position += len(data)
        return data


class Archive:
    def __init__(self, given: str) -> None:
        self.name, paths = _find(given)
        self.next_part = None if paths == [self.name] else f"{self.name}.{len(paths) + 1:03}"
        self.file = Joined(paths)
        self.entries: Dict[str, tarfile.TarInfo] = {}
        with contextlib.suppress(tarfile.TarError):
            for entry in tarfile.TarFile(fileobj=cast(Any, self.file)):
                self.entries[entry.name] = entry
        if next(iter(self.entries), None) != MANIFEST:
            raise InstallError(f"{given} is not a bundle.", NAME_IT)
        if "install.pyz" not in self.entries:
            missing = f", or {self.next_part} is missing" if self.next_part else ""
            raise self.damaged(f"its tar ends early{missing}")
        seal = self.entries[MANIFEST].pax_headers.get("comment", "")
        self.manifest = self.checked(MANIFEST, seal.replace("sha256:", ""))

    def damaged(self, how: str) -> InstallError:
        fix = ALL_PARTS if self.next_part else "Copy the bundle again, or make it again."
        return InstallError(f"{self.name} is damaged: {how}.", fix)

    def read(self, name: str) -> Optional[bytes]:
        entry = self.entries.get(name)
        if entry is None or not entry.isreg() or entry.size > LARGEST:
            return None
        self.file.seek(entry.offset_data)
        return self.file.read(entry.size)

    def checked(self, name: str, sha256: str) -> bytes:
        data = self.read(name)
        if data is None or hashlib.sha256(data).hexdigest() != sha256:
            raise self.damaged(f"{name!r} does not match its checksum")
        return data


def _find(given: str) -> Tuple[str, List[str]]:
    """The bundle's name and its files. A whole one may be named after a branch, as site.580."""
    stem = re.sub(r"\.[0-9]{3}$", "", given)
    if os.path.exists(given):
        with open(given, "rb") as file:
            begins = file.read(2048)[1024:].startswith(MANIFEST.encode() + b"\0")
        if stem == given or (begins and not given.endswith(".001")):
            return given, [given]
    names = (f"{stem}.{number:03}" for number in range(1, 1000))
    paths = list(itertools.takewhile(os.path.isfile, names))
    if not paths and os.path.exists(given):
        raise InstallError(f"The part {stem}.001 is missing.", ALL_PARTS)
    if not paths:
        raise InstallError(f"There is no file {given}.", NAME_IT)
    return stem, paths
