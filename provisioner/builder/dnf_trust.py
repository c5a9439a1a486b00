"""Which keys vouch for which repository's packages."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from provisioner.builder import evidence
from provisioner.builder.dnf_repos import Repo
from provisioner.builder.dnf_solver import INDEX, Answer, Rpm, primary_of
from provisioner.builder.downloads import DownloadFailed, Wanted
from provisioner.builder.rpm_signatures import files_in, keys_in, refusals, signs
from provisioner.builder.workshop import Workshop
from provisioner.bundle.blob import Blob
from provisioner.errors import InputError, Problem
from provisioner.survey.openpgp import Keyring
from provisioner.survey.signatures import Refusal
from provisioner.wording import counted, listed

MOST_RELEASE_BYTES = 5 << 20


class Trust:
    def __init__(self, workshop: Workshop, at_hand: Mapping[str, Keyring]) -> None:
        self.workshop = workshop
        self.keys = dict(at_hand)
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
                signature = self.workshop.downloads.fetch(wanted).source
            except DownloadFailed:
                return None
            folder = self.workshop.folder("gpgv")
            good = signs(signature, index.source, self.of(repo), folder)
            self._indexes[repo, index] = signature if good else None
        return self._indexes[repo, index]

    def check(
        self, repo: Repo, packages: Mapping[Rpm, Blob], answer: Answer, search: Callable[[], Answer]
    ) -> dict[Rpm, evidence.Signed]:
        """With what nodes will check. Raises InputError. `search` lists packages that hold keys."""
        by_index = self._resting_on_index(repo, packages, answer, search)
        own = indexed = evidence.of_keys(self.of(repo), self.workshop)
        if by_index and (signature := self._signature(repo, answer)):
            files = (answer.indexes[repo.id].read_bytes(), signature.read_bytes())
            primary = primary_of(answer, repo.id, self.workshop)
            indexed = evidence.of_index(self.of(repo), *files, primary, self.workshop)
            indexed.check(repo.id, (packages[rpm] for rpm in by_index))
        return {
            rpm: evidence.Signed(b.source, b.sha256, b.size, indexed if rpm in by_index else own)
            for rpm, b in packages.items()
        }

    def _resting_on_index(
        self, repo: Repo, packages: Mapping[Rpm, Blob], answer: Answer, search: Callable[[], Answer]
    ) -> set[Rpm]:
        """The others are signed themselves."""
        if repo.signs_index:
            if not self.signs_index(repo, answer):
                raise InputError(Problem(f"{repo.id}: {unsigned_index(repo)}.", _fix(repo)))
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
            path, refusal = next(iter(refused.items()))
            raise InputError(self._problem(repo, names[path], refusal, len(refused) - 1))
        return unsigned

    def _refusals(self, repo: Repo, files: list[Path]) -> dict[Path, Refusal]:
        return refusals(files, self.of(repo), self.workshop.folder("rpmkeys"))

    def _missing(self, repo: Repo) -> list[str]:
        return [each for each in repo.fingerprints if each not in self.keys]

    def _find_keys(self, repo: Repo, answer: Answer) -> Iterator[None]:
        """Yields whenever a release package has brought a key that the repository names.

        The package itself is not trusted: the fingerprint is.
        """
        small = [rpm for rpm in answer.with_keys if rpm.size <= MOST_RELEASE_BYTES]
        for rpm in sorted(small, key=lambda rpm: (rpm.repo != repo.id, "keys" not in rpm.name)):
            try:
                package = self.workshop.downloads.fetch(answer.wanted(rpm))
            except DownloadFailed:
                continue
            for keys in keys_in(files_in(package.source)).values():
                if found := {each: keys[each] for each in self._missing(repo) if each in keys}:
                    self.keys |= found
                    yield
            if not self._missing(repo):
                return

    def _problem(self, repo: Repo, rpm: Rpm, refusal: Refusal, others: int) -> Problem:
        cause, missing = (
            f"{rpm} from the repository {repo.id} {refusal.reason}",
            self._missing(repo),
        )
        more = f" {counted(others, 'other package')} from it failed too." * bool(others)
        if refusal.stranger and missing:
            return Problem(
                f"{cause}. Of the keys that nodes trust for it, no release package holds "
                f"{listed(missing, 'or')}.{more}",
                "Give that key with --key FILE. Nodes have theirs in /etc/pki/rpm-gpg.",
            )
        if refusal.stranger:
            cause += f", and nodes trust {listed(repo.fingerprints, 'or') or 'no key'} for it"
        return Problem(f"{cause}.{more}", _fix(repo))


def unsigned_index(repo: Repo) -> str:
    return f"its index has no good signature by {listed(repo.fingerprints, 'or') or 'a known key'}"


def _fix(repo: Repo) -> str:
    return (
        f"Check that {repo.url} is the right repository, and that its gpgkey on the nodes is "
        "current. --repo-map can name another mirror, or leave it out."
    )
