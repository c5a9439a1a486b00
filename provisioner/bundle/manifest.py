"""What a bundle says of itself. A stored format: see docs/bundle-format.md."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, StringConstraints

from provisioner.catalog import Manager
from provisioner.value import Value

FORMAT = 2
MANIFEST, SIGNATURE, LAUNCHER = "manifest.json", "manifest.json.sig", "install.pyz"
LARGEST_MANIFEST = 16 * 1024 * 1024
# The prefix of a URL or image whose host is hidden: alias:NAME, and then the path below it.
ALIAS = "alias:"
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
# Relative, and with nothing in it that a shell, apt or a file system could misread.
PART = r"[A-Za-z0-9_][A-Za-z0-9_.+~^@=%-]{0,254}"
Name = Annotated[str, StringConstraints(pattern=rf"^{PART}$")]
RelativePath = Annotated[str, StringConstraints(pattern=rf"^{PART}(/{PART}){{0,7}}$")]
Origin = Literal["system", "driver", "toolkit", "docker"]
IMAGES = "images"
SIGNED_INDEX = ("release", "release.asc", "index.gz")
Kind = Literal["packages", "signatures", "runfiles", "images", "wheels", "files"]


class Member(Value):
    """A file. Everything else in a manifest names it by its checksum."""

    path: RelativePath
    sha256: Sha256
    size: int = Field(ge=0)


class SignedIndex(Value):
    """A vendor's signed index, whose checksums cover a package. From format 2 on."""

    release: Sha256
    """apt's Release or dnf's repomd.xml, which has the checksum of the index."""
    signature: Sha256
    """Of that file: OpenPGP, detached."""
    index: Sha256
    """Packages or primary.xml, gzipped, which has the checksum of the package."""

    @property
    def files(self) -> tuple[str, ...]:
        return self.release, self.signature, self.index


class Package(Value):
    name: str
    version: str
    """As the package manager prints it: with the epoch, unless that is 0."""
    architecture: str
    file: Name
    """What the repository's index calls it, which is in the repository's root."""
    sha256: Sha256
    origin: Origin = "system"
    """Which vendor's repository it came from. `system` is any of the node's own."""
    source: str = ""
    """The name of its source package."""
    supplier: str = ""
    """Its maintainer or vendor."""
    licence: str = ""
    signed_index: SignedIndex | None = None
    """None for an rpm that is signed itself."""


class Repository(Value):
    """The packages for one release of one OS on one architecture."""

    os: Name
    """ID in os-release."""
    version: Name
    """As the catalog names releases: 13, 24.04, 9."""
    machine: Name
    manager: Manager
    index: dict[RelativePath, Sha256]
    """The files that make a folder of the packages a repository."""
    packages: tuple[Package, ...]
    keys: tuple[Sha256, ...] = ()
    """The vendors' OpenPGP keys. One counts on a node only if its fingerprint is pinned."""


class Covered(Value):
    """A kind of node that the bundle was made for, and what it would get."""

    os: str
    version: str
    machine: str
    kernels: tuple[str, ...]
    gpus: tuple[str, ...]
    """PCI device ids, each once."""
    driver: str | None
    driver_source: str
    toolkit: str | None
    engine: str


class Runfile(Value):
    version: Name
    machine: Name
    sha256: Sha256


class Image(Value):
    """One architecture of a container image, as the blobs of an OCI layout."""

    name: str
    """As the settings or the operator named it, and so as nodes will."""
    machine: Name
    manifest: Sha256
    config: Sha256
    """Also the image's id."""
    layers: tuple[Sha256, ...]


class Wheel(Value):
    name: str
    version: str
    file: Name
    sha256: Sha256
    licence: str = ""


class Controller(Value):
    """A machine that provision can be installed on from the bundle."""

    python: str
    """Such as 3.12."""
    machine: Name
    wheels: tuple[Wheel, ...]


class Extra(Value):
    """A file that the operator or a platform added."""

    name: Name
    sha256: Sha256


class Contents(Value):
    targets: tuple[Covered, ...] = ()
    repositories: tuple[Repository, ...] = ()
    runfiles: tuple[Runfile, ...] = ()
    images: tuple[Image, ...] = ()
    controllers: tuple[Controller, ...] = ()
    files: tuple[Extra, ...] = ()


class Base(Value):
    """The bundle that an update was made against."""

    name: str
    """Its file's name then."""
    id: Sha256
    """The checksum of its manifest."""


class Manifest(Value):
    format: Literal[1, 2]
    created: str
    """In UTC, as 2026-01-31T12:00:00Z."""
    release: str
    """Of provision."""
    contents: Contents
    members: tuple[Member, ...]
    """The files in this tar, in its order."""
    since: Base | None = None
    inherited: tuple[Member, ...] = ()
    """The files that `contents` names and that are left out, since the site has them."""
    split: int | None = Field(default=None, gt=0)
    """The size of the parts that it was written in."""


class Named(NamedTuple):
    kind: Kind
    name: str
    sha256: str
    describes: bool = False
    """Whether it is an index, a key or the like. A plan reads those, so an update always holds
    them."""


def repository_folder(repository: Repository) -> str:
    return f"{repository.os}{repository.version}-{repository.machine}"


def runfile_name(runfile: Runfile) -> str:
    return f"NVIDIA-Linux-{runfile.machine}-{runfile.version}.run"


def blob_name(sha256: str) -> str:
    return f"blobs/sha256/{sha256}"


def named(contents: Contents) -> Iterator[Named]:
    """The names of the files that the contents refer to, in the tar and once unpacked."""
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
        for sha256 in (image.manifest, image.config, *image.layers):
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
