"""Opening a bundle: its signature, then its manifest, then its files."""

import contextlib
import hashlib
import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from provisioner.bundle import manifest as model
from provisioner.bundle import parts, tar
from provisioner.bundle.errors import reading, refusal, writing
from provisioner.bundle.installer import vouching
from provisioner.bundle.manifest import FORMAT, LAUNCHER, MANIFEST, SIGNATURE, Manifest, Member
from provisioner.bundle.oci import layout_files
from provisioner.bundle.parts import NAME_A_BUNDLE, Archive, Opened, Voucher
from provisioner.bundle.progress import Advance, Reporter
from provisioner.bundle.signature import LARGEST_SIGNATURE, check_signature, trusted_keys
from provisioner.bundle.writer import staging, uninterrupted
from provisioner.wording import excerpt, listed


@dataclass(frozen=True)
class _Framed:
    """A bundle whose signature, manifest and headers are checked, but not yet its contents."""

    opened: Opened
    archive: Archive
    text: bytes
    """Of the manifest."""
    signature: bytes | None

    def checked(self, member: Member, advance: Advance) -> Iterator[bytes]:
        """Yield a member in pieces. A wrong checksum raises InputError only after the last."""
        digest = hashlib.sha256()
        with reading(self.opened.name):
            for piece in self.opened.read(member.sha256):
                digest.update(piece)
                yield piece
                advance(len(piece))
        if digest.hexdigest() != member.sha256:
            how = f"{member.path} does not match its checksum"
            raise self.archive.altered(how, *self.opened.places[member.sha256])


def open_bundle(
    path: Path,
    trust: Path | None,
    reporter: Reporter,
    contents: bool = True,
    digests: Collection[str] = (),
) -> Opened:
    """`path` is a whole bundle, the name that its parts share, or any of them.

    With `trust` or `digests`, one of them must vouch for it. Without, it may be that nothing does.
    """
    framed = _open_frame(path, trust, digests)
    members = framed.opened.manifest.members
    if contents:
        with reporter.transfer(f"Checking {path.name}", sum(m.size for m in members)) as advance:
            for member in members:
                for _ in framed.checked(member, advance):
                    pass
    return framed.opened


def _open_frame(path: Path, trust: Path | None, digests: Collection[str] = ()) -> _Framed:
    with reading(path):
        base = parts.split_base(path)
        archive = Archive(str(path), parts.find_parts(path, base), base)
        first = archive.first_entry()
        text = archive.content(first, model.LARGEST_MANIFEST)
        after = first.start + first.size + len(tar.padding(first.size))
        signature = _signature(archive, after)
        signer, voucher = _vouching(archive, text, signature, trust, digests)
        if first.comment not in (None, tar.seal(text)):
            raise archive.altered("its manifest does not match its checksum", 0, after)
        manifest = _parse(archive.name, text)
        head = tar.head(text, signature)
        if base:
            total = len(head) + tar.extent(manifest.members)
            parts.check_part_sizes(base, archive.parts, manifest, total)
        archive.check_frame(head, manifest.members)
    opened = Opened(
        name=archive.name,
        id=hashlib.sha256(text).hexdigest(),
        manifest=manifest,
        parts=archive.parts,
        places=tar.places(len(head), manifest.members),
        signer=signer,
        vouched_by=voucher,
    )
    return _Framed(opened, archive, text, signature)


def _signature(archive: Archive, offset: int) -> bytes | None:
    entry = archive.entry(offset)
    if entry is None and any(archive.read(offset, tar.BLOCK)):
        raise archive.altered("the header after its manifest is unreadable", offset)
    return archive.content(entry, LARGEST_SIGNATURE) if entry and entry.name == SIGNATURE else None


def _vouching(
    archive: Archive,
    text: bytes,
    signature: bytes | None,
    trust: Path | None,
    digests: Collection[str],
) -> tuple[str | None, Voucher | None]:
    """Who signed it, and what vouches for it."""
    keys, bundle_id = trusted_keys(trust) if trust else [], hashlib.sha256(text).hexdigest()
    signer, allowed = (None, False) if signature is None else check_signature(text, signature, keys)
    if signature is not None and signer is None:
        size = len(tar.head(text, signature))
        raise archive.altered("its signature does not match its manifest", 0, size)
    if allowed or bundle_id in digests:
        return signer, "key" if allowed else "digest"
    if trust and signer:
        raise refusal(
            f"{archive.name} is signed by the key {signer}, which {trust} does not allow.",
            "Ask whoever made the bundle whether that key is theirs. If so, add it to that file, "
            "or check its line's namespaces and dates.",
        )
    if digests:
        raise refusal(*vouching.other_digest(archive.name, bundle_id))
    if trust:
        raise refusal(
            f"{archive.name} is not signed, and --trust asks for a signature.",
            "Have it made again with --sign KEY, or give its digest with --digest.",
        )
    return signer, "made-here" if vouching.was_made_here(bundle_id) else None


def _parse(name: str, text: bytes) -> Manifest:
    try:
        version = json.loads(text)["format"]
    except (ValueError, TypeError, KeyError, RecursionError):
        version = None
    if type(version) is not int:
        raise refusal(
            f"{name} is a tar file but not a bundle: its {MANIFEST} is not provision's.",
            NAME_A_BUNDLE,
        )
    if version > FORMAT:
        raise refusal(
            f"{name} has format {version}, and this provision reads up to format {FORMAT}.",
            "Upgrade provision. The bundle holds the release that reads it: run python3 on the "
            "bundle, or on its last part, to install that.",
        )
    try:
        manifest = Manifest.model_validate_json(text)
    except ValidationError as failure:
        error = failure.errors()[0]
        if error["loc"][-1:] == ("path",) and isinstance(error["input"], str):
            fault = f"the path {error['input']!r} is not a plain one inside the bundle's root"
            raise _invalid(name, fault) from None
        raise _invalid(name, f"{'.'.join(map(str, error['loc']))}: {error['msg']}") from None
    for fault in _faults(manifest):
        raise _invalid(name, fault)
    return manifest


def _invalid(name: str, fault: str) -> Exception:
    return refusal(
        f"The manifest of {name} is not valid: {excerpt(fault)}.",
        "Make the bundle again with `provision bundle create`.",
    )


def _faults(manifest: Manifest) -> Iterator[str]:
    files = (*manifest.members, *manifest.inherited)
    paths = Counter([MANIFEST, SIGNATURE, *(each.path for each in files)])
    sums = Counter(each.sha256 for each in files)
    for each in files:
        if paths[each.path] > 1 or sums[each.sha256] > 1:
            yield f"the member {each.path} is repeated"
        if any(str(folder) in paths for folder in PurePosixPath(each.path).parents):
            yield f"the member {each.path} lies under another"
        if each.path == LAUNCHER and (each,) != manifest.members[-1:]:
            yield f"{LAUNCHER} is not its last member"
    if manifest.inherited and manifest.since is None:
        yield "it inherits files, and from no bundle"
    stored = {member.sha256 for member in manifest.members}
    for file in model.named(manifest.contents):
        if file.sha256 not in sums:
            yield f"{file.kind}/{file.name} is neither a member nor inherited"
        elif file.describes and file.sha256 not in stored:
            yield f"{file.kind}/{file.name} cannot be inherited"


def vouched(bundle: Opened, may_ask: bool) -> Opened:
    """Refuse a bundle that nothing vouches for, unless the operator confirms its digest."""
    if bundle.vouched_by:
        return bundle
    if may_ask and vouching.operator_vouches(bundle.name, bundle.id, bundle.signer):
        return bundle.model_copy(update={"vouched_by": "operator"})
    raise refusal(*vouching.unvouched(bundle.name, bundle.signer))


def unpack_bundle(
    path: Path, folder: Path, trust: Path | None, digests: Collection[str], reporter: Reporter
) -> Opened:
    """Write the bundle's files into a folder, and check them in the same pass."""
    framed = _open_frame(path, trust, digests)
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
                _write(staged / model.IMAGES / name, [text])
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
    for path, sha256 in model.paths(bundle.manifest.contents).items():
        if sha256 in stored:
            files.setdefault(path, stored[sha256])
    return files


@contextlib.contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Create the folder, and remove it again if the block fails."""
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
