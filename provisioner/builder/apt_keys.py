"""The keys that apt's sources are signed with, and where the builder gets them."""

import contextlib
import hashlib
import io
import subprocess
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from debian.arfile import ArError, ArFile

from provisioner.builder.apt_index import Index
from provisioner.builder.apt_root import Entry, Updater
from provisioner.builder.downloads import DownloadFailed, Downloads, Wanted
from provisioner.catalog.archives import load_archives
from provisioner.errors import InputError, ParseError
from provisioner.node.packages.sandbox import MOST_KEY_BYTES
from provisioner.survey.openpgp import Keyring, keyring_of, single_keys
from provisioner.survey.origins import Source
from provisioner.survey.sections import Command
from provisioner.versions import newest

KEYRING_PACKAGES = ("debian-archive-keyring", "ubuntu-keyring")


def key_path(source: Source) -> str:
    """A path to stand for a source's Signed-By. The planner knows a distribution's by its name."""
    digest = hashlib.sha256(" ".join(sorted(set(source.keys))).encode()).hexdigest()[:16]
    owners = (f"{os}-archive" for os, each in load_archives().items() if each.keys & {*source.keys})
    return f"/etc/apt/keyrings/{next(owners, 'site')}-{digest}.asc"


def vendor_key(downloads: Downloads, wanted: Wanted) -> Command:
    """Fetch a key, in the form that a node's dry run returns it."""
    try:
        with open(downloads.fetch(wanted).source, "rb") as file:
            data = file.read(MOST_KEY_BYTES)
        binary = data[:1] >= b"\x80"
        return Command(stdout=keyring_of(data).text if binary else data.decode("ascii", "replace"))
    except DownloadFailed as failure:
        return Command(status=1, stderr=failure.reason)
    except ParseError as failure:
        return Command(status=1, stderr=str(failure))


def published_keys(updater: Updater, entry: Entry) -> dict[str, Keyring]:
    """The keys in a mirror's keyring package. One is trusted only if its fingerprint is known."""
    if "main" not in entry.components:
        return {}
    main = replace(entry, components=("main",), keys=())
    index = Index([(main, updater.update(main, None))], updater.architecture)
    found: dict[str, Keyring] = {}
    for name in KEYRING_PACKAGES:
        records = {record.version: record for record in index.records(name)}
        if version := newest(records):
            with contextlib.suppress(InputError, ArError, OSError, tarfile.TarError):
                deb = updater.context.downloads.fetch(records[version].wanted(updater.machine))
                for content in _keyrings(deb.source, updater):
                    with contextlib.suppress(ParseError):
                        found = single_keys(content) | found
    return found


def _keyrings(deb: Path, updater: Updater) -> Iterator[bytes]:
    with open(deb, "rb") as file:
        members = ArFile(fileobj=file).getmembers()
        data = next((each for each in members if each.name.startswith("data.tar")), None)
        if data is None:
            return
        packed = updater.context.folder("keyring") / f"data{Path(data.name).suffix}"
        packed.write_bytes(data.read())
    # Ubuntu packs with zstd, which apt can read and Python cannot.
    helper = (str(updater.machine.helper), *updater.machine.options)
    plain = subprocess.run([*helper, "cat-file", packed], capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(plain)) as tar:
        for member in tar:
            is_keyring = member.isfile() and member.name.endswith((".gpg", ".pgp", ".asc"))
            if is_keyring and "removed" not in member.name and (content := tar.extractfile(member)):
                yield content.read()
