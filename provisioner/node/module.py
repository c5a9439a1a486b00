"""Collect what decides whether the NVIDIA module builds and loads."""

import re
from typing import Dict, List, Optional, Tuple

from provisioner.node.system import (
    Json,
    listing,
    matches,
    read,
    run,
)

# What the collector's own lists gain: files, paths, programs, packages and units.
WANTS: Dict[str, Tuple[str, ...]] = {}
# Debian's packages rename the module.
MODULE_NAMES = ("nvidia", "nvidia-current", "nvidia-current-open")
MOK_CERTIFICATES = ("/var/lib/shim-signed/mok/MOK.der", "/var/lib/dkms/mok.pub")


def collect(survey: Json, processes: Dict[str, str]) -> Json:
    return {}


def modinfo() -> Dict[str, str]:
    """By kernel release, for the kernels that have the NVIDIA module."""
    found = {}
    for release in listing("/lib/modules"):
        index = read(f"/lib/modules/{release}/modules.dep") or ""
        for name in MODULE_NAMES:
            if f"/{name}.ko" in index:
                result = run(["modinfo", "-k", release, name])
                if result["status"] == 0:
                    lines = result["stdout"].splitlines()
                    wanted = ("version:", "license:")
                    found[release] = "\n".join(line for line in lines if line.startswith(wanted))
                    break
    return found


def secure_boot() -> Optional[Json]:
    variables = matches("/sys/firmware/efi/efivars/SecureBoot-*")
    if not variables or not (read(variables[0]) or "").endswith("\x01"):
        return None
    return {
        "state": run(["mokutil", "--sb-state"]),
        "keys": [run(["mokutil", "--test-key", path]) for path in matches(*MOK_CERTIFICATES)],
    }


def build_errors(path: str) -> List[str]:
    """The compiler's errors in a build log, else the log's last lines."""
    lines = (read(path) or "").splitlines()
    return [line for line in lines if re.search(r": (fatal )?error: ", line)][:1] or lines[-6:]
