"""Bright's light image: environment-modules, and all else from the node's /cm/shared."""

import re
from collections.abc import Sequence
from pathlib import Path

from provisioner.errors import InputError, Problem
from provisioner.imaging.recipes import Base, Recipe, readable

MODULEFILES = "/cm/shared/modulefiles"
PROFILE = "/etc/profile.d/zz-cm-shared.sh"
# By the end of a file's name, where the package manager looks for it.
FOLDERS = {
    ".repo": "/etc/yum.repos.d",
    ".list": "/etc/apt/sources.list.d",
    ".sources": "/etc/apt/sources.list.d",
    ".conf": "/etc/apt/auth.conf.d",
    ".gpg": "/etc/apt/trusted.gpg.d",
    ".asc": "/etc/apt/trusted.gpg.d",
}
RPM_KEYS = "/etc/pki/rpm-gpg"
NEXT_STEPS = "To check it on the nodes, set provision_bright_check_image: {image}"


def recipe(base: Base, packages: Sequence[str], files: Sequence[Path]) -> Recipe:
    """The files serve the build alone: Bright's repository entry has the licence's password."""
    targets = {path.name: _target(base, readable(path, "--repo-file")) for path in files}
    if len(targets) < len(files):
        raise InputError(Problem("Two of --repo-file have one name.", "Rename one."))
    script = "".join(
        f"test ! -e {target} || mv {target} ./own-{name}\n"
        f"install -D --mode=644 ./new-{name} {target}\n"
        for name, target in targets.items()
    )
    script += base.install(["environment-modules", "bash", *packages])
    script += "".join(
        f"rm {target}\ntest ! -e ./own-{name} || mv ./own-{name} {target}\n"
        for name, target in targets.items()
    )
    if targets and base.manager == "dnf":
        script += "rm -f /var/log/dnf*.log\n"  # it names the repositories' URLs
    script += (
        f"echo 'module use {MODULEFILES} 2>/dev/null' >{PROFILE}\n"
        "echo 'type module >/dev/null 2>&1 || . /etc/profile' >>/root/.bashrc\n"
        "bash --login -c 'module --version'\n"
    )
    environment = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
    return Recipe(script, {f"new-{p.name}": p for p in files}, environment, {}, NEXT_STEPS)


def _target(base: Base, path: Path) -> str:
    folder = FOLDERS.get(path.suffix)
    if base.manager == "dnf" and path.suffix != ".repo":
        folder = RPM_KEYS
    fits = folder and (base.manager == "dnf") != folder.startswith("/etc/apt")
    if not (fits and re.fullmatch(r"\w[\w.-]*", path.name, re.ASCII)):
        problem = Problem(
            f"It is not known where {path.name} goes in an image of {base.os}.",
            "For EL give .repo files and their keys; for Ubuntu .list, .sources, .gpg or .asc "
            "files, and a login as .conf.",
        )
        raise InputError(problem)
    return f"{folder}/{path.name}"
