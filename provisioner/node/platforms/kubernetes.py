"""Collect what tells this machine from the other nodes of a cluster."""

import hashlib
import os

from provisioner.node.system import Json, read, run


def collect(survey: Json) -> Json:
    return {
        "hostname": os.uname().nodename,
        "addresses": run(["hostname", "--all-ip-addresses"])["stdout"].split(),
        "machine": machine_digest(read("/etc/machine-id") or ""),
    }


def machine_digest(machine_id: str) -> str:
    """The id itself is not to leave the node. Empty if there is none."""
    plain = machine_id.strip()
    return plain and hashlib.sha256(plain.encode()).hexdigest()[:16]
