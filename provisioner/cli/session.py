"""One invocation: its checked input, its log, and its output."""

import contextlib
import json
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from provisioner.cli import streams
from provisioner.cli.options import Request
from provisioner.cli.progress import Hooks, watch
from provisioner.cli.recorder import Recorder
from provisioner.cli.reporter import terminal_reporter
from provisioner.outcome import ExitStatus, Outcome, exit_status
from provisioner.report import text
from provisioner.report.document import json_document
from provisioner.runner.events import Progress
from provisioner.runner.history import prune
from provisioner.runner.log import open_log
from provisioner.runner.startup import start_ansible
from provisioner.runner.workspace import workspace

if TYPE_CHECKING:
    from provisioner.runner.run import Job


class Session:
    def __init__(self, request: Request, job: "Job", verb: str = "apply") -> None:
        self.request, self.job = request, job
        self.recorder = Recorder(verb, job)
        self.errors = Console(stderr=True, soft_wrap=True, highlight=False)
        self.output = self.errors if request.as_json else Console(soft_wrap=True, highlight=False)
        self.interrupted = False

    def run(self, playbook: str, announce: bool = False) -> Progress:
        """With `announce`, the plans are printed before they are applied."""
        from provisioner.runner.run import run_playbook

        self.recorder.begun(playbook)
        progress = Progress.of(self.job.inputs.hosts)
        live = self.errors.is_terminal and not self.request.options.verbose
        # Only the live view's own console can print above it.
        console = self.errors if live and self.output.is_terminal else self.output

        def on_plans() -> None:
            if playbook not in ("plan", "verify"):
                self.recorder.planned(progress)
            if announce:
                self.show_plans(progress, console)

        def on_node() -> None:
            if progress.changing:
                self.recorder.progressed(progress)

        if playbook == "site":
            streams.fall_back_to_terminal()
        # The record comes before the summary, which may wait for its reader.
        hooks = Hooks(on_plans, on_node, lambda: self.recorder.ended(progress))
        with streams.without_waiting(), watch(progress, self.errors, live, hooks) as observer:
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
        self._show(text.plan_lines(progress.outcomes(), _width(console)), console)

    def show_warnings(self) -> None:
        self._show(text.warning_lines(self.job.inputs.warnings, _width(self.errors)), self.errors)

    def show_findings(self, progress: Progress, console: Console) -> None:
        self._show(text.finding_lines(progress.outcomes(), _width(console)), console)

    def finish(self, progress: Progress) -> ExitStatus:
        outcomes = progress.outcomes()
        status = exit_status(outcome.state for outcome in outcomes.values())
        self.recorder.ended(progress)
        seconds = {name: node.seconds or 0 for name, node in progress.nodes.items()}
        self._show(text.table_lines(outcomes, seconds, _width(self.output)), self.output)
        self.show_findings(progress, self.output)
        log = Text(f"Log: {self.job.log.whereabouts}")
        self._show([text.tally(outcomes), *text.explain_hint(outcomes), log], self.output)
        if self.request.as_json:
            print(json_document(outcomes, self.job.inputs.warnings, self.job.options.limit))
        return status

    def _show(self, lines: Iterable[Text], console: Console) -> None:
        for line in lines:
            self.job.log.write(line.plain, echo=False)
            console.print(line)


def _width(console: Console) -> int | None:
    return console.width if console.is_terminal else None


@contextlib.contextmanager
def open_session(verb: str, request: Request) -> Iterator[Session]:
    options = request.options
    with workspace() as space:
        start_ansible(space)
        from provisioner.runner.inputs import read_inputs
        from provisioner.runner.run import Job, configured

        inputs = read_inputs(options, space, terminal_reporter())
        if configured("host_key_checking") is False:
            print("Warning: your Ansible configuration turns host key checks off.", file=sys.stderr)
        # From here on the run outlives its terminal, as under nohup.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with open_log(request.log_file, verb, inputs.secrets, echo=options.verbose > 0) as log:
            session = Session(request, Job(options, inputs, space, log), verb)
            prune()
            session.show_warnings()
            yield session
