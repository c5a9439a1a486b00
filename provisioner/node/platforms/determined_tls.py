"""The certificates of a Determined cluster. No private key leaves the node that made it.

The master's node is the authority. Each function may raise OSError.
"""

import contextlib
import hashlib
import os
import re
import tempfile
from typing import Dict, Iterator, List

from provisioner.node.system import read, replacing, run

FOLDER = "/var/lib/provision/determined-tls"
AUTHORITY, AUTHORITY_KEY = "authority.crt", "authority.key"
MASTER, MASTER_KEY = "master.crt", "master.key"
AGENT, AGENT_KEY = "agent.crt", "agent.key"
DAYS = "3650"
# The node's own openssl.cnf may be missing, or add extensions.
CONFIG = """\
[req]
distinguished_name = subject
[subject]
[authority]
basicConstraints = critical, CA:TRUE, pathlen:0
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[leaf]
basicConstraints = critical, CA:FALSE
keyUsage = critical, digitalSignature
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid
"""


def path_of(name: str) -> str:
    return f"{FOLDER}/{name}"


def load(name: str) -> str:
    return read(path_of(name)) or ""


def digest(certificate: str) -> str:
    return certificate and hashlib.sha256(certificate.encode()).hexdigest()[:16]


def save(name: str, text: str) -> None:
    os.makedirs(FOLDER, mode=0o700, exist_ok=True)
    with replacing(path_of(name)) as file:
        file.write(text.encode())


def request() -> str:
    """What the master is to sign for this node's agents."""
    return _request(AGENT_KEY, "determined-agent")


def certify_master(names: List[str]) -> None:
    """The authority is made once. Tasks trust the master's file, so that has the whole chain."""
    if not (load(AUTHORITY) and load(AUTHORITY_KEY)):
        own = ("-x509", "-extensions", "authority", "-days", DAYS)
        save(AUTHORITY, _request(AUTHORITY_KEY, f"Determined {os.urandom(4).hex()}", *own))
    kinds = (("IP" if re.fullmatch(r"[\d.]+|.*:.*", name) else "DNS", name) for name in names)
    alternatives = ", ".join(f"{kind}:{name}" for kind, name in kinds)
    use = f"extendedKeyUsage = serverAuth\nsubjectAltName = {alternatives}\n"
    save(MASTER, _sign(_request(MASTER_KEY, "determined-master"), use) + load(AUTHORITY))


def certify_agents(requests: Dict[str, str]) -> Dict[str, str]:
    """An agent's certificate cannot pass for the master's, whatever its request asks for."""
    return {name: _sign(text, "extendedKeyUsage = clientAuth\n") for name, text in requests.items()}


def _request(key: str, subject: str, *more: str) -> str:
    if not load(key):
        save(key, _openssl("ecparam", "-name", "prime256v1", "-genkey", "-noout"))
    with _file(CONFIG) as config:
        given = ("-config", config, "-key", path_of(key), "-subj", f"/CN={subject}")
        return _openssl("req", "-new", "-sha256", *given, *more)


def _sign(request: str, use: str) -> str:
    with _file(request) as asked, _file(CONFIG + use) as config:
        return _openssl(
            *("x509", "-req", "-sha256", "-in", asked, "-days", DAYS),
            *("-CA", path_of(AUTHORITY), "-CAkey", path_of(AUTHORITY_KEY)),
            *("-set_serial", f"0x{os.urandom(16).hex()}"),
            *("-extfile", config, "-extensions", "leaf"),
        )


@contextlib.contextmanager
def _file(text: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        yield file.name


def _openssl(*arguments: str) -> str:
    done = run(["openssl", *arguments], raw=True)
    if done["status"] != 0:
        raise OSError(f"`openssl {arguments[0]}` failed: {done['stderr']}")
    return str(done["stdout"])
