"""Check rpm packages, and the index of a repository, against given keys and no others."""

import contextlib
import io
import os
import subprocess
import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from provisioner.errors import ParseError
from provisioner.node.signatures import check_detached, check_rpms
from provisioner.survey.openpgp import Keyring, packets_in, single_keys
from provisioner.survey.sections import Command
from provisioner.survey.signatures import Refusal, parse_rpm_refusal

KEY_FOLDER = "/etc/pki/rpm-gpg/"
MOST_FILE_BYTES = 1 << 20


def refusals(files: Sequence[Path], keys: Iterable[Keyring], folder: Path) -> dict[Path, Refusal]:
    """Of the packages that none of the keys vouches for. `folder` is an empty one."""
    said = check_rpms(list(map(str, files)), [key.text for key in keys], str(folder.absolute()))
    return {Path(file): parse_rpm_refusal(Command(**each)) for file, each in said.items()}


def signs(signature: Path, file: Path, keys: Iterable[Keyring], folder: Path) -> bool:
    """Whether a detached signature is good, and by one of the keys. `folder` is an empty one."""
    ring = b"".join(packets_in(key.text) for key in keys)
    return Command(**check_detached(str(signature), str(file), ring, str(folder.absolute()))).ok


def files_in(package: Path) -> dict[str, bytes]:
    """The small files that a package has under /etc. Nothing is written."""
    with open(package, "rb") as file:
        archive = subprocess.run(["rpm2archive", "-"], stdin=file, capture_output=True).stdout
    files = {}
    with (
        contextlib.suppress(tarfile.TarError, EOFError),
        tarfile.open(fileobj=io.BytesIO(archive)) as tar,
    ):
        for member in tar:
            path = os.path.normpath(f"/{member.name}")
            wanted = path.startswith("/etc/") and member.size <= MOST_FILE_BYTES
            if wanted and member.isfile() and (content := tar.extractfile(member)):
                files[path] = content.read()
    return files


def keys_in(files: dict[str, bytes]) -> dict[str, dict[str, Keyring]]:
    """By path, and then by fingerprint."""
    found = {}
    for path, content in files.items():
        if path.startswith(KEY_FOLDER):
            with contextlib.suppress(ParseError):
                found[path] = single_keys(content)
    return found
