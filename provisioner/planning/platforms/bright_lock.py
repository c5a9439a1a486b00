"""Bright copies no locked image to a node, so an image is locked while it changes."""

from provisioner.outcome import Change, Finding, error, warning
from provisioner.planning.model import Draft, Node
from provisioner.survey import journal
from provisioner.survey.bright import SUBJECT, ImageLock, Locked, SoftwareImage

LOCK, UNLOCK = "bright-lock", "bright-unlock"
STAYS_LOCKED = "bright-image-locked"


def image_name(folder: str) -> str:
    return folder.rpartition("/")[2]


def plan_lock(node: Node, draft: Draft) -> None:
    """Last of all: it puts its changes around the image's own. Someone else's lock stays."""
    folder = node.settings.bright_image or ""
    try:
        ours = journal.entry(node.facts.journal, SUBJECT, Locked)
    except journal.Unreadable as failure:
        draft.findings.append(failure.finding)
        return
    if not (draft.changes or ours) or "bright" not in node.facts.platforms:
        return
    seen, name = node.platform_facts("bright", SoftwareImage).lock, image_name(folder)
    is_locked = seen.images.get(name) if seen else False
    if seen and is_locked is None:
        draft.findings.append(unlockable(folder, seen))
        return
    if ours and is_locked:
        draft.findings.append(stays_locked(folder))
    if draft.changes and not is_locked:
        summary = f"Lock the image {name} in cmsh, and wait for the nodes that are being installed"
        draft.changes.insert(0, Change(id=LOCK, summary=summary))
    if ours or not is_locked:
        draft.change(UNLOCK, f"Unlock the image {name}, once it is verified")


def unlockable(folder: str, seen: ImageLock) -> Finding:
    why = seen.silence or f"`islocked` lists no image {image_name(folder)}"
    return lock_failed(f"{folder} cannot be locked, so a node could boot from half a change: {why}")


def lock_failed(message: str) -> Finding:
    return error(
        "bright-lock-failed",
        message,
        'See that `cmsh -c "softwareimage; islocked"` works for root on the head node, and that '
        "the image has the name of its folder there.",
    )


def stays_locked(folder: str) -> Finding:
    return warning(
        STAYS_LOCKED,
        f"provision holds {folder} locked, so a node that boots from it waits.",
        "Run provision until the image is verified, which unlocks it. To release it as it is, run "
        f'`cmsh -c "softwareimage; unlock {image_name(folder)}"`.',
    )
