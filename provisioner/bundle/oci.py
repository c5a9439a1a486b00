"""The files that make a folder of images' blobs an OCI layout."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from provisioner.bundle.manifest import Image, blob_name
from provisioner.bundle.parts import PIECE, Opened

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
INDEX = "application/vnd.oci.image.index.v1+json"
OCI = "application/vnd.oci.image.manifest.v1+json"
DOCKER = "application/vnd.docker.distribution.manifest.v2+json"
Descriptor = dict[str, Any]


def architecture(image: Image) -> str:
    return ARCHITECTURES.get(image.machine, image.machine)


def _descriptor(bundle: Opened, image: Image) -> Descriptor:
    size = bundle.places[image.manifest][1]
    try:
        kind = json.loads(b"".join(bundle.read(image.manifest)) if size < 4 * PIECE else b"")
        docker = kind["mediaType"] == DOCKER
    except (ValueError, TypeError, KeyError, RecursionError):
        docker = False  # an OCI manifest need not say what it is
    return {
        "mediaType": DOCKER if docker else OCI,
        "digest": f"sha256:{image.manifest}",
        "size": size,
        "platform": {"os": "linux", "architecture": architecture(image)},
    }


def _index(entries: list[Descriptor]) -> bytes:
    return json.dumps({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries}).encode()


def layout_files(bundle: Opened) -> Iterator[tuple[str, bytes]]:
    """The files' contents, by their paths in the layout."""
    by_name: dict[str, list[Descriptor]] = {}
    for image in bundle.manifest.contents.images:
        by_name.setdefault(image.name, []).append(_descriptor(bundle, image))
    entries, lists = [], {}
    for name, choices in by_name.items():
        entry = choices[0]
        # skopeo passes over a manifest of Docker's unless it is in a list.
        if len(choices) > 1 or entry["mediaType"] != OCI:
            text = _index(choices)
            sha256 = hashlib.sha256(text).hexdigest()
            lists[blob_name(sha256)] = text
            entry = {"mediaType": INDEX, "digest": f"sha256:{sha256}", "size": len(text)}
        entries.append(entry | {"annotations": {"org.opencontainers.image.ref.name": name}})
    if entries:
        yield from lists.items()
        yield "oci-layout", b'{"imageLayoutVersion": "1.0.0"}'
        yield "index.json", _index(entries)
