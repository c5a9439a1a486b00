"""The files that a bundle is made of: whether their headers are right, and what lies where."""

import itertools
import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from provisioner.bundle import tar
from provisioner.bundle.errors import refusal
from provisioner.bundle.installer.vouching import unknown_maker
from provisioner.bundle.manifest import LAUNCHER, MANIFEST, SIGNATURE, Manifest, Member, Sha256
from provisioner.errors import InputError
from provisioner.value import Value
from provisioner.wording import listed

PIECE = 1024 * 1024
Voucher = Literal["key", "digest", "made-here", "operator"]
# With more, the shell's order of the names is not that of the parts.
MOST_PARTS = 999
ALL_PARTS = "Put every part of the one bundle in the same folder, under the names it was made with."
LARGEST_PAX = 16 * tar.BLOCK
COMPRESSED = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
}
KINDS = {
    tarfile.SYMTYPE: "a link",
    tarfile.LNKTYPE: "a link",
    tarfile.CHRTYPE: "a device",
    tarfile.BLKTYPE: "a device",
    tarfile.FIFOTYPE: "a pipe",
    tarfile.DIRTYPE: "a folder",
    tarfile.GNUTYPE_SPARSE: "a sparse file",
}
NAME_A_BUNDLE = "Name a file that `provision bundle create` made. It cannot be repacked."


class Part(Value):
    path: str
    size: int


def _read_range(parts: Sequence[Part], offset: int, left: int) -> Iterator[bytes]:
    """`left` bytes of the tar in pieces, or as many as there are."""
    for part in parts:
        if left and offset < part.size:
            with open(part.path, "rb", buffering=0) as file:
                file.seek(offset)
                while left and offset < part.size:
                    piece = file.read(min(PIECE, left, part.size - offset))
                    if not piece:
                        raise OSError(f"{part.path} has become shorter")
                    offset, left = offset + len(piece), left - len(piece)
                    yield piece
        offset -= part.size


class Opened(Value):
    """A bundle that has passed its checks. Its files are read in place."""

    name: str
    """As the operator gave it."""
    id: Sha256
    """The checksum of the manifest."""
    manifest: Manifest
    parts: tuple[Part, ...]
    """One after the other, they are the tar."""
    places: dict[Sha256, tuple[int, int]]
    """Each member's offset in the tar, and its size."""
    signer: str | None = None
    """The fingerprint of the key that signed it."""
    vouched_by: Voucher | None = None

    @property
    def trusted(self) -> bool:
        """Whether its signer is one of the operator's trusted keys."""
        return self.vouched_by == "key"

    @property
    def caution(self) -> str | None:
        """What an operator should know before using it."""
        return None if self.vouched_by else unknown_maker(self.name, self.signer)

    def read(self, sha256: str, start: int = 0) -> Iterator[bytes]:
        """A member from `start` on, in pieces. Raises OSError if the file has shrunk or gone."""
        offset, size = self.places[sha256]
        return _read_range(self.parts, offset + start, size - start)


def part_path(base: Path, number: int) -> Path:
    return Path(f"{base}.{number:03}")


def run_of_parts(base: Path, first: int = 1) -> list[Path]:
    """The numbered parts that exist, up to the first gap."""
    names = (part_path(base, number) for number in range(first, MOST_PARTS + 1))
    return list(itertools.takewhile(Path.is_file, names))


def begins_a_bundle(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(tar.BLOCK) == tar.head(b"", None)[: tar.BLOCK]


def tail_size(manifest: Manifest) -> int:
    """The size of the installer and the tar's end, which Python needs in one part to run it."""
    return tar.extent(member for member in manifest.members[-1:] if member.path == LAUNCHER)


def part_sizes(total: int, split: int, tail: int) -> list[int]:
    cuts = [min(cut, total - tail) for cut in range(split, total, split)]
    return [end - start for start, end in itertools.pairwise([0, *cuts, total])]


def split_base(path: Path) -> Path | None:
    """The name that the parts share, or None if `path` is a bundle in one file."""
    if re.fullmatch(r"\.\d{3}", path.suffix):
        # A whole bundle may be named after a driver branch, as site.580.
        whole = path.suffix != ".001" and path.is_file() and begins_a_bundle(path)
        if not whole and (path.is_file() or part_path(path.with_suffix(""), 1).is_file()):
            return path.with_suffix("")
    if not path.exists() and any(part_path(path, n).is_file() for n in range(1, MOST_PARTS + 1)):
        return path
    return None


def belongs_to_a_bundle(file: Path) -> bool:
    first = part_path(base, 1) if (base := split_base(file)) else file
    return first.is_file() and begins_a_bundle(first)


def find_parts(path: Path, base: Path | None) -> tuple[Part, ...]:
    files = run_of_parts(base) if base else [path]
    if base and not files:
        raise refusal(f"The part {part_path(base, 1)} is missing.", ALL_PARTS)
    fix = "Name a file that `provision bundle create` made, or one of its parts."
    if not files[0].exists():
        raise refusal(f"There is no file {path}.", fix)
    if not files[0].is_file():
        kind = "a folder" if path.is_dir() else "a pipe or a device"
        raise refusal(f"{path} is {kind}, not a bundle.", fix)
    return tuple(Part(path=str(file.absolute()), size=file.stat().st_size) for file in files)


def check_part_sizes(base: Path, parts: Sequence[Part], manifest: Manifest, total: int) -> None:
    """If the parts do not add up to `total`, raise an error that names the faulty one."""
    split = manifest.split or max(part.size for part in parts)
    if sum(part.size for part in parts) == total or total > split * MOST_PARTS:
        return
    sizes = part_sizes(total, split, tail_size(manifest))
    for number, (part, size) in enumerate(zip(parts, sizes, strict=False), 1):
        if part.size != size:
            fault = "is truncated" if part.size < size else "has trailing data"
            raise refusal(
                f"{part_path(base, number)} {fault}, or is a part of another bundle: "
                f"it has {part.size} bytes, and should have {size}."
            )
    if len(parts) > len(sizes):
        raise refusal(
            f"{part_path(base, len(sizes) + 1)} is a part of another bundle: "
            f"this one ends with {part_path(base, len(sizes)).name}.",
            "Move it to another folder.",
        )
    wanted = (part_path(base, number) for number in range(1, len(sizes) + 1))
    missing = [path.name for path in wanted if not path.is_file()]
    verb = "is" if len(missing) == 1 else "are"
    raise refusal(
        f"{base} has {len(sizes)} parts, and {listed(missing)} {verb} missing.", ALL_PARTS
    )


@dataclass(frozen=True)
class Entry:
    """A header as any tar program would read it."""

    name: str
    kind: bytes
    size: int
    start: int
    """Of its content."""
    comment: str | None


@dataclass(frozen=True)
class Archive:
    name: str
    parts: tuple[Part, ...]
    base: Path | None
    """What the parts are named after, if it is split."""

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self.size:
            raise self.truncated()
        return b"".join(_read_range(self.parts, offset, size))

    def truncated(self, total: int | None = None) -> InputError:
        if self.base:
            last, following = (part_path(self.base, len(self.parts) + n) for n in (0, 1))
            return refusal(f"The part {following} is missing, or {last} is truncated.", ALL_PARTS)
        wanted = f", and should have {total}" if total else ""
        return refusal(f"{self.name} is truncated: it has {self.size} bytes{wanted}.")

    def altered(self, how: str, offset: int = 0, size: int = 1) -> InputError:
        """The error for damage at these bytes, which names the parts that hold them."""
        if len(self.parts) == 1:
            return refusal(f"{self.name} is damaged or was altered: {how}.")
        names = []
        for part in self.parts:
            if offset < part.size and offset + size > 0:
                names.append(Path(part.path).name)
            offset -= part.size
        return refusal(
            f"{listed(names, 'or')} is damaged, was altered or is a part of another bundle: {how}."
        )

    def entry(self, offset: int) -> Entry | None:
        """None where there is no header."""
        info, records = self._header(offset), dict[str, str]()
        if info and info.type == tarfile.XHDTYPE:
            if info.size > LARGEST_PAX:
                raise self.altered(f"it has an oversized pax header of {info.size} bytes", offset)
            text = self.read(offset + tar.BLOCK, info.size).decode(errors="replace")
            records = dict(re.findall(r"(?m)^\d+ ([\w.]+)=(.*)$", text))
            offset += tar.BLOCK + info.size + len(tar.padding(info.size))
            info = self._header(offset)
        if info is None:
            return None
        sparse = any(key.startswith("GNU.sparse") for key in records)
        kind = tarfile.GNUTYPE_SPARSE if sparse else info.type
        name = records.get("path", info.name)
        return Entry(name, kind, info.size, offset + tar.BLOCK, records.get("comment"))

    def _header(self, offset: int) -> tarfile.TarInfo | None:
        try:
            info = tarfile.TarInfo.frombuf(self.read(offset, tar.BLOCK), "utf-8", "replace")
        except tarfile.HeaderError:
            return None
        return info if info.size >= 0 else None

    def first_entry(self) -> Entry:
        start = self.read(0, min(self.size, tar.BLOCK))
        if not start:
            raise refusal(f"{self.name} is empty.")
        for magic, program in COMPRESSED.items():
            if start.startswith(magic):
                raise refusal(
                    f"{self.name} is compressed with {program}, and a bundle is a plain tar.",
                    "If a bundle was compressed for the trip, decompress it first.",
                )
        ours = start.startswith(tar.PAX_NAME.encode() + b"\0")
        entry = self.entry(0) if ours or len(start) == tar.BLOCK else None
        if entry is None and ours:
            raise self.altered("its first header is unreadable")
        if entry is None:
            raise refusal(f"{self.name} is not a bundle: it is not a tar file.", NAME_A_BUNDLE)
        if entry.name != MANIFEST:
            raise refusal(
                f"{self.name} is a tar file but not a bundle: it does not begin with {MANIFEST}.",
                NAME_A_BUNDLE,
            )
        return entry

    def content(self, entry: Entry, largest: int) -> bytes:
        if entry.kind in KINDS:
            raise self.altered(f"the member {entry.name} is {KINDS[entry.kind]}")
        if entry.size > largest:
            raise self.altered(f"its {entry.name} is oversized, at {entry.size} bytes")
        return self.read(entry.start, entry.size)

    def check_frame(self, head: bytes, members: Sequence[Member]) -> None:
        """Check every byte but the members' contents."""
        offset, total = len(head), len(head) + tar.extent(members)
        if self.read(0, offset) != head:
            raise self.altered("it was repacked, or its first headers have changed", 0, offset)
        for position, (member, start) in enumerate(tar.offsets(len(head), members)):
            if start > self.size:
                raise self.truncated(total)
            if self.read(offset, start - offset) != tar.header(member.path, member.size):
                raise self.altered(self._unexpected(offset, members, position), offset)
            padding, end = tar.padding(member.size), start + member.size
            offset = end + len(padding)
            if offset > self.size:
                raise self.truncated(total)
            if self.read(end, len(padding)) != padding:
                raise self.altered(f"there is data after {member.path}", end, len(padding))
        if total > self.size:
            raise self.truncated(total)
        if self.read(offset, len(tar.END)) != tar.END:
            raise self.altered(
                self._unexpected(offset, members, len(members)), offset, len(tar.END)
            )
        if total < self.size:
            extra = self.size - total
            raise self.altered(f"it has {extra} bytes of trailing data", total, extra)

    def _unexpected(self, offset: int, members: Sequence[Member], position: int) -> str:
        """Describe what is at `offset` in place of the member at `position`, or of the end."""
        paths = [member.path for member in members]
        entry = self.entry(offset)
        if entry is None:
            if position == len(paths):
                return "it has trailing data where it should end"
            ended = not any(self.read(offset, tar.BLOCK))
            return f"the member {paths[position]} is {'missing' if ended else 'unreadable'}"
        if entry.name.startswith("/") or ".." in entry.name.split("/"):
            fault = "lies outside the bundle's root"
        elif entry.kind in KINDS:
            fault = f"is {KINDS[entry.kind]}"
        elif entry.name in (MANIFEST, *paths[:position]):
            fault = "is repeated"
        elif entry.name not in paths:
            fault = (
                "is out of place" if entry.name == SIGNATURE else "is not listed in the manifest"
            )
        elif entry.name != paths[position]:
            return f"the member {paths[position]} is missing"
        else:
            fault = "has another size or header than it was made with"
        return f"the member {entry.name[:300]} {fault}"
