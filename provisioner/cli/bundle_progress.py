"""Progress of work on a bundle, on standard error: bars on a terminal, plain lines elsewhere."""

import contextlib
import threading
import time
from collections.abc import Iterator

import click
from rich import progress as bars
from rich.console import Console
from rich.filesize import decimal
from rich.text import Text

from provisioner.bundle.parts import Opened
from provisioner.bundle.progress import Advance, Reporter
from provisioner.report.text import printable

SECONDS_BETWEEN_LINES = 10


class Lines(Reporter):
    """A transfer is mentioned only once it has taken a while."""

    def __init__(self, console: Console) -> None:
        self.console, self.lock = console, threading.Lock()

    def step(self, text: str) -> None:
        self.console.print(Text(printable(text)), soft_wrap=True)

    def warn(self, text: str) -> None:
        self.console.print(Text.assemble(("Warning: ", "yellow"), printable(text)), soft_wrap=True)

    @contextlib.contextmanager
    def transfer(self, title: str, total: int | None) -> Iterator[Advance]:
        done, said = 0, time.monotonic()

        def advance(count: int) -> None:
            nonlocal done, said
            with self.lock:
                done += count
                if time.monotonic() - said >= SECONDS_BETWEEN_LINES:
                    said = time.monotonic()
                    self.step(f"{title}: {decimal(done)}{f' of {decimal(total)}' if total else ''}")

        yield advance


class Bars(Lines):
    """The bars stop between transfers, so that ssh-keygen can ask for a passphrase."""

    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self.progress = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.DownloadColumn(),
            bars.TransferSpeedColumn(),
            bars.TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=5,
            redirect_stdout=False,
        )

    @contextlib.contextmanager
    def transfer(self, title: str, total: int | None) -> Iterator[Advance]:
        with self.lock:
            task = self.progress.add_task(printable(title), total=total)
            self.progress.start()
        try:
            yield lambda count: self.progress.advance(task, count)
        finally:
            with self.lock:
                if len(self.progress.task_ids) == 1:
                    self.progress.stop()
                self.progress.remove_task(task)


def terminal_reporter() -> Reporter:
    console = Console(stderr=True)
    return Bars(console) if console.is_interactive else Lines(console)


def print_bundle(bundle: Opened, as_json: bool) -> None:
    from provisioner.report.bundle import bundle_document, bundle_lines

    click.echo(bundle_document(bundle) if as_json else "\n".join(bundle_lines(bundle)))
