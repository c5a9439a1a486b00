"""Ask the operator, on the terminal, wherever the output has been sent."""

import contextlib
import sys
from collections.abc import Iterator

import click
from rich.console import Console

from provisioner.cli.streams import open_terminal
from provisioner.runner.startup import blocking_streams


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


@contextlib.contextmanager
def terminal() -> Iterator[Console]:
    """A console on the operator's terminal. Inside the block, standard error goes there too."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.suppress(OSError))  # it has hung up, and nobody says yes
        if not sys.stderr.isatty() and (descriptor := open_terminal()) is not None:
            screen = stack.enter_context(open(descriptor, "w", errors="backslashreplace"))
            stack.enter_context(contextlib.redirect_stderr(screen))
        yield Console(stderr=True, soft_wrap=True, highlight=False)


def agrees(question: str) -> bool:
    """No, unless the answer is yes."""
    with terminal(), blocking_streams():
        try:
            return click.confirm(question, default=False, err=True)
        except click.Abort:
            click.echo(err=True)
        finally:
            click.echo(err=True)
    return False
