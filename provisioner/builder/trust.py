"""The keys that repositories may be signed with, and the signatures that a bundle passes on."""

import contextlib
import gzip
import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from provisioner.builder.context import BuildContext
from provisioner.builder.request import Group
from provisioner.builder.targets import default_system
from provisioner.bundle.errors import refusal
from provisioner.bundle.manifest import SignedIndex
from provisioner.bundle.writer import Blob
from provisioner.catalog.archives import load_archives
from provisioner.errors import ParseError
from provisioner.node.packages.signatures import unlisted
from provisioner.node.system import matches
from provisioner.survey.openpgp import Keyring, single_keys
from provisioner.survey.origins import Source

MOST_BYTES = 1024 * 1024
KEYRINGS = (
    "/usr/share/keyrings/*-archive-keyring.*",
    "/etc/apt/keyrings/*",
    "/etc/apt/trusted.gpg.d/*",
    "/etc/pki/rpm-gpg/*",
)
CLEARSIGNED = re.compile(
    rb"-----BEGIN PGP SIGNED MESSAGE-----\n(?:[^\n]+\n)*\n(.*?)\n"
    rb"(-----BEGIN PGP SIGNATURE-----\n.*?-----END PGP SIGNATURE-----)",
    re.DOTALL,
)


def given_keys(paths: Iterable[Path]) -> dict[str, Keyring]:
    """Those of --key. Raises InputError."""
    keys: dict[str, Keyring] = {}
    for path in paths:
        try:
            found = _keys_in(path)
            if not found:
                raise ParseError("it holds no OpenPGP public key")
        except (OSError, ParseError) as failure:
            cause = f"--key {path}: {getattr(failure, 'strerror', failure)}."
            fix = "Name a repository's public key, as `gpg --export` writes it."
            raise refusal(cause, fix) from None
        keys |= found
    return keys


def local_keys() -> dict[str, Keyring]:
    """This machine's. One counts only where a source names its fingerprint."""
    keys: dict[str, Keyring] = {}
    for path in matches(*KEYRINGS):
        with contextlib.suppress(OSError, ParseError):
            keys |= _keys_in(Path(path))
    return keys


def _keys_in(path: Path) -> dict[str, Keyring]:
    with open(path, "rb") as file:
        return single_keys(file.read(MOST_BYTES))


def with_keys(group: Group, given: Mapping[str, Keyring]) -> Group:
    """Trust each source with its own keys, its distribution's and those of --key.

    A site's mirror may be signed with the site's key, and the one that --repo-map names is not.
    """
    defaults = default_system(group.os, group.version, group.machine)

    def trusted(source: Source) -> Source:
        alike = (
            each for each in (defaults.sources if defaults else ()) if each.suite == source.suite
        )
        keys = (*source.keys, *(key for each in alike for key in each.keys), *given)
        return source.model_copy(update={"keys": tuple(dict.fromkeys(keys))})

    return group.model_copy(update={"sources": tuple(map(trusted, group.sources))})


@dataclass(frozen=True)
class Evidence:
    """What a bundle holds so that nodes can check one repository's signatures themselves."""

    keys: tuple[Blob, ...]
    files: tuple[Blob, ...] = ()
    """The release file, its signature and the index. None where each package is signed."""

    @property
    def signed_index(self) -> SignedIndex | None:
        if not self.files:
            return None
        release, signature, index = (each.sha256 for each in self.files)
        return SignedIndex(release=release, signature=signature, index=index)

    def check(self, repository: str, packages: Iterable[Blob]) -> None:
        """Raises InputError now, where the nodes would refuse the packages inside the site."""
        release, _, index = (str(each.source) for each in self.files)
        if unlisted(release, index, [str(each.source) for each in packages]):
            raise refusal(
                f"No SHA-256 or stronger checksums lead from the signed index of {repository} to "
                "its packages.",
                "Have its index made again with SHA-256, or name another mirror with --repo-map. "
                "If that is so already, delete the cache.",
            )


@dataclass(frozen=True)
class Signed(Blob):
    """A package's file."""

    evidence: Evidence


def of_keys(keys: Iterable[Keyring], context: BuildContext) -> Evidence:
    return Evidence(tuple(_blob(key.text.encode(), context) for key in keys))


def of_index(
    keys: Iterable[Keyring], release: bytes, signature: bytes, index: bytes, context: BuildContext
) -> Evidence:
    """`index` is not compressed. Every node's Python reads gzip, which vendors need not use."""
    files = (release, signature, gzip.compress(index, 6, mtime=0))
    return Evidence(of_keys(keys, context).keys, tuple(_blob(each, context) for each in files))


def detached(in_release: bytes) -> tuple[bytes, bytes]:
    """The signed text and its signature, apart, as RFC 9580 has them in section 7.2."""
    parts = CLEARSIGNED.search(in_release.replace(b"\r\n", b"\n"))
    text, signature = parts.groups() if parts else (b"", b"")
    return re.sub(rb"(?m)^- |[ \t]+$", b"", text), signature + b"\n"


def _blob(content: bytes, context: BuildContext) -> Blob:
    return Blob.write(context.scratch / f"evidence-{hashlib.sha256(content).hexdigest()}", content)


def key_path(source: Source) -> str:
    """A path to stand for a source's Signed-By. The planner knows a distribution's by its name."""
    digest = hashlib.sha256(" ".join(sorted(set(source.keys))).encode()).hexdigest()[:16]
    owners = (f"{os}-archive" for os, each in load_archives().items() if each.keys & {*source.keys})
    return f"/etc/apt/keyrings/{next(owners, 'site')}-{digest}.asc"
