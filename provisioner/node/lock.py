"""The lock that allows one run at a time on a node. As a journal entry it outlasts a reboot."""

import contextlib
import fcntl
import os
import shutil
from typing import Iterator, Optional

from provisioner.node import built_ahead, journal
from provisioner.node.system import Json

SUBJECT, STEP = "lock", "run"
SHARING = "/run/provision-sharing"
"""The node passes its downloads on for no longer than this folder exists."""


def take(entry: Json, dead: Optional[str]) -> Json:
    """`dead` is the run whose lock may be taken over."""
    try:
        with _exclusively():
            held = journal.collect().get(SUBJECT)
            if held is not None and not _is_free(held, entry, dead):
                return {"held": held}
            journal.save(SUBJECT, entry)
    except OSError as failure:
        return {"failure": failure.strerror}
    return {}


def _is_free(held: Json, entry: Json, dead: Optional[str]) -> bool:
    """The host counts too, since one run can reach a machine under two names."""
    if held.get("run") == entry["run"]:
        return held.get("host") == entry.get("host")
    return dead is not None and held.get("run") == dead


def free(run: str) -> Json:
    with contextlib.suppress(OSError), _exclusively():
        if (journal.load(SUBJECT) or {}).get("run") == run:
            if not journal.is_running(STEP):
                journal.clear(STEP)  # one that a power cut ended
                built_ahead.forget()
            shutil.rmtree(SHARING, ignore_errors=True)
            journal.clear(SUBJECT)
            os.rmdir(journal.FOLDER)
    return {}


@contextlib.contextmanager
def _exclusively() -> Iterator[None]:
    parent = os.open(os.path.dirname(journal.FOLDER), os.O_RDONLY)
    try:
        fcntl.flock(parent, fcntl.LOCK_EX)
        yield
    finally:
        os.close(parent)
