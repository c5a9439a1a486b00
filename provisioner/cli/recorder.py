"""Keep the run's record up to date, so that even a run that is killed leaves one."""

import contextlib
import sys
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from provisioner.outcome import Outcome, exit_status
from provisioner.runner.events import Progress
from provisioner.runner.history import spare_folders
from provisioner.runner.log import default_path
from provisioner.runner.record import RunRecord, write_record
from provisioner.settings.model import PREFIX
from provisioner.stages.holder import operator
from provisioner.survey.scrub import hidden

if TYPE_CHECKING:
    from provisioner.runner.run import Job

# Room for a node's result, set aside while nodes are being changed.
RESULT_BYTES = 16 << 10


class Recorder:
    def __init__(self, verb: str, job: "Job") -> None:
        self.verb, self.log, self.failed = verb, job.log, False
        self._reserve, self._next_save = 0, 0.0
        # Beside the log, unless the operator has put that elsewhere.
        usual = default_path(verb)
        self.path = (job.log.path if job.log.path.parent == usual.parent else usual).with_suffix(
            ".json"
        )
        given = {
            name: each.model_dump(mode="json", exclude_defaults=True)
            for name, each in job.inputs.settings.items()
        }
        self.record = RunRecord(
            release=metadata.version("gpu-provision"),
            verb=verb,
            operator=operator(),
            started=_now(),
            inventory=job.inputs.sources,
            limit=job.options.limit,
            log=str(job.log.path),
            settings={
                name: {PREFIX + key: hidden(value) for key, value in each.items()}
                for name, each in given.items()
            },
        )

    def begun(self, playbook: str) -> None:
        """A run whose question is declined has been a plan, and no more."""
        # A rollback's plan does not compare the nodes with their settings, as `plan` does.
        planned = "rollback --check" if self.verb == "rollback" else "plan"
        verb = planned if playbook.endswith("plan") else self.verb
        self._reserve = RESULT_BYTES * len(self.record.settings) if playbook == "site" else 0
        self._save(verb=verb, ended=None, exit_status=None, results={}, seconds={})

    def read(self, surveys: Path, oldest: datetime | None = None) -> None:
        self._save(surveys=str(surveys.absolute()), surveyed=oldest)

    def planned(self, progress: Progress) -> None:
        self._save(plans=self._masked(progress.outcomes()))

    def progressed(self, progress: Progress) -> None:
        """The nodes that are done. On a large fleet this is left a tenth of the time."""
        if (began := time.monotonic()) >= self._next_save:
            self._save(results=self._masked(progress.results()))
            self._next_save = began + 10 * (time.monotonic() - began)

    def ended(self, progress: Progress) -> None:
        results = self._masked(progress.outcomes())
        if self.record.ended and results == self.record.results:
            return
        self._reserve = 0
        self._save(
            ended=_now(),
            exit_status=int(exit_status(each.state for each in results.values())),
            results=results,
            seconds={name: round(node.seconds or 0, 1) for name, node in progress.nodes.items()},
        )

    def _masked(self, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
        """A finding can quote a node."""

        def masked(outcome: Outcome) -> Outcome:
            findings = (
                each.model_copy(update={"message": hidden(self.log.masked(each.message))})
                for each in outcome.findings
            )
            return outcome.model_copy(update={"findings": tuple(findings)})

        return {name: masked(each) if each.findings else each for name, each in outcomes.items()}

    def _save(self, **fields: object) -> None:
        self.record = self.record.model_copy(update=fields)
        try:
            write_record(self.path, self.record, self._reserve)
        except OSError as failure:
            cause = f"the run's record {self.path} cannot be written: {failure.strerror}"
            if self._move():
                print(f"Warning: {cause}. It is now {self.path}.", file=sys.stderr)
            elif not self.failed:
                self.failed = True
                print(f"Warning: {cause}. XDG_STATE_HOME moves it.", file=sys.stderr)

    def _move(self) -> bool:
        for path in (folder / self.path.name for folder in spare_folders(create=True)):
            with contextlib.suppress(OSError):
                write_record(path, self.record, self._reserve)
                self.path = path
                return True
        return False


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
