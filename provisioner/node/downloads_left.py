"""Remove the downloads that failed or interrupted runs have left for a later one.

A rollback needs none of them: what it installs is linked or copied into its own store.
"""

import contextlib
import os
import shutil
import time

from provisioner.node import bundled
from provisioner.node.system import matches, modified

RUNFILES = "/var/cache/provision"
UNUSED = 7 * 24 * 3600


def keep_only(runfile: str) -> None:
    """Before a download, so that the folder never has more than one .run file."""
    for path in matches(f"{os.path.dirname(runfile)}/NVIDIA-*.run*"):
        with contextlib.suppress(OSError):
            if path == runfile:
                os.utime(path)
            else:
                os.unlink(path)


def expire() -> None:
    """Only for the run that has the node's lock."""
    for top in (RUNFILES, bundled.STAGING):
        paths = [top, *(f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)]
        if time.time() - max(modified(path) or 0 for path in paths) > UNUSED:
            shutil.rmtree(top, ignore_errors=True)
