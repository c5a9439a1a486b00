"""What one build has to work with."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioner.builder.downloads import Downloads
from provisioner.builder.repo_map import RepoMap
from provisioner.bundle.reporter import Reporter
from provisioner.errors import InputError, Problem
from provisioner.node.system import redact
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
class Workshop:
    scratch: Path
    """Deleted at the end."""
    cache: Path
    """Kept for the next build, within the bounds of `cache.py`."""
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
