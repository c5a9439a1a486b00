"""What doctor, exec and logs share: a session with its fleet, progress and findings."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rich.text import Text

from provisioner.cli.options import options_of
from provisioner.cli.session import Session, open_session
from provisioner.outcome import Outcome
from provisioner.report import text

if TYPE_CHECKING:
    from provisioner.remote.fleet import Fleet


@contextlib.contextmanager
def open_fleet(verb: str, values: dict[str, Any]) -> Iterator[tuple[Session, "Fleet"]]:
    with open_session(verb, options_of(values)) as session:
        from provisioner.remote.fleet import Fleet

        yield session, Fleet(session.job)


@contextlib.contextmanager
def counting(session: Session, fleet: "Fleet", doing: str) -> Iterator[None]:
    """On a terminal, show how many nodes are done."""
    if not session.errors.is_interactive:
        yield
        return
    with session.errors.status(doing) as status:
        fleet.on_progress = lambda done, total: status.update(f"{doing}: {done} of {total} done")
        yield


def finding_lines(session: Session, outcomes: Mapping[str, Outcome]) -> Iterator[Text]:
    yield from text.finding_lines(outcomes, text.width_of(session.output))
    yield from text.explain_hint(outcomes)
