"""What a bundle holds, as text and as the `--json` document."""

import json
import re
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rich.cells import cell_len
from rich.filesize import decimal

from provisioner.bundle import manifest as model
from provisioner.bundle.manifest import ALIAS, LAUNCHER, Image, Manifest, Package, Repository
from provisioner.bundle.oci import architecture
from provisioner.bundle.parts import Opened
from provisioner.node.containers.daemons import qualified, split_name
from provisioner.outcome import JSON_SCHEMA
from provisioner.report.text import printable
from provisioner.wording import counted

Row = Sequence[str]
Component = dict[str, Any]
VENDORS = {"driver": "nvidia", "toolkit": "nvidia", "docker": "docker"}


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
    sizes = Counter[str]()
    for member in manifest.members:
        sizes[member.path.partition("/")[0]] += member.size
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
    rows: list[Row] = []
    for repository in contents.repositories:
        packages = [package.sha256 for package in repository.packages]
        what = counted(len(packages), "package")
        rows.append((what, model.repository_folder(repository), size(packages)))
    rows += [(f"runfile {r.version}", r.machine, size([r.sha256])) for r in contents.runfiles]
    rows += [(f"image {i.name}", i.machine, size(i.layers)) for i in contents.images]
    for controller in contents.controllers:
        wheels = [wheel.sha256 for wheel in controller.wheels]
        what = f"provision, in {counted(len(wheels), 'wheel')}"
        rows.append((what, f"Python {controller.python} {controller.machine}", size(wheels)))
    rows += [(f"file {each.name}", "-", size([each.sha256])) for each in contents.files]
    yield ("CONTENT", "FOR", "SIZE"), rows
    if len(bundle.parts) > 1:
        yield ("PART", "SIZE"), [(Path(p.path).name, decimal(p.size)) for p in bundle.parts]


def _aligned(rows: Sequence[Row]) -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(60, max(map(cell_len, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        yield "  ".join(padded).rstrip()


def sbom(bundle: Opened) -> str:
    """A CycloneDX document. The same bundle under the same name gives the same text."""
    manifest = bundle.manifest
    components = {each["bom-ref"]: each for each in _components(manifest)}
    for each in components.values():
        if each["hashes"][0]["content"] not in bundle.places:
            each["properties"] = [{"name": "provision:inherited", "value": "true"}]
    tool = {"type": "application", "name": "provision", "version": manifest.release}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.UUID(bundle.id[:32], version=4).urn,
        "version": 1,
        "metadata": {
            "timestamp": manifest.created,
            "tools": {"components": [tool]},
            "component": {"type": "file", "name": Path(bundle.name).name, "version": bundle.id},
        },
        "components": list(components.values()),
    }
    return json.dumps(document, indent=2)


def _purl(kind: str, *path: str, version: str = "", **qualifiers: str) -> str:
    text = "/".join(quote(each, safe=":") for each in (f"pkg:{kind}", *path))
    text += f"@{quote(version, safe=':')}" if version else ""
    pairs = [
        f"{key}={quote(value, safe=':')}" for key, value in sorted(qualifiers.items()) if value
    ]
    return f"{text}?{'&'.join(pairs)}" if pairs else text


def _component(
    kind: str,
    name: str,
    sha256: str,
    purl: str,
    version: str = "",
    supplier: str = "",
    licence: str = "",
) -> Component:
    fields = {
        "type": kind,
        "bom-ref": f"{purl}|{sha256[:16]}",
        "name": name,
        "version": version,
        "purl": purl,
        "hashes": [{"alg": "SHA-256", "content": sha256}],
        "supplier": supplier and {"name": supplier},
        # As its package words it, which need not be an SPDX expression.
        "licenses": licence and [{"license": {"name": licence}}],
    }
    return {key: value for key, value in fields.items() if value}


def _file(kind: str, name: str, sha256: str, version: str = "", supplier: str = "") -> Component:
    purl = _purl("generic", name, version=version, checksum=f"sha256:{sha256}")
    return _component(kind, name, sha256, purl, version, supplier)


def _package(repository: Repository, package: Package) -> Component:
    kind, version, epoch = package.file.rpartition(".")[2], package.version, ""
    if kind == "rpm":  # whose purl has the epoch as a qualifier
        epoch, _, version = package.version.rpartition(":")
    purl = _purl(
        kind,
        VENDORS.get(package.origin, repository.os),
        package.name,
        version=version,
        arch=package.architecture,
        distro=f"{repository.os}-{repository.version}",
        epoch=epoch,
        # Distributions file their advisories under the source package.
        upstream=package.source if package.source != package.name else "",
    )
    facts = (package.version, package.supplier, package.licence)
    return _component("library", package.name, package.sha256, purl, *facts)


def _image(image: Image) -> Component:
    repository, version = split_name(qualified(image.name))
    digest = f"sha256:{image.manifest}"
    tag = version[1:] if version.startswith(":") else ""
    purl = _purl(
        "oci",
        repository.rpartition("/")[2].lower(),
        version=digest,
        arch=architecture(image),
        repository_url="" if image.name.startswith(ALIAS) else repository,
        tag=tag,
    )
    return _component("container", image.name, image.manifest, purl, tag or digest)


def _components(manifest: Manifest) -> Iterator[Component]:
    contents = manifest.contents
    for repository in contents.repositories:
        yield from (_package(repository, package) for package in repository.packages)
    for runfile in contents.runfiles:
        name = model.runfile_name(runfile)
        yield _file("device-driver", name, runfile.sha256, runfile.version, "NVIDIA")
    yield from map(_image, contents.images)
    for wheel in (wheel for each in contents.controllers for wheel in each.wheels):
        name = re.sub(r"[-_]+", "-", wheel.name.lower())
        purl = _purl("pypi", name, version=wheel.version, file_name=wheel.file)
        yield _component("library", name, wheel.sha256, purl, wheel.version, licence=wheel.licence)
    yield from (_file("file", extra.name, extra.sha256) for extra in contents.files)
    for member in manifest.members:
        if member.path == LAUNCHER:
            yield _file("application", LAUNCHER, member.sha256, manifest.release)
