"""Check rpm packages, and a repository's index, against that repository's keys and no others."""

import contextlib
import io
import os
import subprocess
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from provisioner.builder import trust
from provisioner.builder.context import BuildContext
from provisioner.builder.dnf_solver import INDEX, Answer, Repo, Rpm, primary_of
from provisioner.builder.downloads import DownloadFailed, Wanted
from provisioner.bundle.errors import refusal
from provisioner.bundle.writer import Blob
from provisioner.errors import InputError, ParseError, Problem
from provisioner.node.packages.signatures import check_detached, check_rpms
from provisioner.survey import openpgp
from provisioner.survey.openpgp import Keyring, Rejection
from provisioner.survey.sections import Command
from provisioner.wording import counted, listed

KEY_FOLDER = "/etc/pki/rpm-gpg/"
MOST_FILE_BYTES = 1 << 20
MOST_RELEASE_BYTES = 5 << 20


def refusals(files: Sequence[Path], keys: Iterable[Keyring], folder: Path) -> dict[Path, Rejection]:
    """The packages that none of the keys has signed. `folder` must be empty."""
    said = check_rpms(list(map(str, files)), [key.text for key in keys], str(folder.absolute()))
    return {Path(file): openpgp.parse_rpm_refusal(Command(**each)) for file, each in said.items()}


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
                found[path] = openpgp.single_keys(content)
    return found


class Trust:
    def __init__(self, context: BuildContext, keys: Mapping[str, Keyring]) -> None:
        self.context = context
        self.keys = dict(keys)
        """By fingerprint. A key counts only for the repositories that name it."""
        self._indexes: dict[tuple[Repo, Blob], Path | None] = {}
        """The good signature of each."""

    def of(self, repo: Repo) -> list[Keyring]:
        return [self.keys[each] for each in repo.fingerprints if each in self.keys]

    def signs_index(self, repo: Repo, answer: Answer) -> bool:
        """Whether one of its keys signs the index that the answer came from."""
        return self._signature(repo, answer) is not None

    def _signature(self, repo: Repo, answer: Answer) -> Path | None:
        index = Blob.of(answer.indexes[repo.id])
        if (repo, index) not in self._indexes:
            try:
                wanted = Wanted(answer.urls(repo.id, f"{INDEX}.asc"))
                signature = self.context.downloads.fetch(wanted).source
            except DownloadFailed:
                return None
            folder = self.context.folder("gpgv").absolute()
            ring = b"".join(openpgp.packets_in(key.text) for key in self.of(repo))
            good = Command(
                **check_detached(str(signature), str(index.source), ring, str(folder))
            ).ok
            self._indexes[repo, index] = signature if good else None
        return self._indexes[repo, index]

    def check(
        self, repo: Repo, packages: Mapping[Rpm, Blob], answer: Answer, search: Callable[[], Answer]
    ) -> dict[Rpm, trust.Signed]:
        """Check the packages, and attach the evidence that nodes check again. Raises InputError.

        `search` lists the packages that hold keys.
        """
        by_index = self._signed_by_index(repo, packages, answer, search)
        own = indexed = trust.of_keys(self.of(repo), self.context)
        if by_index and (signature := self._signature(repo, answer)):
            files = (answer.indexes[repo.id].read_bytes(), signature.read_bytes())
            primary = primary_of(answer, repo.id, self.context)
            indexed = trust.of_index(self.of(repo), *files, primary, self.context)
            indexed.check(repo.id, (packages[rpm] for rpm in by_index))
        return {
            rpm: trust.Signed(b.source, b.sha256, b.size, indexed if rpm in by_index else own)
            for rpm, b in packages.items()
        }

    def _signed_by_index(
        self, repo: Repo, packages: Mapping[Rpm, Blob], answer: Answer, search: Callable[[], Answer]
    ) -> set[Rpm]:
        """Check the signatures. Returns the packages that only the index's signature covers."""
        if repo.signs_index:
            if not self.signs_index(repo, answer):
                raise refusal(f"{repo.id}: {unsigned_index(repo)}.", _fix(repo))
            return set(packages)
        names = {blob.source: rpm for rpm, blob in packages.items()}
        refused = self._refusals(repo, list(names))
        if any(each.stranger for each in refused.values()) and self._missing(repo):
            for _ in self._find_keys(repo, search()):
                if not (refused := self._refusals(repo, list(refused))):
                    break
        # A site may have its own entry for a repository that signs only its index.
        unsigned = {names[path] for path, each in refused.items() if each.unsigned}
        if unsigned and self.signs_index(repo, answer):
            refused = {path: each for path, each in refused.items() if not each.unsigned}
        if refused:
            path, rejection = next(iter(refused.items()))
            raise InputError(self._problem(repo, names[path], rejection, len(refused) - 1))
        return unsigned

    def _refusals(self, repo: Repo, files: list[Path]) -> dict[Path, Rejection]:
        return refusals(files, self.of(repo), self.context.folder("rpmkeys"))

    def _missing(self, repo: Repo) -> list[str]:
        return [each for each in repo.fingerprints if each not in self.keys]

    def _find_keys(self, repo: Repo, answer: Answer) -> Iterator[None]:
        """Yields whenever a release package has brought a key that the repository names.

        The package itself is not trusted: the fingerprint is.
        """
        small = [rpm for rpm in answer.with_keys if rpm.size <= MOST_RELEASE_BYTES]
        for rpm in sorted(small, key=lambda rpm: (rpm.repo != repo.id, "keys" not in rpm.name)):
            try:
                package = self.context.downloads.fetch(answer.wanted(rpm))
            except DownloadFailed:
                continue
            for keys in keys_in(files_in(package.source)).values():
                if found := {each: keys[each] for each in self._missing(repo) if each in keys}:
                    self.keys |= found
                    yield
            if not self._missing(repo):
                return

    def _problem(self, repo: Repo, rpm: Rpm, rejection: Rejection, others: int) -> Problem:
        cause = f"{rpm} from the repository {repo.id} {rejection.reason}"
        missing = self._missing(repo)
        more = f" {counted(others, 'other package')} from it failed too." if others else ""
        if rejection.stranger and missing:
            return Problem(
                f"{cause}. Of the keys that nodes trust for it, no release package holds "
                f"{listed(missing, 'or')}.{more}",
                "Give that key with --key FILE. Nodes have theirs in /etc/pki/rpm-gpg.",
            )
        if rejection.stranger:
            cause += f", and nodes trust {listed(repo.fingerprints, 'or') or 'no key'} for it"
        return Problem(f"{cause}.{more}", _fix(repo))


def unsigned_index(repo: Repo) -> str:
    return f"its index has no good signature by {listed(repo.fingerprints, 'or') or 'a known key'}"


def _fix(repo: Repo) -> str:
    return (
        f"Check that {repo.url} is the right repository, and that its gpgkey on the nodes is "
        "current. --repo-map can name another mirror, or leave it out."
    )
