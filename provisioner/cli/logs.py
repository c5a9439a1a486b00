"""provision logs"""

import time
from pathlib import Path
from typing import Any

import click

from provisioner.cli.options import BUNDLE, BUNDLE_HELP, REMOTE_HELP, SHARED, with_options


@BUNDLE_HELP
@REMOTE_HELP
@click.command(
    epilog="Exit status: 0 the archive is whole; 1 it lacks a node, or a part of one; 2 bad input."
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The archive.  [default: provision-logs-TIME.tar.gz]",
)
@click.option(
    "--deadline",
    type=click.IntRange(10, 86400),
    default=600,
    metavar="SECONDS",
    help="How long each node may take.  [default: 600]",
)
@click.option(
    "--max-size",
    type=click.IntRange(1),
    default=2048,
    metavar="MIB",
    help="Of all nodes' logs, before compression.  [default: 2048]",
)
@click.option("--no-bug-report", is_flag=True, help="Do not run nvidia-bug-report.sh.")
@with_options(*BUNDLE, *SHARED)
def logs(
    output: Path | None, deadline: int, max_size: int, no_bug_report: bool, **values: Any
) -> int:
    """Gather one support archive, with secrets removed.

    It has each node's survey and plan, its kernel and DKMS logs, its journals, and the output of
    nvidia-bug-report.sh.
    """
    from rich.filesize import decimal

    from provisioner.cli.remote import counting, finding_lines, open_fleet
    from provisioner.outcome import exit_status
    from provisioner.report import remote, text

    path = output or Path(time.strftime("provision-logs-%Y%m%d-%H%M%S.tar.gz"))
    with open_fleet("logs", values) as (session, fleet):
        from provisioner.remote.support import Gathering, create

        with create(path) as archive, counting(session, fleet, "Gathering"):
            results = Gathering(fleet, archive, deadline, max_size << 20, not no_bug_report).run()
        outcomes = remote.outcomes(results)
        session.show([*finding_lines(session, outcomes), text.tally(outcomes)])
        session.say(f"Wrote {path} ({decimal(path.stat().st_size)}).")
        session.say("Known passwords, and text that looks like a key or token, were removed.")
        session.say("Read it before you pass it on.")
        if session.options.as_json:
            print(remote.document(results, archive=str(path)))
        return exit_status(each.state for each in results.values())
