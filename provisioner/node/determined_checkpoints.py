"""The folder of Determined's checkpoints, and the marks that show who shares it.

Each agent's node leaves an empty file NODE.TOKEN there. Commands do the looking, since a network
file system can hang for good.
"""

import contextlib
import os
from typing import List

from provisioner.node.determined_api import until
from provisioner.node.system import Json, listing, run

MARKS = ".provision"
# An NFS client may show an old listing for a minute.
WAIT_SECONDS = 70
LOOK = f"""
above=$1
while [ ! -d "$above" ]; do above=$(dirname "$above"); done
stat -f -c '%T\n%i' "$above" && stat -L -c %i "$above" || exit
[ ! -d "$1/{MARKS}" ] || ls "$1/{MARKS}"
"""


def look(folder: str) -> Json:
    """Of a folder that is missing, the file system is the one that it would be made on."""
    done = run(["sh", "-c", LOOK, "sh", folder], 10)
    if done["status"] != 0:
        return {"failure": done["stderr"].strip() or "it cannot be read"}
    kind, device, inode, *marks = done["stdout"].splitlines()
    return {"file_system": kind, "identity": f"{device}:{inode}", "marks": marks}


def make(folder: str) -> None:
    """Tasks run as their owners. A folder that is there keeps its permissions."""
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, 0o1777)


def mark(folder: str, node: str) -> str:
    """A new mark each time, which a copy of the folder cannot have."""
    make(folder)
    make(f"{folder}/{MARKS}")
    _unmark(folder, node)
    name = f"{node}.{os.urandom(8).hex()}"
    with open(f"{folder}/{MARKS}/{name}", "x"):
        return name


def owner(mark: str) -> str:
    return mark.rpartition(".")[0]


def sees(folder: str, node: str, marks: List[str], seconds: int) -> bool:
    """Whether the node comes to see all those `marks`, or without any, that of some other node."""

    def sees_them() -> bool:
        seen = look(folder).get("marks", ())
        return set(marks) <= set(seen) and any(owner(each) != node for each in seen)

    return until(sees_them, min(seconds, WAIT_SECONDS))


def prove(folder: str, node: str, marks: List[str], seconds: int) -> bool:
    """The node's own mark stays only if it sees the others'."""
    is_shared = sees(folder, node, marks, seconds)
    if not is_shared:
        _unmark(folder, node)
    return is_shared


def _unmark(folder: str, node: str) -> None:
    for name in listing(f"{folder}/{MARKS}"):
        if owner(name) == node:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{folder}/{MARKS}/{name}")
