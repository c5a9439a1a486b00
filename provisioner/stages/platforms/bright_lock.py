"""Lock a software image in cmsh before it changes, and unlock it once it is verified."""

from collections.abc import Callable

from provisioner.outcome import Finding, State
from provisioner.planning.platforms.bright_lock import (
    STAYS_LOCKED,
    UNLOCK,
    image_name,
    lock_failed,
    stays_locked,
    unlockable,
)
from provisioner.stages.call import Call
from provisioner.stages.outcomes import end
from provisioner.stages.platforms.waiting import Wait
from provisioner.stages.store import Record, Store
from provisioner.survey.bright import SUBJECT, ImageLock, Locked, parse_lock, parse_transfers
from provisioner.survey.raw import Command, shaped


def lock(
    record: Record,
    call: Call,
    store: Store,
    stopping: Callable[[], bool],
    keep: Callable[[Record], Record],
) -> tuple[Record, str]:
    """As `Wait.until_idle`. A copy that began before the lock goes on, and is waited for.

    `keep` saves a record, so that the lock is named even if the head node is lost.
    """
    assert record.plan is not None
    if all(change.id == UNLOCK for change in record.plan.changes):
        return record, ""
    image = Image(record, call)
    if not image.is_locked():
        image.note(changing=image.entry is not None and image.entry.changing)
        if failure := image.set_lock(True):
            image.abandon()
            return end(record, State.BLOCKED, failure), ""
    if image.entry:
        record = keep(_saying(record, stays_locked(image.folder)))
    wait = Wait(store, stopping, f"A change of {image.folder} for {record.name}")
    record, waiting = wait.until_idle(record, image.transfers)
    if record.final:
        return _saying(record, None) if image.abandon() else record, ""
    if image.entry and not waiting:
        image.note(changing=True)
    return record, waiting


def _saying(record: Record, finding: Finding | None) -> Record:
    """In the plan too, from which later outcomes are made."""
    assert record.plan is not None
    assert record.outcome is not None

    def revised(said: tuple[Finding, ...]) -> dict[str, object]:
        kept = [each for each in said if each.code != STAYS_LOCKED]
        return {"findings": (*kept, finding) if finding else tuple(kept)}

    return record.changed(
        plan=record.plan.model_copy(update=revised(record.plan.findings)),
        outcome=record.outcome.model_copy(update=revised(record.outcome.findings)),
    )


class Image:
    """Every method may raise VisitFailed or ParseError."""

    def __init__(self, record: Record, call: Call) -> None:
        self.call, self.limit = call, record.settings.survey_timeout
        self.folder = record.settings.bright_image or ""
        self.name = image_name(self.folder)
        found = call("journal", "load", {"subject": SUBJECT}, self.limit)
        self.entry = None if found is None else shaped(Locked, found)
        """There is one for a lock of provision's own."""

    def is_locked(self) -> bool:
        return bool(self._locks().images.get(self.name))

    def transfers(self) -> list[str]:
        return parse_transfers(self._cmsh("provisioningstatus"))

    def note(self, changing: bool) -> None:
        self.entry = Locked(format=1, changing=changing)
        entry = self.entry.model_dump(exclude={"age"})
        self.call("journal", "save", {"subject": SUBJECT, "entry": entry}, self.limit)

    def set_lock(self, wanted: bool) -> Finding | None:
        """What counts is what Bright says afterwards."""
        verb = "lock" if wanted else "unlock"
        done, seen = self._cmsh(f"{verb} {self.name}"), self._locks()
        if seen.images.get(self.name) is wanted:
            return None
        if wanted and self.name not in seen.images:
            return unlockable(self.folder, seen)
        return lock_failed(f"cmsh did not {verb} the image {self.name}: {done.complaint}")

    def unlock(self) -> Finding | None:
        failure = self.set_lock(False)
        if failure is None:
            self.call("journal", "clear", {"subject": SUBJECT}, self.limit)
        return failure

    def abandon(self) -> bool:
        """Unlock it, unless some run has begun to change it. Returns whether that was done."""
        return self.entry is not None and not self.entry.changing and self.unlock() is None

    def _locks(self) -> ImageLock:
        return parse_lock(self._cmsh("islocked"))

    def _cmsh(self, command: str) -> Command:
        arguments = {"command": command, "deadline": self.limit}
        return shaped(Command, self.call("bright", "software_image", arguments, 2 * self.limit))
