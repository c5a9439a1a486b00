"""Fill a support archive: every node's survey and logs, the fleet's plan, and a list of it all."""

import json
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from provisioner.errors import ParseError
from provisioner.outcome import Finding, Outcome, State, json_document, warning
from provisioner.remote.fleet import Fleet
from provisioner.remote.node_logs import Archive, NodeLogs
from provisioner.remote.redaction import Redactor, inventory_secrets
from provisioner.remote.shell import Shell
from provisioner.remote.target import Target
from provisioner.report import remote, text
from provisioner.report.remote import Gathered
from provisioner.stages import replay, saved
from provisioner.stages.outcomes import end
from provisioner.stages.plan import plan_with_answers
from provisioner.stages.remote_call import NodeFunction, RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.survey.saved import SUFFIX, path_of
from provisioner.wording import grouped, listed

FORMAT = 1


class Gathering:
    def __init__(
        self, fleet: Fleet, archive: Archive, seconds: int, size: int, bug_report: bool
    ) -> None:
        """`seconds` are for each node. `size` is the bytes of all their logs, uncompressed."""
        self.fleet, self.inputs, self.archive = fleet, fleet.inputs, archive
        self.seconds, self.size, self.bug_report = seconds, size, bug_report
        self.surveys: Path = fleet.space.new_path("surveys")
        self.surveys.mkdir()
        self.redactor = Redactor(_secrets(fleet), self.inputs.settings)
        self.records = self.inputs.new_records()
        self.left: dict[str, float] = {}
        """The seconds that each node has left."""

    def run(self) -> dict[str, Gathered]:
        results = self.fleet.each(self._gather_node)
        self._resolve_packages()
        self._add_plan()
        for path in sorted(self.surveys.glob(f"*{SUFFIX}")):
            # A saved survey has lost what looks secret already, and must stay fit to plan from.
            self._add_json(
                f"surveys/{path.name}", path.read_text(encoding="utf-8"), by_pattern=False
            )
        taken = datetime.now(UTC).replace(microsecond=0).isoformat()
        about = {"format": FORMAT, "release": metadata.version("gpu-provision"), "taken": taken}
        self._add_json("manifest.json", remote.document(results, **about))
        return results

    def _gather_node(self, target: Target) -> Gathered:
        name = target.name
        deadline = time.monotonic() + self.seconds
        with self.fleet.connection(target) as connection:
            try:
                shell = self.fleet.enter(target, connection)
                _ = shell.uid
            except (RemoteError, ParseError) as failure:
                finding = self._end(name, failure)
                return Gathered(state=State.UNREACHABLE, findings=(finding,))
            folder = f"nodes/{path_of(Path(), name).stem.replace('..', '%2E%2E')}"
            share = self.size // len(self.records)
            logs = NodeLogs(shell, self.archive, folder, self.redactor, share, deadline)
            findings = [*connection.notes, *self._gather(shell, logs)]
        self.left[name] = deadline - time.monotonic()
        findings += _incomplete(logs.missed)
        lacking = len(findings) > len(connection.notes)
        return Gathered(
            state=State.FAILED if lacking else State.OK,
            findings=tuple(dict.fromkeys(findings)),
            folder=folder,
            files=tuple(logs.files),
            cut=tuple(logs.cut),
            missed=logs.missed,
        )

    def _gather(self, shell: Shell, logs: NodeLogs) -> list[Finding]:
        name, findings = shell.target.name, []
        # A node that hangs in its survey is the one whose logs are wanted.
        call = _within(shell, time.monotonic() + self.seconds / 3)
        try:
            self.records[name] = saved.survey(self.records[name], call, self.surveys)
        except (RemoteError, ParseError) as failure:
            findings.append(self._end(name, failure))
            logs.root = findings[0].code not in ("sudo-refused", "not-root")
        try:
            logs.gather(self.bug_report)
        except RemoteError as failure:
            findings.append(failure.finding)
        return findings

    def _end(self, name: str, failure: RemoteError | ParseError) -> Finding:
        record = self.records[name]
        if isinstance(failure, RemoteError):
            record = end(record, failure.state, failure.finding)
        else:
            record = replay.unreadable(record, failure)
        self.records[name] = record
        return record.findings[0]

    def _resolve_packages(self) -> None:
        """As `provision plan` does. A node that has no time for it keeps a draft of its plan."""
        inputs, records = self.inputs, dict(self.records)

        def on_node(target: Target) -> None:
            name = target.name
            deadline = time.monotonic() + self.left.pop(name)
            with self.fleet.connection(target) as connection:
                try:
                    call = _within(self.fleet.enter(target, connection), deadline)
                    records[name] = saved.resolve_packages(records[name], call, self.surveys)
                except (RemoteError, ParseError):
                    return
            self.left[name] = deadline - time.monotonic()

        def asks(name: str) -> bool:
            record = records[name]
            request = record.plan and record.plan.request and not record.final
            return bool(request) and not record.bundle and self.left.get(name, 0) >= 1

        def answer(planned: dict[str, Record]) -> dict[str, Record]:
            records.update(planned)
            if asking := [each for each in self.fleet.targets if asks(each.name)]:
                self.fleet.each(on_node, asking)
            return dict(records)

        plan_with_answers(self.records, answer, inputs.limited, inputs.members)

    def _add_plan(self) -> None:
        planned = replay.plan(self.records, self.surveys, self.inputs.limited, self.inputs.members)
        outcomes: dict[str, Outcome] = {n: r.outcome for n, r in planned.items() if r.outcome}
        self._add_json("plan.json", json_document(outcomes))
        lines = (
            *text.plan_lines(outcomes, 100),
            *text.finding_lines(outcomes, 100),
            text.tally(outcomes),
        )
        plain = "".join(f"{line.plain}\n" for line in lines)
        self.archive.add("plan.txt", self.redactor.text(plain).encode(errors="replace"))

    def _add_json(self, name: str, document: str, by_pattern: bool = True) -> None:
        redacted = self.redactor.document(json.loads(document), by_pattern)
        self.archive.add(name, json.dumps(redacted, indent=1).encode() + b"\n")


def _within(shell: Shell, deadline: float) -> RemoteCall:
    def call(
        function: NodeFunction, arguments: Mapping[str, object], limit: int, payload: bytes = b""
    ) -> object:
        seconds = max(min(limit, round(deadline - time.monotonic())), 1)
        return shell.call(function, arguments, seconds, payload)

    return call


def _secrets(fleet: Fleet) -> set[str]:
    inputs = fleet.inputs
    found: set[str | None] = {*inputs.secrets}
    for target in fleet.targets:
        login = target.login
        found |= {login.password, login.key_text, target.become.password if target.become else None}
        found |= {*target.secrets.values(), *inventory_secrets(inputs.variables[target.name])}
    return {each for each in found if each}


def _incomplete(missed: Mapping[str, str]) -> list[Finding]:
    fix = "If you need them, raise --deadline or --max-size, or take fewer nodes with --limit."
    return [
        warning("logs-incomplete", f"The archive lacks {listed(names, most=4)}: {reason}.", fix)
        for reason, names in grouped(missed.items()).items()
    ]
