"""provision bundle verify"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from provisioner.starter.vouching import parse_digest

if TYPE_CHECKING:
    from provisioner.bundle.opened import Opened

PATH = click.Path(path_type=Path, readable=False)
FILE = click.argument("file", type=PATH)
TRUST = click.option(
    "--trust",
    type=PATH,
    metavar="FILE",
    help="Require a signature by one of these public keys, or allowed signers.",
)


def _digests(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return tuple(map(parse_digest, given))
    except ValueError as failure:
        raise click.BadParameter(f"it {failure}.") from None


DIGEST = click.option(
    "--digest",
    multiple=True,
    callback=_digests,
    metavar="SHA256",
    help="Accept the bundle for which `bundle create` printed this. May repeat.",
)
JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def checked(file: Path, trust: Path | None, digests: tuple[str, ...]) -> "Opened":
    from provisioner.bundle.reader import open_bundle
    from provisioner.cli.reporter import terminal_reporter

    reporter = terminal_reporter()
    bundle = open_bundle(file, trust, reporter, digests=digests)
    if bundle.caution:
        reporter.warn(bundle.caution)
    return bundle


@click.command()
@FILE
@TRUST
@DIGEST
@JSON
def verify(file: Path, trust: Path | None, digest: tuple[str, ...], as_json: bool) -> int:
    """Check a bundle's signature, its manifest and every file."""
    from provisioner.report.bundle import update_note, verified_document, verified_line

    bundle = checked(file, trust, digest)
    click.echo(verified_document(bundle) if as_json else verified_line(bundle))
    if not as_json and (note := update_note(bundle.manifest)):
        click.echo(note)
    return 0
