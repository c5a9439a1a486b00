"""The journal's entry for a node that has yet to pass a verification."""

from collections.abc import Mapping
from typing import Any, Literal

from provisioner.node.verification import SUBJECT
from provisioner.outcome import Finding
from provisioner.survey.journal import Entry, Unreadable, entry

FAILED, UNFINISHED = "verification-failed", "verification-unfinished"


class Unverified(Entry):
    format: Literal[1]
    errors: tuple[Finding, ...] = ()
    """What it failed with. Empty for a node that has only been changed since it last passed."""


def last_verification(journal: Mapping[str, Any]) -> Unverified | None:
    """None if the node passed it. An entry that cannot be read still says that it did not."""
    try:
        return entry(journal, SUBJECT, Unverified)
    except Unreadable:
        return Unverified(format=1)
