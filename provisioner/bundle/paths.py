"""What the files that a bundle's contents name are called, in the tar and once unpacked."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from provisioner.bundle.manifest import Contents, Image, Repository, Runfile

IMAGES = "images"
SIGNED_INDEX = ("release", "release.asc", "index.gz")
Kind = Literal["packages", "signatures", "runfiles", "images", "wheels", "files"]


class Named(NamedTuple):
    kind: Kind
    name: str
    sha256: str
    describes: bool = False
    """It says what other files are, so a plan reads it and an update always holds it."""


def repository_folder(repository: Repository) -> str:
    return f"{repository.os}{repository.version}-{repository.machine}"


def runfile_name(runfile: Runfile) -> str:
    return f"NVIDIA-Linux-{runfile.machine}-{runfile.version}.run"


def image_blobs(image: Image) -> tuple[str, ...]:
    return (image.manifest, image.config, *image.layers)


def blob_name(sha256: str) -> str:
    return f"blobs/sha256/{sha256}"


def named(contents: Contents) -> Iterator[Named]:
    for repository in contents.repositories:
        folder = repository_folder(repository)
        for path, sha256 in repository.index.items():
            yield Named("packages", f"{folder}/{path}", sha256, describes=True)
        for package in repository.packages:
            yield Named("packages", f"{folder}/{package.file}", package.sha256)
        for sha256 in repository.keys:
            yield Named("signatures", f"keys/{sha256[:16]}.asc", sha256, describes=True)
        for signed in dict.fromkeys(filter(None, (p.signed_index for p in repository.packages))):
            for name, sha256 in zip(SIGNED_INDEX, signed.files, strict=True):
                yield Named("signatures", f"{signed.index[:16]}/{name}", sha256)
    for runfile in contents.runfiles:
        yield Named("runfiles", runfile_name(runfile), runfile.sha256)
    for image in contents.images:
        for sha256 in image_blobs(image):
            yield Named("images", blob_name(sha256), sha256, sha256 not in image.layers)
    for controller in contents.controllers:
        for wheel in controller.wheels:
            yield Named("wheels", wheel.file, wheel.sha256)
    for extra in contents.files:
        yield Named("files", extra.name, extra.sha256)


def paths(contents: Contents) -> dict[str, str]:
    """Each path's checksum. Of two files with one name, the later goes in a folder of its own."""
    found: dict[str, str] = {}
    # Removable media often take README and readme for one name.
    taken: dict[str, str] = {}
    for each in named(contents):
        path = f"{each.kind}/{each.name}"
        if taken.setdefault(path.lower(), each.sha256) != each.sha256:
            path = f"{each.kind}/{each.sha256[:16]}/{each.name}"
        found[path] = each.sha256
    return found
