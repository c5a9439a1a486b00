"""Packages files: reading the signed ones, and writing the bundle's."""

import hashlib
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from debian.deb822 import Deb822

from provisioner.builder.apt_root import Entry, Lists, Machine
from provisioner.builder.downloads import Wanted
from provisioner.builder.trust import Evidence, Signed
from provisioner.bundle.errors import refusal
from provisioner.bundle.manifest import Origin, Package
from provisioner.bundle.writer import Blob

STRONG = {"sha256": 64, "sha512": 128}
RELATION = re.compile(r"([^\s,|:(]+)[^,|(]*(?:\(\s*([<=>]+)[^)]*\))?")
# A node that was not in a phased update's share would refuse the only version on offer.
REPLACED = re.compile(r"(?im)^(?:Filename|Phased-Update-Percentage):.*\n")
# apt wants a date. This one keeps the index the same for the same packages.
RELEASE = "Origin: provision\nDate: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:\n {} {} Packages\n"


@dataclass(frozen=True)
class Deb(Signed):
    stanza: str
    """As the signed index has it."""


@dataclass(frozen=True)
class Record:
    """One stanza, and the repository that it is from."""

    text: str
    entry: Entry
    file: Path
    """The Packages file that it is in."""

    @property
    def url(self) -> str:
        return self.entry.url

    @cached_property
    def fields(self) -> Deb822:
        return Deb822(self.text)

    def field(self, name: str) -> str:
        return str(self.fields.get(name, ""))

    @property
    def name(self) -> str:
        return self.field("Package")

    @property
    def version(self) -> str:
        return self.field("Version")

    @property
    def source(self) -> tuple[str, str]:
        """The source package's name and version."""
        name, _, version = self.field("Source").partition("(")
        return name.strip() or self.name, version.strip(" )") or self.version

    def related(self, *fields: str) -> list[tuple[str, str]]:
        """The names in those fields, each with its comparison or with ''."""
        return RELATION.findall(",".join(map(self.field, fields)))

    def wanted(self, machine: Machine) -> Wanted:
        path = urllib.parse.quote(self.field("Filename").removeprefix("./"))
        url, size = f"{self.url.rstrip('/')}/{path}", self.field("Size")
        for algorithm, digits in STRONG.items():
            checksum = self.field(algorithm).lower()
            if re.fullmatch(f"[0-9a-f]{{{digits}}}", checksum):
                known = int(size) if size.isdecimal() else None
                return Wanted((url,), (checksum,), algorithm, known, machine.proxy(url))
        raise refusal(
            f"{self.url} gives no SHA-256 or stronger checksum for {self.name} {self.version}.",
            "Have its index made again with SHA-256, or name another mirror with --repo-map.",
        )

    def package(self, blob: Blob, origin: Origin, evidence: Evidence) -> tuple[Package, Deb]:
        architecture = self.field("Architecture")
        stem = f"{self.name}_{self.version.split(':', 1)[-1]}_{architecture}"
        # Two repositories can hold different files under one name and version.
        file = f"{re.sub(r'[^A-Za-z0-9_.+~-]', '_', stem)[:200]}.{blob.sha256[:8]}.deb"
        package = Package(
            name=self.name,
            version=self.version,
            architecture=architecture,
            file=file,
            sha256=blob.sha256,
            origin=origin,
            source=self.source[0],
            supplier=self.field("Maintainer"),
            signed_index=evidence.signed_index,
        )
        return package, Deb(blob.source, blob.sha256, blob.size, evidence, self.text)


class Index:
    """Keeps only each stanza's location in memory: Ubuntu has a hundred megabytes of them."""

    def __init__(self, sources: Iterable[tuple[Entry, Lists]], architecture: str) -> None:
        self._architectures = (architecture, "all")
        self._locations: dict[str, list[tuple[Entry, Path, int, int]]] = {}
        for entry, lists in sources:
            for file in lists.files:
                for name, start, size in _stanzas(file) if file.name.endswith("Packages") else ():
                    self._locations.setdefault(name, []).append((entry, file, start, size))

    def records(self, name: str) -> list[Record]:
        """In the order of the sources, in which apt prefers them at one version."""
        records = []
        for entry, path, start, size in self._locations.get(name, ()):
            with open(path, "rb") as file:
                file.seek(start)
                text = file.read(size).decode("utf-8", "replace")
            records.append(Record(text.strip() + "\n", entry, path))
        return [each for each in records if each.field("Architecture") in self._architectures]

    def record(self, name: str, version: str) -> Record:
        return next(each for each in self.records(name) if each.version == version)


def _stanzas(path: Path) -> Iterator[tuple[str, int, int]]:
    """Each stanza's package, offset and size."""
    name, start, end = "", 0, 0
    with open(path, "rb") as file:
        for line in file:
            end += len(line)
            if line[:8].lower() == b"package:":
                name = line[8:].strip().decode("utf-8", "replace")
            elif line in (b"\n", b"\r\n"):
                if name:
                    yield name, start, end - start
                name, start = "", end
    if name:
        yield name, start, end - start


def write_index(packages: Mapping[Package, Blob], folder: Path) -> dict[str, Blob]:
    """The blobs must be those that `closure` returned, which hold their stanzas."""
    stanzas: dict[str, str] = {}
    for package, blob in packages.items():
        assert isinstance(blob, Deb)
        text = f"{REPLACED.sub('', blob.stanza)}Filename: ./{package.file}\n"
        stanzas[package.file] = min(text, stanzas.get(package.file, text))
    index = "\n".join(stanzas[file] for file in sorted(stanzas)).encode()
    release = RELEASE.format(hashlib.sha256(index).hexdigest(), len(index)).encode()
    folder.mkdir(parents=True, exist_ok=True)
    files = {"Packages": index, "Release": release}
    return {name: Blob.write(folder / name, content) for name, content in files.items()}
