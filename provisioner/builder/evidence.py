"""What a bundle carries so that nodes can check the vendors' signatures themselves."""

import gzip
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from provisioner.builder.workshop import Workshop
from provisioner.bundle.blob import Blob
from provisioner.bundle.manifest import SignedIndex
from provisioner.errors import InputError, Problem
from provisioner.node.signatures import unlisted
from provisioner.survey.openpgp import Keyring

CLEARSIGNED = re.compile(
    rb"-----BEGIN PGP SIGNED MESSAGE-----\n(?:[^\n]+\n)*\n(.*?)\n"
    rb"(-----BEGIN PGP SIGNATURE-----\n.*?-----END PGP SIGNATURE-----)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Evidence:
    """For the packages of one repository."""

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
            problem = Problem(
                f"No SHA-256 or stronger checksums lead from the signed index of {repository} to "
                "its packages.",
                "Have its index made again with SHA-256, or name another mirror with --repo-map. "
                "If that is so already, delete the cache.",
            )
            raise InputError(problem)


@dataclass(frozen=True)
class Signed(Blob):
    """A package's file."""

    evidence: Evidence


def of_keys(keys: Iterable[Keyring], workshop: Workshop) -> Evidence:
    return Evidence(tuple(_blob(key.text.encode(), workshop) for key in keys))


def of_index(
    keys: Iterable[Keyring], release: bytes, signature: bytes, index: bytes, workshop: Workshop
) -> Evidence:
    """`index` is not compressed. Every node's Python reads gzip, which vendors need not use."""
    files = (release, signature, gzip.compress(index, 6, mtime=0))
    return Evidence(of_keys(keys, workshop).keys, tuple(_blob(each, workshop) for each in files))


def detached(in_release: bytes) -> tuple[bytes, bytes]:
    """The signed text and its signature, apart, as RFC 9580 has them in section 7.2."""
    parts = CLEARSIGNED.search(in_release.replace(b"\r\n", b"\n"))
    text, signature = parts.groups() if parts else (b"", b"")
    return re.sub(rb"(?m)^- |[ \t]+$", b"", text), signature + b"\n"


def _blob(content: bytes, workshop: Workshop) -> Blob:
    sha256 = hashlib.sha256(content).hexdigest()
    path = workshop.scratch / f"evidence-{sha256}"
    path.write_bytes(content)
    return Blob(path, sha256, len(content))
