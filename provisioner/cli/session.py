"""One invocation: its checked input, its log, and its output."""

import contextlib
import json
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from provisioner.cli import streams
from provisioner.cli.bundle_progress import terminal_reporter
from provisioner.cli.progress import ProgressLines, live_view
from provisioner.node.redaction import hidden
from provisioner.outcome import ExitStatus, Outcome, exit_status, json_document
from provisioner.report import text
from provisioner.report.diff import diff_lines
from provisioner.runner.events import Progress
from provisioner.runner.log import Log, default_path
from provisioner.runner.options import Options
from provisioner.runner.record import RunRecord, prune, spare_folders, write_record
from provisioner.runner.startup import start_ansible
from provisioner.runner.workspace import workspace
from provisioner.settings.model import PREFIX
from provisioner.stages.lock_owner import operator

if TYPE_CHECKING:
    from provisioner.runner.run import Job

# Disk space that is reserved for each node's result while nodes are being changed.
RESULT_BYTES = 16 << 10
CHECKED = ("accept", "rollback", "uninstall")


class Recorder:
    """Keeps the run's record on the disk up to date."""

    def __init__(self, verb: str, job: "Job") -> None:
        self.verb, self.log, self.failed = verb, job.log, False
        self._reserve, self._next_save = 0, 0.0
        # Beside the log, unless the operator has put that elsewhere.
        usual = default_path(verb)
        beside = job.log.path if job.log.path.parent == usual.parent else usual
        self.path = beside.with_suffix(".json")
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
        """Record the verb by the playbook, so that a declined run is recorded as a plan."""
        # A rollback's plan does not compare the nodes with their settings, as `plan` does.
        planned = f"{self.verb} --check" if self.verb in CHECKED else "plan"
        verb = planned if playbook.endswith("plan") and self.verb != "watch" else self.verb
        self._reserve = RESULT_BYTES * len(self.record.settings) if playbook == "site" else 0
        self._save(verb=verb, ended=None, exit_status=None, results={}, seconds={})

    def read(self, surveys: Path, oldest: datetime | None = None) -> None:
        self._save(surveys=str(surveys.absolute()), surveyed=oldest)

    def planned(self, progress: Progress) -> None:
        self._save(plans=self._masked(progress.outcomes()))

    def progressed(self, progress: Progress) -> None:
        """Save the results so far. On a large fleet, saving takes at most a tenth of the time."""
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
        """Mask secrets in findings, which can quote a node's output."""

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


class Session:
    def __init__(self, job: "Job", verb: str) -> None:
        self.job, self.options = job, job.options
        self.recorder = Recorder(verb, job)
        self.errors = Console(stderr=True, soft_wrap=True, highlight=False)
        self.output = self.errors
        if not self.options.as_json:
            self.output = Console(soft_wrap=True, highlight=False)
        self.interrupted = False
        if self.options.diff or self.options.as_json:
            self.want_diffs()

    def want_diffs(self) -> None:
        """They cost a changing node one more exec."""
        self.job = self.job.with_variables({"__provision_diff": True})

    def run(self, playbook: str, announce: bool = False) -> Progress:
        """With `announce`, the plans are printed before they are applied."""
        from provisioner.runner.run import run_playbook

        session, recorder = self, self.recorder
        recorder.begun(playbook)
        progress = Progress.of(self.job.inputs.hosts)
        live = self.errors.is_interactive and not self.options.verbose
        # Only the live view's own console can print above it.
        console = self.errors if live and self.output.is_terminal else self.output

        class Watcher(ProgressLines):
            def plans_made(self) -> None:
                if playbook not in ("plan", "verify", "accept_plan"):
                    recorder.planned(progress)
                if announce:
                    session.show_plans(progress, console)

            def node_done(self, name: str, outcome: Outcome) -> None:
                if playbook == "survey" and not outcome.findings:  # which judges no node
                    self._say(f"{name}: surveyed")
                    return
                super().node_done(name, outcome)
                if progress.changing:
                    recorder.progressed(progress)

            def ended(self) -> None:
                # The record comes before the summary, which may wait for its reader.
                recorder.ended(progress)

        if playbook in ("site", "accept"):
            streams.fall_back_to_terminal()
        view = live_view(progress, self.errors) if live else contextlib.nullcontext()
        with streams.without_waiting(), view:
            observer = Watcher(self.errors, live)
            self.interrupted = not run_playbook(playbook, self.job, progress, observer)
        return progress

    def approve(self, plans: Mapping[str, Outcome]) -> None:
        """The next run may do what these plans say, and no more."""
        # In a file, since Ansible would take a variable's text for a template.
        path = self.job.space.new_path("approved")
        changes = {name: [c.model_dump() for c in each.changes] for name, each in plans.items()}
        path.write_text(json.dumps(changes))
        self.job = self.job.with_variables({"__provision_approved": str(path)})

    def show_plans(self, progress: Progress, console: Console) -> None:
        self.show(text.plan_lines(progress.outcomes(), text.width_of(console)), console)
        # Where a node has strayed from a saved plan, its present diff shows how.
        outcomes = progress.outcomes().items()
        strayed = {n: o for n, o in outcomes if any(f.code == "plan-changed" for f in o.findings)}
        self.show(diff_lines(progress.outcomes() if self.options.diff else strayed), console)

    def show_findings(self, progress: Progress, console: Console, asking: bool = False) -> None:
        self.show(text.finding_lines(progress.outcomes(), text.width_of(console), asking), console)

    def finish_plan(self, progress: Progress) -> ExitStatus:
        self.show_plans(progress, self.output)
        return self.finish(progress)

    def finish(self, progress: Progress) -> ExitStatus:
        outcomes = progress.outcomes()
        status = exit_status(outcome.state for outcome in outcomes.values())
        self.recorder.ended(progress)
        seconds = {name: node.seconds or 0 for name, node in progress.nodes.items()}
        self.show(text.table_lines(outcomes, seconds, text.width_of(self.output)))
        self.show_findings(progress, self.output)
        log = Text(f"Log: {self.job.log.whereabouts}")
        self.show([text.tally(outcomes), *text.explain_hint(outcomes), log])
        if self.options.as_json:
            print(json_document(outcomes, self.job.inputs.warnings, self.options.limit))
        return status

    def show(self, lines: Iterable[Text], console: Console | None = None) -> None:
        """Log the lines, and print them, by default as the command's output."""
        for line in lines:
            self.job.log.write(line.plain, echo=False)
            (console or self.output).print(line)

    def say(self, line: str) -> None:
        self.show([Text(text.printable(line))])


@contextlib.contextmanager
def open_session(verb: str, options: Options) -> Iterator[Session]:
    with workspace() as space:
        start_ansible(space)
        from provisioner.runner.inputs import read_inputs
        from provisioner.runner.run import Job, configured
        from provisioner.stages.hooks import read_hooks

        inputs = read_inputs(options, space, terminal_reporter())
        if verb in ("apply", "plan", "rollback", "uninstall"):
            read_hooks(inputs.settings, inputs.variables)
        if configured("host_key_checking") is False:
            print("Warning: your Ansible configuration turns host key checks off.", file=sys.stderr)
        # From here on the run outlives its terminal, as under nohup.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        log = Log(options.log_file, verb, inputs.secrets, echo=options.verbose > 0)
        with contextlib.closing(log):
            session = Session(Job(options, inputs, space, log), verb)
            prune()
            warnings = text.warning_lines(inputs.warnings, text.width_of(session.errors))
            session.show(warnings, session.errors)
            yield session
