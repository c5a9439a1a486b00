"""Receive files from bundles, and have the package manager use only their repositories.

All that this writes is in one folder, which `tidy` removes.
"""

import contextlib
import hashlib
import os
import shutil
import sys
from typing import List, Optional

from provisioner.node.packages import managers
from provisioner.node.system import Json, listing, matches

STAGING = "/var/cache/provision-bundle"
REPOSITORY = "repository-"
POOL = "packages"
PARTIAL = ".partial"


def configure_manager(root: str = STAGING) -> None:
    """Point the package manager at the repositories in `root`."""
    indexes = matches(f"{root}/{REPOSITORY}*/Packages", f"{root}/{REPOSITORY}*/repodata/repomd.xml")
    folders = ["/".join(path.split("/")[: root.count("/") + 2]) for path in indexes]
    # Two bundles can list one package, and the node is sent it once.
    for folder in folders:
        for name in set(listing(f"{root}/{POOL}")) - set(listing(folder)):
            os.symlink(f"../{POOL}/{name}", f"{folder}/{name}")
    managers.current().configure_bundle(root, folders)


def expect(artifacts: List[Json]) -> Json:
    """For each file that is not here whole, how many of its bytes an earlier run has left."""
    paths = {each["path"] for each in artifacts}
    # Only what is named now may be in a repository, and apt's lists are of the earlier ones.
    for folder, _, names in os.walk(STAGING):
        for path in (os.path.join(folder, name) for name in names):
            if not paths & {path, path[: -len(PARTIAL)]}:
                os.unlink(path)
    lacking = {}
    for each in artifacts:
        path = each["path"]
        if os.path.exists(path) and checksum(path) == each["sha256"]:
            continue
        begun = os.path.getsize(path + PARTIAL) if os.path.exists(path + PARTIAL) else 0
        lacking[path] = begun if begun <= each["size"] else 0
    disk = os.statvfs(os.path.dirname(STAGING))
    return {"lacking": lacking, "free": disk.f_bavail * disk.f_frsize if disk.f_blocks else None}


def receive(pieces: List[Json], configure: bool) -> Json:
    """The pieces' bytes follow the script on standard input."""
    os.umask(0o022)  # apt reads as its own user
    answer: Json = {"failure": None, "damaged": []}
    try:
        for piece in pieces:
            data = sys.stdin.buffer.read(piece["length"])
            if not take(data, piece["path"], piece["start"], piece["sha256"]):
                answer["damaged"].append(piece["path"])
        if configure:
            configure_manager()
    except OSError as failure:
        sys.stdin.buffer.read()
        answer["failure"] = str(failure)
    return answer


def take(data: bytes, path: str, start: int, sha256: Optional[str]) -> bool:
    """`sha256` comes with a file's last piece. Returns False if the file does not match it."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path + PARTIAL, "ab") as file:
        file.truncate(start)
        file.write(data)
    if sha256 is None:
        return True
    if checksum(path + PARTIAL) != sha256:
        os.unlink(path + PARTIAL)
        return False
    os.replace(path + PARTIAL, path)
    return True


def checksum(path: str, algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm)
    with open(path, "rb") as file:
        for piece in iter(lambda: file.read(1 << 20), b""):
            digest.update(piece)
    return digest.hexdigest()


def tidy() -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(STAGING)
