"""A real Python 3.6, as the platform-python of EL 8 nodes."""

import shutil
from pathlib import Path

from .. import conda

ENVIRONMENT = "usr/lib/provision-lab/platform-python"
UNUSED = ("test", "site-packages", "config-*", "*.opt-?.pyc", "*.a", "libicu*", "tcl*", "tk*")


def install(root: Path) -> None:
    """In place of the environment that its package has brought."""
    prefix, home = conda.environment("python=3.6.15"), root / ENVIRONMENT
    shutil.rmtree(home)
    unused = shutil.ignore_patterns(*UNUSED)
    shutil.copytree(prefix / "lib", home / "lib", symlinks=True, ignore=unused)
    (home / "bin").mkdir()
    shutil.copy(prefix / "bin/python", home / "bin/python")
