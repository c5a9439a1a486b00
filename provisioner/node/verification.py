"""The journal's entry that is there from a change, or a failed verification, until one passes."""

import contextlib
import os
from typing import List

from provisioner.node import journal
from provisioner.node.system import Json

SUBJECT = "verification"
FORMAT = 1


def owe() -> None:
    """Before a change. What the node has failed with stays on record."""
    if journal.load(SUBJECT) is None:
        journal.save(SUBJECT, {"format": FORMAT, "errors": []})


def settle(errors: List[Json]) -> Json:
    """After a verification."""
    try:
        if errors:
            journal.save(SUBJECT, {"format": FORMAT, "errors": errors})
        else:
            journal.clear(SUBJECT)
            with contextlib.suppress(OSError):
                os.rmdir(journal.FOLDER)
    except OSError as failure:
        return {"failure": failure.strerror}
    return {}
