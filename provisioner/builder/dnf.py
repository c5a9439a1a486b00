"""Packages for EL nodes, from this machine's dnf."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner.builder.dnf_repos import Repo, mapped, own_repos, repos_in
from provisioner.builder.dnf_solver import Answer, Job, Rpm, Solver, dnf_python
from provisioner.builder.dnf_trust import Trust, unsigned_index
from provisioner.builder.downloads import DownloadFailed, Wanted
from provisioner.builder.evidence import Signed
from provisioner.builder.resolver import Besides, Foreign
from provisioner.builder.rpm_index import write_index
from provisioner.builder.rpm_signatures import files_in, keys_in, refusals
from provisioner.builder.workshop import Workshop, missing_tool, require
from provisioner.bundle.blob import Blob
from provisioner.bundle.manifest import Origin, Package
from provisioner.errors import InputError, ParseError, Problem
from provisioner.node.system import redact
from provisioner.planning.model import Question
from provisioner.planning.repositories import bare_url
from provisioner.survey.dnf import dnf_complaint, parse_dnf_repositories, whole_name
from provisioner.survey.openpgp import Keyring, keyring_of, packets_in, single_keys
from provisioner.survey.raw import RawRehearsal
from provisioner.survey.rehearsal import Rehearsal, Simulation, parse_rehearsal
from provisioner.survey.sections import Command
from provisioner.wording import listed

NOTHING = Simulation(failure=None, installs={}, removes=())


def check_tools() -> None:
    """Raises InputError."""
    if dnf_python() is None:
        raise InputError(missing_tool("dnf"))
    require("createrepo_c", "rpmkeys", "rpm2archive", "gpgv")


@dataclass(frozen=True)
class Addition:
    """What a package such as epel-release brings."""

    failure: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    repos: tuple[Repo, ...] = ()


class DnfResolver:
    def __init__(self, foreign: Foreign, workshop: Workshop) -> None:
        check_tools()
        self.foreign, self.workshop = foreign, workshop
        self.solver, self.trust = Solver(foreign, workshop), Trust(workshop, foreign.keys)
        self._fetched: dict[str, Keyring | str] = {}
        self._additions: dict[str, Addition] = {}

    def rehearse(self, question: Question) -> Rehearsal:
        job, addition, keys = self._job(question), self._addition(question), self._keys(question)
        answer = self.solver.ask(replace(job, query=question.query))
        failures = answer.failures | {
            repo.id: unsigned_index(repo)
            for repo in job.repos
            if repo.signs_index and repo.id in answer.indexes
            if not self.trust.signs_index(repo, answer)
        }
        known = {
            "prepare": NOTHING.model_copy(update={"failure": addition.failure}),
            "install": _simulation(answer),
        }
        listing = Command(stdout="\n".join(answer.offers))
        raw = RawRehearsal(keys={}, update=Command(), versions=listing, simulations={})
        return Rehearsal(
            keys={path: key for path, key in keys.items() if isinstance(key, Keyring)},
            key_failures={path: key for path, key in keys.items() if isinstance(key, str)},
            update_failures=tuple(f"{name}: {cause}" for name, cause in failures.items()),
            offers=parse_rehearsal(raw, "dnf").offers,
            simulations={name: known.get(name, NOTHING) for name in question.commands},
            added=parse_dnf_repositories(dict(addition.files)),
        )

    def closure(
        self, question: Question, besides: Besides, origins: Mapping[str, Origin]
    ) -> dict[Package, Blob]:
        job = self._job(question)
        answer = self.solver.ask(replace(job, besides=besides))
        system = f"{self.foreign.os} {self.foreign.version} on {self.foreign.machine}"
        if answer.failure:
            fix = "Check that the nodes' repositories have it, or name others with --repo-map."
            raise InputError(Problem(f"dnf cannot provide for {system}: {_failure(answer)}", fix))
        blobs = self._download(f"Packages for {system}", job, answer)
        by_url = {bare_url(url): origin for url, origin in origins.items()}
        by_id = {repo.id: by_url.get(bare_url(repo.url), "system") for repo in job.repos}
        return {_package(rpm, blob, by_id[rpm.repo]): blob for rpm, blob in blobs.items()}

    @staticmethod
    def index(packages: Mapping[Package, Blob], folder: Path) -> dict[str, Blob]:
        require("createrepo_c")
        return write_index(packages, folder)

    def _download(self, title: str, job: Job, answer: Answer) -> dict[Rpm, Signed]:
        fetched = self.workshop.downloads.fetch_all(
            title, list(map(answer.wanted, answer.packages))
        )
        blobs = dict(zip(answer.packages, fetched, strict=True))
        signed: dict[Rpm, Signed] = {}
        for repo in job.repos:
            if own := {rpm: blob for rpm, blob in blobs.items() if rpm.repo == repo.id}:
                signed |= self.trust.check(
                    repo, own, answer, lambda: self.solver.ask(Job(job.repos, keys=True))
                )
        return {rpm: signed[rpm] for rpm in blobs}

    def _job(self, question: Question) -> Job:
        keys = {path: key for path, key in self._keys(question).items() if isinstance(key, Keyring)}
        vendors = list(repos_in(question.files, keys, self.foreign))
        urls = {bare_url(repo.url) for repo in vendors}
        own = [repo for repo in own_repos(self.foreign) if bare_url(repo.url) not in urls]
        repos = {repo.id: repo for repo in (*self._addition(question).repos, *own, *vendors)}
        words = [word for argv in question.commands.values() for word in argv]
        install = question.commands.get("install", ("install",))
        return Job(
            [repo for repo in repos.values() if repo.enabled or f"--enablerepo={repo.id}" in words],
            # A bundle has no groups.
            [word for word in install[install.index("install") + 1 :] if word[0] not in "-@"],
            files=question.files,
            hotfixes=re.findall(r"--setopt=(\S+)\.module_hotfixes=1", " ".join(words)),
        )

    def _keys(self, question: Question) -> dict[str, Keyring | str]:
        """By path: the key, or why it cannot be had."""
        for url in question.keys.values():
            if url not in self._fetched:
                self._fetched[url] = self._fetch_key(url)
        return {path: self._fetched[url] for path, url in question.keys.items()}

    def _fetch_key(self, url: str) -> Keyring | str:
        try:
            content = self.workshop.downloads.fetch(Wanted((url,))).source.read_bytes()
            keyring = keyring_of(packets_in(content.decode("latin-1")) or content)
            self.trust.keys |= single_keys(keyring.text.encode())
        except DownloadFailed as failure:
            return failure.reason
        except ParseError as failure:
            return str(failure)
        return keyring

    def _addition(self, question: Question) -> Addition:
        if "prepare" not in question.commands:
            return Addition()
        spec = question.commands["prepare"][-1]
        if spec not in self._additions:
            try:
                add = self._add_by_url if "://" in spec else self._add_by_name
                self._additions[spec] = add(spec)
            except DownloadFailed as failure:
                self._additions[spec] = Addition(failure.problems[0].cause)
        return self._additions[spec]

    def _add_by_name(self, name: str) -> Addition:
        """Its dependencies are on every node, and none of this goes into the bundle."""
        job = Job([repo for repo in own_repos(self.foreign) if repo.enabled], [name])
        answer = self.solver.ask(job)
        if answer.failure:
            return Addition(_failure(answer))
        named = [rpm for rpm in answer.packages if rpm.name == name] or answer.packages
        blobs = self._download(name, job, answer.model_copy(update={"packages": named}))
        files = {path: data for b in blobs.values() for path, data in files_in(b.source).items()}
        signers = next(repo.fingerprints for repo in job.repos if repo.id == named[0].repo)
        return self._added(files, signers)

    def _add_by_url(self, given: str) -> Addition:
        url = self.workshop.repo_map.url(given)
        if url is None:
            return Addition(f"--repo-map leaves out {redact(given)}.")
        package = self.workshop.downloads.fetch(Wanted((url,))).source
        files = files_in(package)
        if refusals([package], self.foreign.keys.values(), self.workshop.folder("rpmkeys")):
            own = {name: key for keys in keys_in(files).values() for name, key in keys.items()}
            if refused := refusals([package], own.values(), self.workshop.folder("rpmkeys")):
                fix = "Name the epel-release package of EPEL, or a copy, in provision_epel_url."
                raise InputError(Problem(f"{redact(url)} {refused[package].reason}.", fix))
            self.workshop.reporter.warn(
                f"EPEL's key {listed(own)} is trusted only because it came from {redact(url)}, as "
                "it would be on a node. To have that checked, give the key with --key FILE."
            )
        return self._added(files, ())

    def _added(self, files: dict[str, bytes], signers: tuple[str, ...]) -> Addition:
        """Oracle's EPEL names no key of its own, but that of the package's `signers`."""
        keys = {}
        for path, found in keys_in(files).items():
            self.trust.keys |= found
            text = "".join(key.text for key in found.values())
            keys[path] = Keyring(text=text, fingerprints=tuple(found))
        texts = {p: data.decode(errors="replace") for p, data in files.items() if ".repo" in p}
        repos = (
            mapped(replace(repo, fingerprints=repo.fingerprints or signers), self.workshop.repo_map)
            for repo in repos_in(texts, keys, self.foreign)
        )
        return Addition(None, texts, tuple(filter(None, repos)))


def _failure(answer: Answer) -> str:
    return dnf_complaint(Command(status=1, stderr=f"Error: {answer.failure}"))


def _simulation(answer: Answer) -> Simulation:
    rpms = answer.packages
    return Simulation(
        failure=_failure(answer) if answer.failure else None,
        installs={whole_name(rpm.name, rpm.version, rpm.architecture): rpm.version for rpm in rpms},
        removes=(),
        download_bytes=sum(rpm.size for rpm in rpms),
        unpacked_bytes=sum(rpm.unpacked for rpm in rpms),
    )


def _package(rpm: Rpm, blob: Signed, origin: Origin) -> Package:
    name = f"{rpm.name}-{rpm.version.rpartition(':')[2]}.{rpm.architecture}"
    return Package(
        name=rpm.name,
        version=rpm.version,
        architecture=rpm.architecture,
        file=re.sub(r"^\W|[^\w.+~^-]", "_", name, flags=re.ASCII)[:250] + ".rpm",
        sha256=blob.sha256,
        origin=origin,
        source=rpm.source,
        supplier=rpm.supplier,
        licence=rpm.licence,
        signed_index=blob.evidence.signed_index,
    )
