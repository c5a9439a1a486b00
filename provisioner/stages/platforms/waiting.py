"""Wait, in the cluster stage, for the work that a platform's restart would end."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from provisioner.outcome import State, warning
from provisioner.stages.outcomes import end
from provisioner.stages.store import Record, Store
from provisioner.value import Value
from provisioner.wording import listed

LONGEST_PAUSE = 15


class _Progress(Value):
    deadline: float
    """By the monotonic clock."""
    told: str = ""


@dataclass(frozen=True)
class Wait:
    """The tasks that wait for one `step` share one --drain-timeout."""

    store: Store
    stopping: Callable[[], bool]
    step: str
    """As the subject of a sentence."""

    def until_idle(
        self, record: Record, work: Callable[[], list[str]], once: bool = False
    ) -> tuple[Record, str]:
        """Returns early, with words for the progress line, whenever the work has changed.

        With no words, the step may go on unless the record is final. `once` does not wait.
        """
        path = self.store.beside(f"wait-{hashlib.sha256(self.step.encode()).hexdigest()}")
        progress = _Progress(deadline=time.monotonic() + record.settings.drain_timeout)
        if path.exists():
            progress = _Progress.model_validate_json(path.read_bytes())
        pause = 1.0
        while names := listed(work()):
            is_late = time.monotonic() >= progress.deadline
            if is_late and record.settings.force and not self.stopping():
                return _forced(record, names), ""
            if is_late or once or self.stopping():
                return self._left_out(record, names), ""
            if names != progress.told:
                path.write_text(progress.model_copy(update={"told": names}).model_dump_json())
                return record, f"Waiting for {names}"
            until = min(time.monotonic() + pause, progress.deadline)
            while time.monotonic() < until and not self.stopping():
                time.sleep(0.2)
            pause = min(1.5 * pause, LONGEST_PAUSE)
        return record, ""

    def _left_out(self, record: Record, names: str) -> Record:
        message = f"{self.step} would end {names}, so it was left for a later run."
        if self.stopping():
            return end(record, State.PENDING, warning("drain-stopped", message, "Run again."))
        fix = "Run again when that has ended, or with a longer --drain-timeout."
        if not record.settings.force:
            fix += " With --force, that work is ended then."
        return end(record, State.PENDING, warning("drain-timeout", message, fix))


def _forced(record: Record, names: str) -> Record:
    assert record.outcome is not None
    message = f"--force overrode the wait for {names}."
    finding = warning("work-ended", message, "Start again what has not come back by itself.")
    if finding in record.outcome.findings:
        return record
    return record.changed(outcome=record.outcome.ended_by(record.outcome.state, finding))
