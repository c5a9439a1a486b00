"""Writing a bundle's files into a folder, checked in the same pass."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from provisioner.bundle.manifest import MANIFEST, SIGNATURE, Member
from provisioner.bundle.oci import layout_files
from provisioner.bundle.opened import Opened
from provisioner.bundle.paths import IMAGES, paths
from provisioner.bundle.reader import open_frame
from provisioner.bundle.refusal import refusal, writing
from provisioner.bundle.reporter import Reporter
from provisioner.bundle.staging import staging, uninterrupted
from provisioner.bundle.vouching import vouched
from provisioner.wording import listed


def unpack_bundle(
    path: Path, folder: Path, trust: Path | None, digests: Collection[str], reporter: Reporter
) -> Opened:
    framed = open_frame(path, trust, digests)
    bundle = vouched(framed.opened, may_ask=True)
    files = _files(bundle)
    size = sum(member.size for member in files.values())
    with writing(folder), _made(folder):
        _check_free(folder, {MANIFEST, SIGNATURE, *(name.partition("/")[0] for name in files)})
        with staging(folder, size) as staged:
            with reporter.transfer(f"Unpacking {path.name}", size) as advance:
                for name, member in files.items():
                    _write(staged / name, framed.checked(member, advance))
            for name, text in layout_files(bundle):
                _write(staged / IMAGES / name, [text])
            if framed.signature:
                _write(staged / SIGNATURE, [framed.signature])
            _write(staged / MANIFEST, [framed.text])
            # The manifest comes last, to show that the rest is there.
            names = sorted(os.listdir(staged), key=lambda name: name == MANIFEST)
            _check_free(folder, names)
            with uninterrupted():
                for name in names:
                    (staged / name).rename(folder / name)
    return bundle


def _files(bundle: Opened) -> dict[str, Member]:
    """What is stored once is written under each of its names."""
    stored = {member.sha256: member for member in bundle.manifest.members}
    files = {member.path: member for member in stored.values()}
    for path, sha256 in paths(bundle.manifest.contents).items():
        if sha256 in stored:
            files.setdefault(path, stored[sha256])
    return files


@contextlib.contextmanager
def _made(folder: Path) -> Iterator[None]:
    """What is made here is removed again after a failure."""
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for each in new:
            with contextlib.suppress(OSError):
                each.rmdir()
        raise


def _check_free(folder: Path, names: Iterable[str]) -> None:
    if taken := sorted(name for name in names if os.path.lexists(folder / name)):
        raise refusal(
            f"{folder} already holds {listed(taken)}, and nothing is overwritten.",
            "Name a new or empty folder.",
        )


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "xb") as file:
        file.writelines(pieces)
