"""Progress on standard error: a live view on a terminal, plain lines elsewhere."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from provisioner.report.text import STYLES, duration, grouped, heading, printable
from provisioner.runner.events import NodeProgress, Observer, Progress


def _status(node: NodeProgress) -> tuple[str, bool]:
    """What to say of a node, and whether it is done."""
    if node.seconds is not None and node.outcome:
        return str(node.outcome.state), True
    return node.activity, False


class _Watcher(Observer):
    def __init__(
        self, progress: Progress, lines: Console | None, on_plans: Callable[[], None]
    ) -> None:
        self.progress, self.lines, self.on_plans = progress, lines, on_plans

    def node_moved(self, name: str) -> None:
        if self.lines:
            status, _ = _status(self.progress.nodes[name])
            self.lines.print(Text(printable(f"{name}: {status}")))

    def plans_made(self) -> None:
        self.on_plans()


@contextlib.contextmanager
def watch(
    progress: Progress, console: Console, live: bool, on_plans: Callable[[], None]
) -> Iterator[Observer]:
    if not live:
        yield _Watcher(progress, console, on_plans)
        return
    spinner = Spinner("dots" if console.encoding.startswith("utf") else "line")

    def view() -> RenderableType:
        table = Table.grid(padding=(0, 1))
        statuses = grouped((name, _status(node)) for name, node in progress.nodes.items())
        for (status, done), names in statuses.items():
            mark = Text() if done else spinner
            table.add_row(mark, heading(names), Text(status, STYLES[status] if done else ""))
        table.add_row("", Text(duration(time.monotonic() - progress.started), "dim"))
        return table

    with Live(
        console=console,
        get_renderable=view,
        transient=True,
        refresh_per_second=5,
        redirect_stdout=False,
    ):
        yield _Watcher(progress, None, on_plans)
