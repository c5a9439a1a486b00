"""Make a node a sender of its downloads, and tell it which nodes are its own senders."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Mapping
from datetime import datetime

from provisioner.errors import ParseError
from provisioner.node.packages import sharing
from provisioner.planning.fleet import sharing as rules
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record, Store
from provisioner.survey.raw import shaped
from provisioner.value import Value

SUBJECT = "sharing"


class _Listening(Value):
    port: int | None


def with_groups(records: Mapping[str, Record]) -> dict[str, Record]:
    """The planned records of the nodes that will share, each with its group."""
    groups = {
        name: rules.group_of(each.node(), each.plan, each.slot.batch if each.slot else 0)
        for name, each in records.items()
        if each.plan and each.outcome and each.outcome.changes
        if each.mode == "plan" or not each.final
    }
    return {
        name: records[name]
        .changed(sharing_group=group)
        .with_replaced([rules.SHARED.code], rules.SHARED)
        for name, group in rules.with_company(groups).items()
    }


def join(record: Record, call: RemoteCall, store: Store) -> Record:
    """Just before the download. A node takes only from those that have joined before it."""
    if not record.sharing_group or record.senders is not None:
        return record
    address, port = rules.address_of(record.known_facts), None
    wanted = record.settings.share_port
    arguments = {"identity": _identity(store), "address": address, "port": wanted}
    with contextlib.suppress(RemoteError, ParseError):  # the download meets that too
        answer = call(sharing.listen, arguments, record.settings.survey_timeout)
        port = shaped(_Listening, answer).port
    name = hashlib.sha256(record.sharing_group.encode()).hexdigest()
    with (store.beside(SUBJECT) / name).open("a+") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        ledger.seek(0)
        earlier = [line.split() for line in ledger]
        ledger.write(f"{address} {port}\n" if port else "")
    chosen = (earlier[place] for place in rules.senders_of(len(earlier)))
    return record.changed(senders=tuple((address, int(port)) for address, port in chosen))


def peers(record: Record, store: Store) -> dict[str, object] | None:
    """For `sharing.joined` on the node."""
    if record.senders is None:
        return None
    return {"identity": _identity(store), "senders": record.senders}


def _identity(store: Store) -> str:
    """The first node to ask makes it."""
    store.beside(SUBJECT).mkdir(mode=0o700, exist_ok=True)
    with (store.beside(SUBJECT) / "identity").open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not file.seek(0, os.SEEK_END):
            file.write(new_identity())
        file.seek(0)
        return file.read()


def new_identity() -> str:
    """A key and its certificate. It lasts for one run, so its dates allow for any node's clock."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "provision")])
    dates = datetime(1970, 1, 1), datetime(2200, 1, 1)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *dates
    )
    certificate = builder.sign(key, hashes.SHA256())
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return (private + certificate.public_bytes(pem)).decode()
