"""Collect the loaded modules that were built outside the kernel's tree, and a process's service."""

import os
import re
from typing import Dict, List

from provisioner.node.system import Json, kernel_release, listing, matches, read, run

DRIVER_MODULES = ("nvidia", "nvidia_drm", "nvidia_modeset", "nvidia_peermem", "nvidia_uvm")
BUILD_DEADLINE = 1800


def modules() -> Dict[str, Json]:
    """By name. NVIDIA's driver and live patches, which belong to one kernel, are left out."""
    names = [
        name
        for name in listing("/sys/module")
        if name not in DRIVER_MODULES
        and re.fullmatch(r"[^K]*O[^K]*", read(f"/sys/module/{name}/taint") or "")
    ]
    if not names:
        return {}
    running = kernel_release()
    files = {release: _files(release) for release in listing("/lib/modules")}
    return {
        name: {
            "files": {release: each[name] for release, each in files.items() if name in each},
            "dkms": dkms_source(name, running),
        }
        for name in names
    }


def dkms_source(name: str, release: str) -> str:
    """What DKMS has built the module from, as name/version. Empty if it has not."""
    built = matches(f"/var/lib/dkms/*/*/{release}/*/module/*.ko*")
    return next(("/".join(path.split("/")[4:6]) for path in built if _name(path) == name), "")


def build(sources: List[str], release: str) -> List[Json]:
    return [run(["dkms", "install", each, "-k", release], BUILD_DEADLINE) for each in sources]


def unit_of(pid: str) -> str:
    """The system service that runs a process. Empty for one in a container or a login."""
    cgroups = read(f"/proc/{pid}/cgroup") or ""
    found = re.search(r":/system\.slice/(?:\S*/)?([^/\s]+\.service)$", cgroups, re.MULTILINE)
    return found.group(1) if found else ""


def _files(release: str) -> Dict[str, str]:
    """By module, the file that modprobe would load."""
    lines = (read(f"/lib/modules/{release}/modules.dep") or "").splitlines()
    paths = (line.partition(":")[0] for line in lines)
    return {_name(path): path for path in paths}


def _name(path: str) -> str:
    return os.path.basename(path).partition(".ko")[0].replace("-", "_")
