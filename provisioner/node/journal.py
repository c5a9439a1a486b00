"""State that a survey could not otherwise see, saved before each change: a JSON file a subject.

Each entry has its own `format`.
"""

import contextlib
import fcntl
import json
import os
import time
from typing import Dict, List, Optional

from provisioner.node.system import Json, matches, read, replacing, sync

FOLDER = "/var/lib/provision"
# This entry exists from a change, or a failed verification, until a verification passes.
VERIFICATION = "verification"
VERIFICATION_FORMAT = 1


def path_of(subject: str) -> str:
    return f"{FOLDER}/{subject}.json"


def lock_of(subject: str) -> str:
    """A process that works on the subject may hold this with flock."""
    return f"{FOLDER}/{subject}.lock"


def is_running(subject: str) -> bool:
    try:
        with open(lock_of(subject)) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as failure:
        return isinstance(failure, BlockingIOError)
    return False


def load(subject: str) -> Optional[Json]:
    """An entry that is no JSON object is given as an empty one, which has no format."""
    text = read(path_of(subject))
    if text is None:
        return None
    try:
        entry = json.loads(text)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}


def save(subject: str, entry: Json) -> None:
    """Whole or not at all, even if the power fails."""
    os.makedirs(FOLDER, mode=0o700, exist_ok=True)
    with replacing(path_of(subject)) as file:
        file.write(json.dumps(entry, indent=1).encode("ascii"))


def clear(subject: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path_of(subject))
        sync(FOLDER)


def collect() -> Dict[str, Json]:
    """The survey's part. `age` is by the node's own clock, in seconds since the entry was saved."""
    entries = {}
    for path in matches(path_of("*")):
        subject = os.path.basename(path)[: -len(".json")]
        with contextlib.suppress(OSError):
            age = time.time() - os.stat(path).st_mtime
            entries[subject] = dict(load(subject) or {}, age=round(age))
            if is_running(subject):
                entries[subject]["running"] = True
    return entries


def owe_verification() -> None:
    """Call before a change. The errors of an earlier verification stay in the entry."""
    if load(VERIFICATION) is None:
        save(VERIFICATION, {"format": VERIFICATION_FORMAT, "errors": []})


def record_verification(errors: List[Json]) -> Json:
    try:
        if errors:
            save(VERIFICATION, {"format": VERIFICATION_FORMAT, "errors": errors})
        else:
            clear(VERIFICATION)
            with contextlib.suppress(OSError):
                os.rmdir(FOLDER)
    except OSError as failure:
        return {"failure": failure.strerror}
    return {}
