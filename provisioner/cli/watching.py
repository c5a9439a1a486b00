"""The work of `provision watch`: one round, and its repetition."""

import contextlib
import json
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import click
from rich.console import Console

from provisioner.cli.reporting import write_whole
from provisioner.cli.session import Session, open_session
from provisioner.errors import Failure, InputError, Problem
from provisioner.outcome import ExitStatus, exit_status, json_document
from provisioner.report import text
from provisioner.report.exports import metrics_text
from provisioner.report.fleet import Fleet, recorded_fleet
from provisioner.report.watch import memory
from provisioner.report.watch.memory import Memory, Outbox
from provisioner.report.watch.news import News, compare, lines_of
from provisioner.report.watch.receivers import Command, Receiver, Webhook, deliver
from provisioner.runner.options import Options
from provisioner.wording import counted

METRICS_FIX = "Give --metrics a file in a folder that you can write to."
STOPS = {signal.SIGINT, signal.SIGTERM}


@dataclass(frozen=True)
class Watch:
    options: Options
    drain: bool
    metrics: Path | None
    command: str | None
    webhook_file: Path | None
    state: Path | None

    def round(self, is_one_of_many: bool = False) -> ExitStatus:
        receivers: dict[str, Receiver] = {"command": Command(self.command)} if self.command else {}
        if self.webhook_file:
            receivers["webhook"] = Webhook.read(self.webhook_file)
        if self.metrics and (self.metrics.is_dir() or not os.access(self.metrics.parent, os.W_OK)):
            raise InputError(Problem(f"{self.metrics} cannot be written.", METRICS_FIX))
        with open_session("watch", self.options) as session:
            sources, limit = session.job.inputs.sources, self.options.limit
            path = self.state or memory.default_path(sources, limit)
            with memory.exclusively(path):
                before = memory.load(path)
                fleet = self._survey(session)
                seen, news = compare(before.nodes, fleet.nodes, fleet.taken)
                self._print(session, fleet, news, tallies=not (is_one_of_many and before.nodes))
                waiting = {
                    name: before.undelivered.get(name, Outbox()).adding(news) for name in receivers
                }
                now = Memory(format=1, nodes=seen, undelivered=before.undelivered | waiting)
                is_told = self._tell(path, now, fleet, receivers)
        status = exit_status(each.state for each in fleet.nodes.values())
        return status if is_told else ExitStatus.NODE_FAILED

    def _survey(self, session: Session) -> Fleet:
        session.errors = Console(quiet=True)  # a line a node and a step, in each round
        session.job = session.job.with_variables({"__provision_drains_faulty": self.drain})
        outcomes = session.run("watch" if self.drain else "plan").outcomes().values()
        # A round that was let finish, since it had begun to drain, must say what it has drained.
        if any(each.code == "interrupted" for outcome in outcomes for each in outcome.findings):
            raise click.Abort
        # From the record, whose findings have been through the masking of secrets.
        return recorded_fleet(session.recorder.record)

    def _print(self, session: Session, fleet: Fleet, news: list[News], tallies: bool) -> None:
        if self.options.as_json and (news or tallies):
            document = json.loads(json_document(fleet.nodes, limit=fleet.limit))
            print(json.dumps(document | {"news": [each.model_dump(mode="json") for each in news]}))
        elif not self.options.as_json:
            for line in lines_of(news):
                session.say(line)
            session.show([text.tally(fleet.nodes)] if news or tallies else [])
        sys.stdout.flush()

    def _tell(
        self, path: Path, now: Memory, fleet: Fleet, receivers: Mapping[str, Receiver]
    ) -> bool:
        """One output that fails does not hold up the others. Returns whether none has."""
        problems: list[Problem] = []
        with _noting(problems):  # before any delivery, so that a crash loses nothing
            memory.save(path, now)
        with _noting(problems, METRICS_FIX):
            if self.metrics:
                # node_exporter reads it as a user of its own.
                write_whole(self.metrics, metrics_text(fleet).encode(errors="replace"), 0o666)
        left = dict(now.undelivered)
        for name, receiver in receivers.items():
            left[name], failure = deliver(left[name], fleet.name, receiver)
            if failure:
                kept = counted(len(left[name].news), "change")
                fix = f"Correct it. The next round tries again, with the {kept} that it has missed."
                problems.append(Problem(f"The {name} has failed: {failure.rstrip('.')}.", fix))
        with _noting(problems):
            if left != now.undelivered:
                memory.save(path, now.model_copy(update={"undelivered": left}))
        _complain(*dict.fromkeys(problems))
        return not problems


@contextlib.contextmanager
def _noting(problems: list[Problem], fix: str = "") -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        problems.append(Problem(failure.problem.cause, fix or failure.problem.fix))


def _complain(*problems: Problem) -> None:
    for each in problems:
        click.echo(text.printable(f"Error: {each.cause} Fix: {each.fix}"), err=True)


def repeat(watch: Watch, seconds: int) -> ExitStatus:
    """Until a signal comes. Only the first round's bad input ends it, as files get edited.

    Each round is a process of its own: Ansible reads an inventory once in a process.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, (*STOPS, signal.SIGCHLD))
    is_first = True
    while True:
        due = time.monotonic() + seconds
        child = multiprocessing.get_context("fork").Process(target=_round, args=(watch,))
        child.start()
        while child.is_alive():
            if (came := signal.sigwaitinfo((*STOPS, signal.SIGCHLD))).si_signo in STOPS:
                if came.si_pid:  # the terminal's Ctrl-C has reached the round too
                    child.terminate()
                child.join()
                return ExitStatus.OK
        if is_first and child.exitcode == ExitStatus.BAD_INPUT:
            return ExitStatus.BAD_INPUT
        is_first = False
        # A round that outlasts its time still leaves the nodes some rest.
        if signal.sigtimedwait(STOPS, max(due - time.monotonic(), seconds / 10)):
            return ExitStatus.OK


def _round(watch: Watch) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it tidies up
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (*STOPS, signal.SIGCHLD))
        watch.round(is_one_of_many=True)
    except InputError as failure:
        _complain(*failure.problems)
        sys.exit(ExitStatus.BAD_INPUT)
    except Failure as failure:
        _complain(failure.problem)
    except (click.Abort, KeyboardInterrupt):
        pass
