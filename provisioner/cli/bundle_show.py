"""provision bundle show"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from provisioner.cli.bundle_verify import DIGEST, FILE, JSON, TRUST, checked

if TYPE_CHECKING:
    from provisioner.bundle.opened import Opened


def print_bundle(bundle: "Opened", as_json: bool) -> None:
    from provisioner.report.bundle import bundle_document, bundle_lines

    click.echo(bundle_document(bundle) if as_json else "\n".join(bundle_lines(bundle)))


@click.command()
@FILE
@TRUST
@DIGEST
@JSON
@click.option("--sbom", metavar="OUT", help="Write a CycloneDX SBOM. With -, print only that.")
def show(
    file: Path, trust: Path | None, digest: tuple[str, ...], as_json: bool, sbom: str | None
) -> int:
    """Check a bundle, and list its targets, versions and sizes."""
    from provisioner.report.bundle_sbom import sbom as sbom_of

    if sbom == "-" and as_json:
        raise click.UsageError("--json and --sbom - would both print. Give --sbom a file's name.")
    bundle = checked(file, trust, digest)
    if sbom == "-":
        click.echo(sbom_of(bundle))
        return 0
    if sbom is not None:
        _save(sbom_of(bundle), Path(sbom))
    print_bundle(bundle, as_json)
    return 0


def _save(text: str, out: Path) -> None:
    from provisioner.bundle.parts import belongs_to_a_bundle
    from provisioner.bundle.refusal import refusal, writing

    with writing(out):
        if out.is_file() and belongs_to_a_bundle(out):
            raise refusal(f"The SBOM would replace the bundle {out}.", "Give --sbom another name.")
        out.write_text(f"{text}\n")
