"""A bundle that has passed its checks, and the reading of its files where they lie."""

from collections.abc import Iterator, Sequence
from typing import Literal

from provisioner.bundle.manifest import Manifest, Sha256
from provisioner.starter.vouching import unknown_maker
from provisioner.value import Value

PIECE = 1024 * 1024
Voucher = Literal["key", "digest", "made-here", "operator"]


class Part(Value):
    path: str
    size: int


def read_range(parts: Sequence[Part], offset: int, left: int) -> Iterator[bytes]:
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
        return read_range(self.parts, offset + start, size - start)
