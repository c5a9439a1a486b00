"""Recipes, which change a base image, and the one that adds NVIDIA's (Mellanox's) OFED."""

import re
import stat
import tarfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from provisioner.errors import InputError, Problem

FOLDER = "/tmp/provision-build"
"""Where a recipe's files are while its script runs."""
NAME = re.compile(r"MLNX_OFED_LINUX-(\d[\d.]*-[\d.]+)-([a-z]+[\w.]*)-(\w+)")
INSTALLER_NEEDS = {"apt": ("lsb-release", "perl", "tar", "gzip"), "dnf": ("perl", "tar", "gzip")}
NEXT_STEPS = "For the wmlce platform, name {image} as the release's image, in InfiniBand mode."


@dataclass(frozen=True)
class Base:
    name: str
    os: str
    version: str
    like: str
    """ID_LIKE."""
    machine: str
    environment: Mapping[str, str]

    @property
    def manager(self) -> Literal["apt", "dnf"]:
        family = {self.os, *self.like.split()}
        if family & {"debian", "ubuntu"}:
            return "apt"
        if family & {"rhel", "fedora", "centos"}:
            return "dnf"
        cause = f"{self.name} is {self.os} {self.version}, which has neither apt nor dnf."
        raise InputError(Problem(cause, "Name a Debian, Ubuntu or EL image with --base."))

    def install(self, packages: Iterable[str]) -> str:
        """As shell text. The names must be plain words."""
        names = " ".join(packages)
        if self.manager == "dnf":
            manager = '"$(command -v dnf || command -v yum || echo microdnf)"'
            return f"{manager} -y install {names}\n{manager} clean all\n"
        return (
            "apt-get update || true  # an old image often lists a repository that is gone\n"
            "export DEBIAN_FRONTEND=noninteractive\n"
            f"apt-get --yes --no-install-recommends install {names}\n"
            "apt-get clean\nrm -rf /var/lib/apt/lists/*\n"
        )


@dataclass(frozen=True)
class Recipe:
    script: str
    """For sh, as root, in FOLDER. It stops at the first command that fails."""
    files: Mapping[str, Path | bytes] = field(default_factory=dict)
    """By name. They are in no layer of the image, unless the script copies them."""
    environment: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    next_steps: str = ""
    """For the operator, with {image} in it."""


def readable(path: Path, option: str) -> Path:
    """A pipe will not do: a file's size goes before it, and an archive is read twice."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(Problem(f"{path} is not a plain file.", f"Correct {option}."))
        with open(path, "rb"):
            return path
    except OSError as failure:
        raise InputError(Problem(f"{path}: {failure.strerror}.", f"Correct {option}.")) from None


def folder_of(archive: Path) -> re.Match[str]:
    """The name of the archive's one folder, which tells what it is for. Raises InputError."""
    fix = "Download MLNX_OFED_LINUX as a .tgz from NVIDIA, which has you accept its licence."
    try:
        with tarfile.open(readable(archive, "--archive"), "r|gz") as tar:
            names = (each.name.removeprefix("./") for each in tar)
            top = next((name for name in names if name not in ("", ".")), "").partition("/")[0]
    except OSError as failure:
        raise InputError(Problem(f"{archive}: {failure.strerror or failure}.", fix)) from None
    except (tarfile.TarError, EOFError):
        top = ""
    match = NAME.fullmatch(top)
    if match is None:
        raise InputError(Problem(f"{archive} is not an archive of MLNX_OFED_LINUX.", fix))
    return match


def _is_for(system: str, base: Base) -> bool:
    """`system` is as ubuntu22.04 or rhel9.0. RHEL's archive serves its clones."""
    names = [base.os, "rhel"] if base.manager == "dnf" else [base.os]
    if base.os == "fedora":
        names = ["fc"]
    release = base.version if base.os == "ubuntu" else base.version.partition(".")[0]
    return any(re.match(rf"{re.escape(name + release)}(?!\d)", system) for name in names)


def recipe(base: Base, archive: Path) -> Recipe:
    """Add the user space of OFED, for training over InfiniBand."""
    folder = folder_of(archive)
    version, system, machine = folder.groups()
    if machine != base.machine or not _is_for(system, base):
        image = f"{base.name} is {base.os} {base.version} on {base.machine}"
        cause = f"{archive.name} is for {system} on {machine}, and {image}."
        raise InputError(Problem(cause, "Download the archive for the image's system."))
    # The installer fetches what else it needs, so the package lists must be there when it runs.
    refresh = "apt-get update || true\n" if base.manager == "apt" else ""
    script = (
        base.install(INSTALLER_NEEDS[base.manager])
        + f"tar -xzf mofed.tgz\n{refresh}"
        + f"{folder[0]}/mlnxofedinstall --user-space-only --without-fw-update --all --force\n"
        "ofed_info -s\n"
        "rm -rf /tmp/MLNX_OFED_LINUX* /var/lib/apt/lists/*\n"
    )
    return Recipe(script, {"mofed.tgz": archive}, {"MOFED_VERSION": version}, {}, NEXT_STEPS)
