"""The fingerprints in an armoured key file (RFC 9580, sections 4.2 and 5.5.4).

Neither a bare node nor an air-gapped controller can be assumed to have GnuPG.
"""

import base64
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from provisioner.errors import ParseError
from provisioner.survey.sections import Command
from provisioner.value import Value

BEGIN = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
END = "-----END PGP PUBLIC KEY BLOCK-----"
PRIMARY_KEY_TAGS = (5, 6)
SECRET_KEY_TAGS = (5, 7)
SUBKEY_TAG = 14


class Keyring(Value):
    text: str
    """Rebuilt from the bytes that were examined, so that apt can trust nothing else."""
    fingerprints: tuple[str, ...]
    """Of the primary keys."""


def parse_keyring(text: str) -> Keyring:
    return keyring_of(packets_in(text))


def packets_in(text: str) -> bytes:
    blocks = (each.partition(BEGIN) for each in text.split(END)[:-1])
    return b"".join(_dearmour(block) for _, begun, block in blocks if begun)


@lru_cache(maxsize=256)  # a fleet has the same few keys on every node
def keyring_of(data: bytes) -> Keyring:
    fingerprints = tuple(
        _fingerprint(body) for tag, body, _ in _packets(data) if tag in PRIMARY_KEY_TAGS
    )
    if not fingerprints:
        raise ParseError("it holds no OpenPGP public key")
    body = base64.encodebytes(data).decode("ascii")
    return Keyring(text=f"{BEGIN}\n\n{body}={_checksum(data)}\n{END}\n", fingerprints=fingerprints)


def public_packets(content: bytes) -> bytes:
    """The packets of a key file, which may be armoured. A secret key is refused."""
    data = packets_in(content.decode("latin-1")) if BEGIN.encode() in content else content
    if any(tag in SECRET_KEY_TAGS for tag, _, _ in _packets(data)):
        raise ParseError("it holds a secret key")
    return data


def single_keys(content: bytes) -> dict[str, Keyring]:
    """By fingerprint, the keys of version 4 in a file that may be armoured."""
    keys: list[bytes] = []
    for tag, _, packet in _packets(public_packets(content)):
        keys += [b""] if tag in PRIMARY_KEY_TAGS else []
        if keys:
            keys[-1] += packet
    known = (keyring_of(key) for key in keys if next(_packets(key))[1][:1] == b"\x04")
    return {keyring.fingerprints[0]: keyring for keyring in known}


def subkeys(keyring: Keyring) -> set[str]:
    """The fingerprints of the subkeys of version 4."""
    bodies = (body for tag, body, _ in _packets(packets_in(keyring.text)) if tag == SUBKEY_TAG)
    return {_fingerprint(body) for body in bodies if body[:1] == b"\x04"}


def _dearmour(block: str) -> bytes:
    lines = (line.strip() for line in block.splitlines())
    body = "".join(line for line in lines if ":" not in line and not re.fullmatch(r"=\S{4}", line))
    try:
        return base64.b64decode(body, validate=True)
    except ValueError:
        raise ParseError("its armour is damaged") from None


def _checksum(data: bytes) -> str:
    """CRC-24. Older GnuPG needs it to find the end of the data."""
    crc = 0xB704CE
    for byte in data:
        crc ^= byte << 16
        for _ in range(8):
            crc = (crc << 1) ^ (0x1864CFB if crc & 0x800000 else 0)
    return base64.b64encode(crc.to_bytes(3)).decode("ascii")


def _packets(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each one's tag, its body, and all of it."""
    while data:
        head, first = data[0], int.from_bytes(data[1:2])
        if head & 0xC0 == 0x80 and head & 3 != 3:
            tag, start = (head >> 2) & 0xF, 1 + (1 << (head & 3))
            length = int.from_bytes(data[1:start])
        elif head & 0xC0 == 0xC0 and first < 192:
            tag, start, length = head & 0x3F, 2, first
        elif head & 0xC0 == 0xC0 and first < 224:
            tag, start, length = head & 0x3F, 3, int.from_bytes(data[1:3]) - (192 << 8) + 192
        elif head & 0xC0 == 0xC0 and first == 255:
            tag, start, length = head & 0x3F, 6, int.from_bytes(data[2:6])
        else:
            raise ParseError("it holds something that is not a key packet")
        if not 0 <= length <= len(data) - start:
            raise ParseError("it is cut short")
        yield tag, data[start : start + length], data[: start + length]
        data = data[start + length :]


def _fingerprint(key: bytes) -> str:
    if key[:1] != b"\x04" or len(key) > 0xFFFF:
        raise ParseError("it holds a key that is not of OpenPGP version 4")
    return hashlib.sha1(b"\x99" + len(key).to_bytes(2) + key).hexdigest().upper()


class RawChain(Value):
    signature: Command
    unlisted: tuple[str, ...]


class RawSignatures(Value):
    indexes: tuple[RawChain, ...]
    rpms: dict[str, Command]


@dataclass(frozen=True)
class Rejection:
    reason: str
    """Follows the package's name."""
    unsigned: bool = False
    stranger: bool = False
    """Whether the package is intact, but signed with a key that was not given."""


def parse_rpm_refusal(result: Command) -> Rejection:
    said = result.stdout
    stranger = re.search(r"(?i)key (?:ID|fingerprint):? (\w+): NOKEY", said)
    if ": BAD" in said or ": OK" not in said:
        return Rejection("is damaged, or was altered after it was signed")
    if stranger:
        complaint = f" (rpm refuses a key: {result.complaint})" if result.stderr else ""
        return Rejection(f"is signed with the key {stranger[1].upper()}{complaint}", stranger=True)
    if re.search(r"(?i)signature, key", said):
        return Rejection("has a signature that this machine's rpm does not accept")
    return Rejection("is not signed", unsigned=True)
