"""provision bundle unpack"""

from pathlib import Path

import click

from provisioner.cli.bundle_verify import DIGEST, FILE, PATH, TRUST


@click.command()
@FILE
@click.argument("folder", metavar="DIR", type=PATH)
@TRUST
@DIGEST
def unpack(file: Path, folder: Path, trust: Path | None, digest: tuple[str, ...]) -> int:
    """Check a bundle, and write its files into DIR.

    Its images become an OCI layout there.
    """
    from provisioner.bundle.unpack import unpack_bundle
    from provisioner.cli.reporter import terminal_reporter
    from provisioner.report.bundle import update_note, verified_line
    from provisioner.report.text import printable

    reporter = terminal_reporter()
    bundle = unpack_bundle(file, folder, trust, digest, reporter)
    if note := update_note(bundle.manifest):
        reporter.warn(note)
    click.echo(verified_line(bundle))
    click.echo(printable(f"Unpacked into {folder}."))
    return 0
