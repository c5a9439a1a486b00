"""What one build has to work with, and what it asks of a package manager on this machine."""

import importlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from provisioner.builder.downloads import Downloads
from provisioner.builder.urls import RepoMap
from provisioner.bundle.manifest import Origin, Package
from provisioner.bundle.progress import Reporter
from provisioner.bundle.writer import Blob
from provisioner.catalog import Manager
from provisioner.errors import InputError, Problem
from provisioner.node.system import redact
from provisioner.planning.model import DryRunRequest, System
from provisioner.survey.dry_run import DryRunResult
from provisioner.survey.openpgp import Keyring
from provisioner.survey.origins import Source
from provisioner.survey.sections import Command

# By program: what it is needed for, and its package on Debian or Ubuntu, and on Fedora or EL.
TOOLS = {
    "apt-get": ("Debian and Ubuntu nodes", "apt", "apt"),
    "dnf": ("EL nodes", "dnf", "python3-dnf"),
    "createrepo_c": ("EL nodes", "createrepo-c", "createrepo_c"),
    "rpmkeys": ("EL nodes", "rpm", "rpm"),
    "rpm2archive": ("EL nodes", "rpm2cpio", "rpm"),
    "gpgv": ("EL nodes", "gpgv", "gnupg2"),
    "skopeo": ("container images", "skopeo", "skopeo"),
}


@dataclass(frozen=True)
class BuildContext:
    scratch: Path
    """Deleted at the end."""
    cache: Path
    """Kept for the next build, within the limit that `downloads.bounded` enforces."""
    downloads: Downloads
    repo_map: RepoMap
    reporter: Reporter

    def folder(self, kind: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{kind}-", dir=self.scratch))


def missing_tool(program: str) -> Problem:
    purpose, deb, rpm = TOOLS[program]
    return Problem(
        f"A bundle needs {program} for {purpose}, and this machine does not have it.",
        f"Run `apt-get install {deb}` on Debian or Ubuntu, or `dnf install {rpm}` on Fedora or EL.",
    )


def require(*programs: str) -> None:
    absent = [program for program in dict.fromkeys(programs) if not shutil.which(program)]
    if absent:
        raise InputError(*map(missing_tool, absent))


def run(
    argv: Sequence[str | Path], environment: Mapping[str, str] | None = None, given: str = ""
) -> Command:
    """`environment` is added to the operator's, and `given` is the standard input."""
    variables = {**os.environ, "LC_ALL": "C.UTF-8", "LANGUAGE": "", **(environment or {})}
    done = subprocess.run(
        argv, input=given, env=variables, capture_output=True, encoding="utf-8", errors="replace"
    )
    return Command(status=done.returncode, stdout=redact(done.stdout), stderr=redact(done.stderr))


@dataclass(frozen=True)
class TargetSystem:
    """The system that packages are wanted for."""

    os: str
    version: str
    """VERSION_ID."""
    machine: str
    system: System
    sources: tuple[Source, ...]
    """The node's own, after --repo-map. The vendors' come with each dry run's request."""
    keys: Mapping[str, Keyring]
    """The available keys, by fingerprint. Sources may name others."""
    streams: tuple[str, ...] = ()


@dataclass(frozen=True)
class ExtraPackages:
    """What a node may need beyond the packages that its plan names."""

    names: Sequence[str] = ()
    """Packages that are required."""
    if_offered: Sequence[str] = ()
    """Packages to take where the repositories have them, and they can be installed."""
    tied: Sequence[str] = ()
    """The node's version-locked packages, which an upgrade of another one can force to upgrade."""


class Resolver(Protocol):
    """A package manager that sees no installed package. Its methods raise InputError."""

    def __init__(self, target: TargetSystem, context: BuildContext) -> None: ...

    @staticmethod
    def check_tools() -> None:
        """Raises InputError if this machine lacks a program that it needs."""

    def dry_run(self, request: DryRunRequest) -> DryRunResult:
        """What the node would answer if nothing were installed on it. Probes are ignored."""

    def closure(
        self, request: DryRunRequest, extra: ExtraPackages, origins: Mapping[str, Origin]
    ) -> dict[Package, Blob]:
        """Download all that the request would install. Its dry run must come first.

        Every package is checked against its vendor's signature. `origins` is by repository URL.
        """

    @staticmethod
    def index(packages: Mapping[Package, Blob], folder: Path) -> dict[str, Blob]:
        """Write the index of a flat repository of the packages, the same for the same packages."""


def resolver_of(manager: Manager) -> type[Resolver]:
    """The RESOLVER of the module here that has the manager's name."""
    found: type[Resolver] = importlib.import_module(f"{__package__}.{manager}").RESOLVER
    return found
