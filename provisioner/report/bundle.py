"""What a bundle holds, as text and as the `--json` document."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.cells import cell_len
from rich.filesize import decimal

from provisioner.bundle.manifest import Manifest
from provisioner.bundle.opened import Opened
from provisioner.bundle.paths import repository_folder
from provisioner.outcome import JSON_SCHEMA
from provisioner.report.text import printable
from provisioner.wording import counted

Row = Sequence[str]


def _summary(bundle: Opened) -> dict[str, Any]:
    manifest = bundle.manifest
    return {
        "schema": JSON_SCHEMA,
        "name": bundle.name,
        "id": bundle.id,
        "format": manifest.format,
        "created": manifest.created,
        "release": manifest.release,
        "size": _size(bundle),
        "files": len(manifest.members),
        "parts": [{"path": part.path, "size": part.size} for part in bundle.parts],
        "signer": bundle.signer,
        "trusted": bundle.trusted,
        "vouched_by": bundle.vouched_by,
        "since": manifest.since.model_dump() if manifest.since else None,
    }


def verified_document(bundle: Opened) -> str:
    return json.dumps(_summary(bundle), indent=2)


def bundle_document(bundle: Opened) -> str:
    more = bundle.manifest.model_dump(mode="json", include={"contents", "members", "inherited"})
    return json.dumps(_summary(bundle) | {"sizes": _sizes(bundle.manifest)} | more, indent=2)


def _size(bundle: Opened) -> int:
    return sum(part.size for part in bundle.parts)


def _sizes(manifest: Manifest) -> dict[str, int]:
    """The bytes stored under each of the tar's top names."""
    sizes: dict[str, int] = {}
    for member in manifest.members:
        top = member.path.partition("/")[0]
        sizes[top] = sizes.get(top, 0) + member.size
    return sizes


def _signature(bundle: Opened) -> str:
    if bundle.signer is None:
        return "not signed"
    return f"signed by {'the trusted key ' if bundle.trusted else ''}{bundle.signer}"


def verified_line(bundle: Opened) -> str:
    files = counted(len(bundle.manifest.members), "file")
    return printable(
        f"{bundle.name} is whole: {files}, {decimal(_size(bundle))}, {_signature(bundle)}."
    )


def update_note(manifest: Manifest) -> str | None:
    if not (manifest.since and manifest.inherited):
        return None
    size = decimal(sum(member.size for member in manifest.inherited))
    return printable(
        f"This update leaves out {counted(len(manifest.inherited), 'file')} ({size}) that the site "
        f"has from {manifest.since.name} (id {manifest.since.id[:12]}) or from what that updates."
    )


def bundle_lines(bundle: Opened) -> Iterator[str]:
    manifest = bundle.manifest
    yield printable(f"{bundle.name}: {decimal(_size(bundle))}, {_signature(bundle)}")
    yield printable(
        f"Made {manifest.created} by provision {manifest.release}, "
        f"format {manifest.format}, id {bundle.id[:12]}"
    )
    if note := update_note(manifest):
        yield note
        yield "Give --bundle once for each of them."
    for titles, rows in _tables(bundle):
        if rows:
            yield ""
            yield from _aligned([titles, *rows])


def _tables(bundle: Opened) -> Iterator[tuple[Row, Sequence[Row]]]:
    manifest, contents = bundle.manifest, bundle.manifest.contents
    sizes = {each.sha256: each.size for each in (*manifest.members, *manifest.inherited)}

    def size(checksums: Iterable[str]) -> str:
        unique = set(checksums)
        whole = sum(sizes[each] for each in unique)
        here = sum(sizes[each] for each in unique if each in bundle.places)
        return decimal(whole) if here == whole else f"{decimal(here)} of {decimal(whole)}"

    targets = [
        (
            f"{each.os} {each.version} {each.machine}",
            ", ".join(each.kernels) or "-",
            ", ".join(each.gpus) or "-",
            f"{each.driver} ({each.driver_source})" if each.driver else "-",
            each.toolkit or "-",
            each.engine,
        )
        for each in contents.targets
    ]
    yield ("TARGET", "KERNELS", "GPUS", "DRIVER", "TOOLKIT", "ENGINE"), targets
    held: list[Row] = []
    for repository in contents.repositories:
        packages = [package.sha256 for package in repository.packages]
        what = counted(len(packages), "package")
        held.append((what, repository_folder(repository), size(packages)))
    held += [(f"runfile {r.version}", r.machine, size([r.sha256])) for r in contents.runfiles]
    held += [(f"image {i.name}", i.machine, size(i.layers)) for i in contents.images]
    for controller in contents.controllers:
        wheels = [wheel.sha256 for wheel in controller.wheels]
        what = f"provision, in {counted(len(wheels), 'wheel')}"
        held.append((what, f"Python {controller.python} {controller.machine}", size(wheels)))
    held += [(f"file {each.name}", "-", size([each.sha256])) for each in contents.files]
    yield ("CONTENT", "FOR", "SIZE"), held
    if len(bundle.parts) > 1:
        yield ("PART", "SIZE"), [(Path(p.path).name, decimal(p.size)) for p in bundle.parts]


def _aligned(rows: Sequence[Row]) -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(60, max(map(cell_len, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        yield "  ".join(padded).rstrip()
