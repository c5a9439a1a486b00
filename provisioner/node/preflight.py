"""The last things that can refuse a node: a held lock, a download, a Python for Ansible.

It changes its node, since Ansible's modules may not run there before it has.
"""

import contextlib
import os
import tempfile
import time
from typing import List, Optional, Sequence

from provisioner.node import dnf, download, downloads_left, ini, packages, receiver
from provisioner.node.system import Json, run

INSTALL_DEADLINE = 600


def prepare(
    lock_timeout: int,
    runfile: Optional[Json],
    edits: Sequence[Json],
    python: List[str],
    route: Json,
) -> Json:
    """Stops at the first thing that goes wrong."""
    answer: Json = {"lock_holder": _await_lock(lock_timeout), "download": None, "python": None}
    if answer["lock_holder"]:
        return answer
    if runfile:
        answer["download"] = result = _download(runfile, route)
        if result["stdout"] not in runfile["checksums"]:
            with contextlib.suppress(OSError):
                os.unlink(runfile["path"])
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(runfile["path"]))
            return answer
    for edit in edits:
        ini.assign(**edit)
    if python:
        with tempfile.TemporaryDirectory(prefix="provision-", dir="/var/tmp") as root:
            argv = [python[0], *dnf.trust_options(root, route), *python[1:]]
            answer["python"] = run(argv, INSTALL_DEADLINE)
    return answer


def _download(runfile: Json, route: Json) -> Json:
    """Unless an earlier run has left it here whole."""
    downloads_left.keep_only(runfile["path"])
    with contextlib.suppress(OSError):
        present = receiver.checksum(runfile["path"])
        if present in runfile["checksums"]:
            return {"status": 0, "stdout": present, "stderr": ""}
        os.unlink(runfile["path"])
    return download.fetch(runfile["url"], runfile["path"], route)


def _await_lock(seconds: int) -> Optional[str]:
    end = time.monotonic() + seconds
    while packages.lock_holder() and time.monotonic() < end:
        time.sleep(1)
    return packages.lock_holder()
