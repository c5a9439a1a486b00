"""The package lists that a run keeps on the node, from its first dry run to its install."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import time
from typing import Dict, List, Optional, Sequence

from provisioner.node.packages import downloads
from provisioner.node.system import (
    Json,
    commit,
    draft_of,
    listing,
    matches,
    modified,
    read,
    relabel,
    run,
)

PREFIX = "/var/tmp/provision-lists-"
ABANDONED = 24 * 3600


def make(folder: str) -> None:
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder, 0o755)
    if not _is_ours(folder):
        raise PermissionError(f"{folder} is another user's")


def mark(
    keys: Json, files: Dict[str, str], commands: Dict[str, List[str]], edits: Sequence[Json]
) -> str:
    """A digest of all that chooses the repositories and the route to them: no pins or versions."""
    entries = {path: text for path, text in files.items() if "/sources." in path or ".repo" in path}
    words = {word for argv in commands.values() for word in argv}
    enabled = sorted(word for word in words if word.startswith("--enablerepo="))
    planned = [keys, entries, enabled, commands.get("prepare"), edits]
    own = matches("/etc/apt/sources.list", "/etc/apt/sources.list.d/*", "/etc/yum.repos.d/*")
    texts = sorted(read(path) or "" for path in own)
    return hashlib.sha256(json.dumps([planned, texts], sort_keys=True).encode()).hexdigest()


def recall(
    folder: str, wanted: str, seconds: float = ABANDONED, subject: str = "refresh"
) -> Optional[Json]:
    """What was remembered, if it has the `wanted` mark and is recent enough."""
    path = f"{folder}/{subject}.json"
    with contextlib.suppress(ValueError):
        if time.time() - (modified(path) or 0) < seconds:
            said: Optional[Json] = json.loads(read(path) or "{}").get(wanted)
            return said
    return None


def remember(folder: str, wanted: str, said: Json, subject: str = "refresh") -> None:
    with contextlib.suppress(OSError), open(f"{folder}/{subject}.json", "w") as file:
        json.dump({wanted: said}, file)


def apt_options(folder: str) -> List[str]:
    """Have apt use the kept lists, and their index, which takes it seconds to build again."""
    return [
        f"--option=Dir::State::Lists={folder}/lists",
        f"--option=Dir::Cache::pkgcache={index_of(folder)}",
        "--option=Dir::Cache::srcpkgcache=",
    ]


def index_of(folder: str) -> str:
    return f"{folder}/pkgcache.bin"


def release_of(folder: str) -> str:
    """The package that adds a repository, where a URL names it."""
    return f"{folder}/prepare/release.rpm"


def apt_folder(name: str) -> str:
    """Such as Dir::State::Lists, which a site can move."""
    found = re.search(r"'(/.*)'", run(["apt-config", "shell", "it", f"{name}/d"])["stdout"])
    if not found:
        raise OSError(f"apt-config does not know {name}")
    return found.group(1).rstrip("/")


def settle(folder: str) -> None:
    """After the install: apt's lists become the node's own, unless it is refreshing them itself."""
    if os.path.isdir(f"{folder}/lists"):
        with contextlib.suppress(OSError):
            _hand_over(f"{folder}/lists", apt_folder("Dir::State::Lists"))
    tidy(folder, alone=True)


def _hand_over(kept: str, own: str) -> None:
    with open(f"{own}/lock", "a") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A Release file vouches for its lists, so it comes after them.
        names = sorted(listing(kept), key=lambda name: name.endswith(("Release", ".gpg")))
        for name in names:
            source, target = f"{kept}/{name}", f"{own}/{name}"
            newer = (modified(source) or 0) > (modified(target) or 0)
            if "_" in name and os.path.isfile(source) and newer:
                shutil.move(source, draft_of(target))
                commit(draft_of(target), target)
                relabel(target)


def tidy(folder: Optional[str], alone: bool) -> None:
    """Remove the folder, and those of dead runs. `alone` says that this run has the node's lock."""
    if alone:
        downloads.expire()
    for each in filter(_is_ours, matches(PREFIX + "*")):
        if alone or each == folder or time.time() - (modified(each) or 0) > ABANDONED:
            shutil.rmtree(each, ignore_errors=True)


def _is_ours(folder: str) -> bool:
    try:
        return not os.path.islink(folder) and os.lstat(folder).st_uid == os.geteuid()
    except OSError:
        return False
