"""Send a node files from the bundles, over the connection that Ansible has to it."""

import base64
import contextlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence

from provisioner.errors import ParseError
from provisioner.node.bundled import STAGING
from provisioner.outcome import Finding, State, error
from provisioner.planning import vendor_signatures
from provisioner.planning.disks import lack_of_room
from provisioner.planning.steps.base import Parcel
from provisioner.stages.bundle_signatures import check_signatures
from provisioner.stages.call import Call, Carry, VisitFailed
from provisioner.stages.store import Record
from provisioner.survey import entries
from provisioner.survey.openpgp import Keyring, single_keys
from provisioner.survey.raw import shaped
from provisioner.value import Value
from provisioner.wording import listed

# Ansible holds all of one exec's input in memory, in each of its forks.
LOAD = 16 * 1024 * 1024
SLOWEST = 50 * 1024
"""In bytes a second, below which a node counts as silent."""
SLOWEST_CHECKSUM = 20 * 1024 * 1024


class Expected(Value):
    lacking: dict[str, int]
    free: int | None


class Received(Value):
    failure: str | None
    damaged: tuple[str, ...]


def deliver(
    record: Record,
    call: Carry,
    parcels: Sequence[Parcel],
    refused: State = State.FAILED,
    configure: bool = False,
) -> None:
    """Afterwards the node's folder holds these and no other file. Raises VisitFailed.

    `refused` is where a node stands that cannot take them. `configure` is for repositories,
    whose packages the node then checks against their vendors' signatures.
    """
    supply = record.bundle
    assert supply is not None
    packages = vendor_signatures.expected(record.node(), parcels) if configure else []
    signed = (sha256 for each in vendor_signatures.by_index(packages) for sha256 in each.files)
    evidence = [vendor_signatures.parcel_of(supply, sha256) for sha256 in signed]
    _send(record, call, (*parcels, *evidence), refused, configure)
    if packages and (finding := check_signatures(record.node(), call, packages, _keys(record))):
        raise VisitFailed(refused, finding)


def _keys(record: Record) -> dict[str, Keyring]:
    """Those that the bundles have for the node's system."""
    supply, keys = record.bundle, dict[str, Keyring]()
    assert supply is not None
    for repository in supply.repositories(record.node().platform):
        for sha256 in repository.keys:
            content = _whole(record, vendor_signatures.parcel_of(supply, sha256))
            with contextlib.suppress(ParseError):
                keys = entries.fullest(keys, single_keys(content))
    return keys


def _send(
    record: Record, call: Carry, parcels: Sequence[Parcel], refused: State, configure: bool
) -> None:
    by_path = {each.path: each for each in parcels}
    limit = record.settings.survey_timeout + sum(p.size for p in parcels) // SLOWEST_CHECKSUM
    # What an earlier run has begun can be of another bundle, and is then sent again.
    for _ in range(2):
        asked = {"parcels": [each.model_dump() for each in by_path.values()]}
        expected = shaped(Expected, call("receiver", "expect", asked, limit))
        starts = {each: expected.lacking[p] for p, each in by_path.items() if p in expected.lacking}
        size = sum(each.size - start for each, start in starts.items())
        if expected.free is not None and expected.free < size:
            raise VisitFailed(refused, lack_of_room([STAGING], expected.free, size))
        damaged: list[str] = []
        for pieces, payload, last in _loads(record, starts, refused):
            arguments = {"pieces": pieces, "configure": configure and last}
            answer = call("receiver", "receive", arguments, limit + LOAD // SLOWEST, payload)
            received = shaped(Received, answer)
            if received.failure:
                raise VisitFailed(refused, _not_written(received.failure))
            damaged += received.damaged
        if not damaged:
            return
    names = listed((path.rpartition("/")[2] for path in damaged), most=3)
    raise VisitFailed(refused, _damaged(f"{names} reached the node with another checksum"))


def _loads(
    record: Record, starts: Mapping[Parcel, int], refused: State
) -> Iterator[tuple[list[dict[str, object]], bytes, bool]]:
    """The pieces of each exec, their bytes, and whether it is the last."""
    pieces: list[dict[str, object]] = []
    payload = bytearray()
    for parcel, start in starts.items():
        before = len(payload)
        for data in _read(record, parcel, start, refused):
            if len(payload) >= LOAD:
                length = len(payload) - before
                pieces.append(
                    {"path": parcel.path, "start": start, "length": length, "sha256": None}
                )
                yield pieces, bytes(payload), False
                pieces, payload, start, before = [], bytearray(), start + length, 0
            payload += data
        length = len(payload) - before
        pieces.append(
            {"path": parcel.path, "start": start, "length": length, "sha256": parcel.sha256}
        )
    yield pieces, bytes(payload), True


def enclosed(record: Record, parcels: Sequence[Parcel]) -> list[dict[str, str]]:
    """Small files, as a script's argument."""
    return [
        {"path": each.path, "base64": base64.b64encode(_whole(record, each)).decode()}
        for each in parcels
    ]


def _whole(record: Record, parcel: Parcel) -> bytes:
    data = b"".join(_read(record, parcel, 0, State.BLOCKED))
    if hashlib.sha256(data).hexdigest() != parcel.sha256:
        raise VisitFailed(State.BLOCKED, _damaged("an index or a key has another checksum"))
    return data


def _read(record: Record, parcel: Parcel, start: int, refused: State) -> Iterator[bytes]:
    holder = record.bundle.holder(parcel.sha256) if record.bundle else None
    assert holder is not None
    try:
        yield from holder.read(parcel.sha256, start)
    except OSError as failure:
        raise VisitFailed(refused, _damaged(str(failure))) from None


def tidy(record: Record, call: Call) -> None:
    """A node that cannot be reached keeps what it has got, for the next run."""
    if not (record.outcome and record.outcome.state is State.UNREACHABLE):
        with contextlib.suppress(VisitFailed, ParseError):
            call("receiver", "tidy", {}, record.settings.survey_timeout)


def _damaged(cause: str) -> Finding:
    return error(
        "bundle-damaged",
        f"The bundle no longer reads as it did when it was checked: {cause}.",
        "Run `provision bundle verify` on it, and leave it in place while provision runs.",
    )


def _not_written(cause: str) -> Finding:
    return error(
        "bundle-not-received",
        f"The node cannot store the bundle's files: {cause}",
        f"See that root can write to {STAGING}, and that its disk has room.",
    )
