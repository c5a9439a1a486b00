"""Writing a bundle. Its files are written in a hidden folder, and renamed once all are whole."""

import contextlib
import fcntl
import hashlib
import importlib.metadata
import itertools
import os
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from rich.filesize import decimal

from provisioner.bundle import manifest as model
from provisioner.bundle import parts, tar
from provisioner.bundle.errors import NO_ROOM, reading, refusal, writing
from provisioner.bundle.manifest import LAUNCHER, Base, Contents, Manifest, Member
from provisioner.bundle.parts import MOST_PARTS, PIECE, Opened, Part
from provisioner.bundle.progress import Advance, Reporter
from provisioner.bundle.signature import check_key, check_signature, sign_manifest
from provisioner.node.system import sync

PREFIX = ".provision-partial-"
SMALLEST_SPLIT = 1_000_000
SIZE_FIX = "Give a size such as 700M or 4G. K, M, G and T count in 1000s; KiB to TiB in 1024s."


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        except OSError:
            held = False
        yield held
    finally:
        os.close(descriptor)


def _sweep(parent: Path) -> None:
    """Removes what a killed run left. An empty folder may be about to be locked."""
    for folder in parent.glob(f"{PREFIX}*"):
        with contextlib.suppress(OSError), _locked(folder) as abandoned:
            if abandoned and any(folder.iterdir()):
                shutil.rmtree(folder)


@contextlib.contextmanager
def staging(parent: Path, size: int) -> Iterator[Path]:
    """A folder in `parent` with room for `size` bytes, which is removed at the end."""
    _sweep(parent)
    disk = shutil.disk_usage(parent)
    # Some FUSE file systems report no size at all.
    if disk.total and disk.free < size:
        raise refusal(
            f"{parent} has {decimal(disk.free)} free, and {decimal(size)} is needed.",
            NO_ROOM,
        )
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    try:
        with _locked(folder):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits until a few renames are all done."""
    before = signal.pthread_sigmask(
        signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    )
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _write_parts(folder: Path, sizes: Sequence[int], pieces: Iterator[bytes]) -> list[Path]:
    files = [folder / str(number) for number in range(len(sizes))]
    rest = memoryview(b"")
    for path, left in zip(files, sizes, strict=True):
        with open(path, "xb") as file:
            while left:
                rest = rest or memoryview(next(pieces))
                written = file.write(rest[:left])
                rest, left = rest[written:], left - written
            file.flush()
            os.fsync(file.fileno())
    return files


def _superseded(output: Path, count: int | None) -> list[Path]:
    """The files of an earlier bundle that must go when a new one has `count` parts."""
    old = parts.run_of_parts(output)
    found = old if old and parts.begins_a_bundle(old[0]) else []
    if count:
        # A reader would take these for more of the new one.
        after = parts.run_of_parts(output, count + 1)
        stale = itertools.takewhile(lambda path: not parts.begins_a_bundle(path), after)
        found = [*found, *stale, *filter(Path.is_file, [output])]
    return list(dict.fromkeys(found))


def _output_paths(output: Path, count: int | None) -> list[Path]:
    return [parts.part_path(output, n) for n in range(1, count + 1)] if count else [output]


def _publish(files: Sequence[Path], names: Sequence[Path], old: Sequence[Path]) -> None:
    """Remove the old first part first and add the new one last, so no mixture looks whole."""
    with uninterrupted():
        for path in old:
            path.unlink()
        for file, name in reversed(list(zip(files, names, strict=True))):
            file.replace(name)
    # Not every file system can sync a folder.
    with contextlib.suppress(OSError):
        sync(str(names[0].parent))


@dataclass(frozen=True)
class Blob:
    source: Path
    sha256: str
    size: int

    @classmethod
    def of(cls, source: Path) -> "Blob":
        with open(source, "rb") as file:
            return cls(source, hashlib.file_digest(file, "sha256").hexdigest(), file.tell())

    @classmethod
    def write(cls, path: Path, content: bytes) -> "Blob":
        path.write_bytes(content)
        return cls(path, hashlib.sha256(content).hexdigest(), len(content))


def parse_size(text: str) -> int:
    """4G and 4GB are 4 * 1000**3, as media are sold, and fit FAT32. 4GiB is 4 * 1024**3."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d{1,15})?) ?(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise refusal(f"{text!r} is not a size.", SIZE_FIX)
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(Decimal(match[1]) * (1024 if match[3] else 1000) ** power)


def check_output(output: Path, sign: Path | None, split: int | None, since: Opened | None) -> None:
    """Raises now what would otherwise stop `write_bundle` after the downloads."""
    _check_split(split)
    with writing(output):
        _check_place(output, 1 if split else None, since)
        with staging(output.parent, 0):
            pass
    if sign:
        check_key(sign)


def _check_split(split: int | None) -> None:
    if split is not None and split < SMALLEST_SPLIT:
        raise refusal(f"--split is {decimal(split)}, and a part needs at least 1M.", SIZE_FIX)


def _check_place(output: Path, count: int | None, since: Opened | None) -> None:
    kept = [Path(part.path) for part in since.parts] if since else []
    for path in (output, *_output_paths(output, count), *_superseded(output, count)):
        if path.is_symlink() or (path.exists() and not path.is_file()):
            kind = "a link" if path.is_symlink() else "a folder" if path.is_dir() else "a device"
            raise refusal(f"{path} is {kind}.", "Give -o the name of a file, such as site.bundle.")
        if path.exists() and any(each.exists() and path.samefile(each) for each in kept):
            raise refusal(
                f"The update would replace {path}, which --since names and which it needs.",
                "Give -o another name.",
            )


def write_bundle(
    output: Path,
    contents: Contents,
    blobs: Mapping[str, Blob],
    *,
    launcher: bytes | None = None,
    since: Opened | None = None,
    sign: Path | None = None,
    split: int | None = None,
    reporter: Reporter,
) -> Opened:
    """`blobs` is by checksum, and need not hold what is inherited from `since`."""
    _check_split(split)
    manifest = _manifest(contents, blobs, launcher, since, split)
    text = manifest.model_dump_json(indent=1).encode() + b"\n"
    if len(text) > model.LARGEST_MANIFEST:
        raise refusal(
            f"The manifest would take {decimal(len(text))}, more than a bundle's may.",
            "Make several bundles, each for some of the nodes.",
        )
    signature = signer = None
    if sign:
        reporter.step(f"Signing with {sign}")
        signature = sign_manifest(text, sign)
        signer, _ = check_signature(text, signature, [])
        if signer is None:
            raise refusal(f"The signature that {sign} made is not valid.", "Use another key.")
    head = tar.head(text, signature)
    sizes = _sizes(len(head) + tar.extent(manifest.members), manifest)
    count = len(sizes) if split else None
    names = _output_paths(output, count)
    with writing(output):
        _check_place(output, count, since)
        with staging(output.parent, sum(sizes)) as folder:
            total = sum(member.size for member in manifest.members)
            with reporter.transfer(f"Writing {output.name}", total) as advance:
                pieces = _pieces(head, manifest, blobs, launcher or b"", advance)
                files = _write_parts(folder, sizes, pieces)
            _publish(files, names, _superseded(output, count))
    return Opened(
        name=str(output),
        id=hashlib.sha256(text).hexdigest(),
        manifest=manifest,
        parts=tuple(
            Part(path=str(name.absolute()), size=size)
            for name, size in zip(names, sizes, strict=True)
        ),
        places=tar.places(len(head), manifest.members),
        signer=signer,
    )


def _manifest(
    contents: Contents,
    blobs: Mapping[str, Blob],
    launcher: bytes | None,
    since: Opened | None,
    split: int | None,
) -> Manifest:
    old = (*since.manifest.members, *since.manifest.inherited) if since else ()
    always = {each.sha256 for each in model.named(contents) if each.describes}
    # An update serves alone, so each package that it holds has its vendor's signature with it.
    had = {each.sha256 for each in old}
    new = (p for each in contents.repositories for p in each.packages if p.sha256 not in had)
    always |= {sha256 for each in new if each.signed_index for sha256 in each.signed_index.files}
    at_site = {each.sha256: each.size for each in old if each.sha256 not in always}
    last = []
    if launcher is not None:
        sha256 = hashlib.sha256(launcher).hexdigest()
        last.append(Member(path=LAUNCHER, sha256=sha256, size=len(launcher)))
    seen = {member.sha256 for member in last}
    members, inherited = [], []
    for path, sha256 in model.paths(contents).items():
        if sha256 in seen:
            continue
        seen.add(sha256)
        if sha256 in at_site:
            inherited.append(Member(path=path, sha256=sha256, size=at_site[sha256]))
        else:
            members.append(Member(path=path, sha256=sha256, size=blobs[sha256].size))
    return Manifest(
        format=2,
        created=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        release=importlib.metadata.version("gpu-provision"),
        contents=contents,
        members=(*members, *last),
        since=Base(name=_text(Path(since.name).name), id=since.id) if since else None,
        inherited=tuple(inherited),
        split=split,
    )


def _text(name: str) -> str:
    """A file's name need not be UTF-8."""
    return name.encode(errors="replace").decode()


def _sizes(total: int, manifest: Manifest) -> list[int]:
    if manifest.split is None:
        return [total]
    tail = parts.tail_size(manifest)
    least = max(tail, -(-total // MOST_PARTS))
    if manifest.split < least:
        raise refusal(
            f"Parts of {decimal(manifest.split)} are too small for a bundle of {decimal(total)}.",
            f"Give --split {-(-least // 1_000_000)}M or more.",
        )
    return parts.part_sizes(total, manifest.split, tail)


def _pieces(
    head: bytes, manifest: Manifest, blobs: Mapping[str, Blob], launcher: bytes, advance: Advance
) -> Iterator[bytes]:
    yield head
    for member in manifest.members:
        yield tar.header(member.path, member.size)
        for piece in [launcher] if member.path == LAUNCHER else _checked(blobs[member.sha256]):
            yield piece
            advance(len(piece))
        yield tar.padding(member.size)
    yield tar.END


def _checked(blob: Blob) -> Iterator[bytes]:
    digest, left = hashlib.sha256(), blob.size
    with reading(blob.source), open(blob.source, "rb", buffering=0) as file:
        while piece := file.read(min(PIECE, left)):
            digest.update(piece)
            left -= len(piece)
            yield piece
        if left or file.read(1) or digest.hexdigest() != blob.sha256:
            raise refusal(
                f"{blob.source} has changed since its checksum was taken.",
                "Run the command again. If the file is a cached download, delete it first.",
            )
