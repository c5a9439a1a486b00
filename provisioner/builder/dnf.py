"""Packages for EL nodes, from this machine's dnf."""

import functools
import gzip
import hashlib
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner.builder import dnf_solver
from provisioner.builder.context import BuildContext, ExtraPackages, TargetSystem, require, run
from provisioner.builder.dnf_solver import Answer, Job, Repo, Rpm, Solver, own_repos, repos_in
from provisioner.builder.dnf_trust import Trust, files_in, keys_in, refusals, unsigned_index
from provisioner.builder.downloads import DownloadFailed, Wanted
from provisioner.builder.trust import Signed
from provisioner.bundle.errors import refusal
from provisioner.bundle.manifest import Origin, Package
from provisioner.bundle.writer import Blob
from provisioner.errors import ParseError
from provisioner.node.system import redact
from provisioner.planning.model import DryRunRequest
from provisioner.planning.packages.repositories import bare_url
from provisioner.survey.dnf import dnf_complaint, parse_dnf_repositories, whole_name
from provisioner.survey.dry_run import READERS, DryRunResult, Simulation
from provisioner.survey.openpgp import Keyring, keyring_of, packets_in, single_keys
from provisioner.survey.sections import Command
from provisioner.wording import listed

CREATEREPO = (
    "createrepo_c",
    "--quiet",
    "--no-database",
    "--simple-md-filenames",
    "--checksum=sha256",
    "--general-compress-type=gz",
    "--changelog-limit=0",
)
# Most of a file list. The other files stay, since a package of the node's may depend on one.
BULK = re.compile(
    r"/usr/(src|include|share/(doc|i18n|info|licenses|locale|man)|lib/(\.build-id|locale))/"
    r"|(/usr)?/lib/(firmware|modules)/|.*\.pyc$"
)
IDENTITY = re.compile(
    r'<name>(.*)</name>\s*<arch>.*\s*<version epoch="(.*)" ver="(.*)" rel="(.*)"/>\s*<[^>]*>(\w+)'
)
REPOMD = """<?xml version="1.0" encoding="UTF-8"?>
<repomd xmlns="http://linux.duke.edu/metadata/repo">
{}</repomd>
"""
ENTRY = """  <data type="{kind}">
    <checksum type="sha256">{blob.sha256}</checksum>
    <open-checksum type="sha256">{inner}</open-checksum>
    <location href="{path}"/>
    <size>{blob.size}</size>
  </data>
"""
NOTHING = Simulation(failure=None, installs={}, removes=())


def write_index(packages: Mapping[Package, Blob], folder: Path) -> dict[str, Blob]:
    """Write createrepo_c's index, without what dnf does not need or what differs between runs."""
    (folder / "repodata").mkdir(parents=True, exist_ok=True)
    primary, filelists = _created(packages, folder)
    _check_names(packages, primary)
    primary = re.sub(r'<time file="\d+" build="(\d+)"', r'<time file="\1" build="\1"', primary)
    primary = re.sub(r"<description>[^<]*</description>", "<description/>", primary)
    needs = " ".join(re.findall(r'<rpm:entry name="([^"]*)"', primary))
    needed = set(re.findall(r"/[^\s()]+", needs))
    filelists = re.sub(
        r" *<file\b[^>]*>([^<]*)</file>\n",
        lambda file: "" if BULK.match(file[1]) and file[1] not in needed else file[0],
        filelists,
    )
    files, entries = {}, ""
    for kind, text in (("primary", primary), ("filelists", filelists)):
        path, content = f"repodata/{kind}.xml.gz", text.encode()
        files[path] = Blob.write(folder / path, gzip.compress(content, mtime=0))
        inner = hashlib.sha256(content).hexdigest()
        entries += ENTRY.format(kind=kind, blob=files[path], inner=inner, path=path)
    path = "repodata/repomd.xml"
    return files | {path: Blob.write(folder / path, REPOMD.format(entries).encode())}


def _check_names(packages: Mapping[Package, Blob], primary: str) -> None:
    """A repository's index is seldom signed, and could pass one signed package off as another."""
    found = {
        (name, f"{epoch}:{version}-{release}".removeprefix("0:"), sha256)
        for name, epoch, version, release, sha256 in IDENTITY.findall(primary)
    }
    for package, blob in packages.items():
        if (package.name, package.version, blob.sha256) not in found:
            raise refusal(
                f"What its repository gave as {package.file} is another package.",
                "Name another mirror with --repo-map.",
            )


def _created(packages: Mapping[Package, Blob], folder: Path) -> tuple[str, str]:
    blobs = {package.file: blob for package, blob in packages.items()}
    for package, blob in packages.items():
        if blob.sha256 != blobs[package.file].sha256:
            raise refusal(
                f"Two repositories have different packages that are both called {package.file}.",
                "Make a bundle for each of the kinds of node that use them.",
            )
    with tempfile.TemporaryDirectory(dir=folder.absolute()) as name:
        links = Path(name)
        for file, blob in blobs.items():
            (links / file).symlink_to(blob.source.absolute())
        done = run([*CREATEREPO, links])
        if done.ok:
            primary, filelists = (
                gzip.decompress((links / f"repodata/{kind}.xml.gz").read_bytes()).decode()
                for kind in ("primary", "filelists")
            )
            # A package that it cannot read is only a warning to it.
            if primary.count("<package ") == len(blobs):
                return primary, filelists
    raise refusal(
        f"createrepo_c cannot index the packages: {done.complaint}",
        f"Check that there is room in {folder}, and that its version reads these packages.",
    )


@dataclass(frozen=True)
class Addition:
    """The repositories that a package such as epel-release adds."""

    failure: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    repos: tuple[Repo, ...] = ()


class DnfResolver:
    index = staticmethod(write_index)

    def __init__(self, target: TargetSystem, context: BuildContext) -> None:
        self.check_tools()
        self.target, self.context = target, context
        self.solver, self.trust = Solver(target, context), Trust(context, target.keys)
        self._key_at = functools.cache(self._fetch_key)
        self._addition_of = functools.cache(self._add)

    @staticmethod
    def check_tools() -> None:
        dnf_solver.dnf_python()
        require("createrepo_c", "rpmkeys", "rpm2archive", "gpgv")

    def dry_run(self, request: DryRunRequest) -> DryRunResult:
        job, addition, keys = self._job(request), self._addition(request), self._keys(request)
        answer = self.solver.ask(replace(job, query=request.query))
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
        return DryRunResult(
            keys={path: key for path, key in keys.items() if isinstance(key, Keyring)},
            key_failures={path: key for path, key in keys.items() if isinstance(key, str)},
            update_failures=tuple(f"{name}: {cause}" for name, cause in failures.items()),
            available=READERS["dnf"].available("\n".join(answer.offers)),
            simulations={name: known.get(name, NOTHING) for name in request.commands},
            added=parse_dnf_repositories(dict(addition.files)),
        )

    def closure(
        self, request: DryRunRequest, extra: ExtraPackages, origins: Mapping[str, Origin]
    ) -> dict[Package, Blob]:
        job = self._job(request)
        answer = self.solver.ask(replace(job, extra=extra))
        system = f"{self.target.os} {self.target.version} on {self.target.machine}"
        if answer.failure:
            fix = "Check that the nodes' repositories have it, or name others with --repo-map."
            raise refusal(f"dnf cannot provide for {system}: {_failure(answer)}", fix)
        blobs = self._download(f"Packages for {system}", job, answer)
        by_url = {bare_url(url): origin for url, origin in origins.items()}
        by_id = {repo.id: by_url.get(bare_url(repo.url), "system") for repo in job.repos}
        return {_package(rpm, blob, by_id[rpm.repo]): blob for rpm, blob in blobs.items()}

    def _download(self, title: str, job: Job, answer: Answer) -> dict[Rpm, Signed]:
        fetched = self.context.downloads.fetch_all(title, list(map(answer.wanted, answer.packages)))
        blobs = dict(zip(answer.packages, fetched, strict=True))
        signed: dict[Rpm, Signed] = {}
        for repo in job.repos:
            if own := {rpm: blob for rpm, blob in blobs.items() if rpm.repo == repo.id}:
                signed |= self.trust.check(
                    repo, own, answer, lambda: self.solver.ask(Job(job.repos, keys=True))
                )
        return {rpm: signed[rpm] for rpm in blobs}

    def _job(self, request: DryRunRequest) -> Job:
        keys = {path: key for path, key in self._keys(request).items() if isinstance(key, Keyring)}
        vendors = list(repos_in(request.files, keys, self.target))
        urls = {bare_url(repo.url) for repo in vendors}
        own = [repo for repo in own_repos(self.target) if bare_url(repo.url) not in urls]
        repos = {repo.id: repo for repo in (*self._addition(request).repos, *own, *vendors)}
        words = [word for argv in request.commands.values() for word in argv]
        install = request.commands.get("install", ("install",))
        return Job(
            [repo for repo in repos.values() if repo.enabled or f"--enablerepo={repo.id}" in words],
            # A bundle has no groups.
            [word for word in install[install.index("install") + 1 :] if word[0] not in "-@"],
            files=request.files,
            hotfixes=re.findall(r"--setopt=(\S+)\.module_hotfixes=1", " ".join(words)),
        )

    def _keys(self, request: DryRunRequest) -> dict[str, Keyring | str]:
        """By path: the key, or why it cannot be fetched."""
        return {path: self._key_at(url) for path, url in request.keys.items()}

    def _fetch_key(self, url: str) -> Keyring | str:
        try:
            content = self.context.downloads.fetch(Wanted((url,))).source.read_bytes()
            keyring = keyring_of(packets_in(content.decode("latin-1")) or content)
            self.trust.keys |= single_keys(keyring.text.encode())
        except DownloadFailed as failure:
            return failure.reason
        except ParseError as failure:
            return str(failure)
        return keyring

    def _addition(self, request: DryRunRequest) -> Addition:
        command = request.commands.get("prepare")
        return self._addition_of(command[-1]) if command else Addition()

    def _add(self, spec: str) -> Addition:
        try:
            return self._add_by_url(spec) if "://" in spec else self._add_by_name(spec)
        except DownloadFailed as failure:
            return Addition(failure.problems[0].cause)

    def _add_by_name(self, name: str) -> Addition:
        """Its dependencies are on every node, and none of this goes into the bundle."""
        job = Job([repo for repo in own_repos(self.target) if repo.enabled], [name])
        answer = self.solver.ask(job)
        if answer.failure:
            return Addition(_failure(answer))
        named = [rpm for rpm in answer.packages if rpm.name == name] or answer.packages
        blobs = self._download(name, job, answer.model_copy(update={"packages": named}))
        files = {path: data for b in blobs.values() for path, data in files_in(b.source).items()}
        signers = next(repo.fingerprints for repo in job.repos if repo.id == named[0].repo)
        return self._added(files, signers)

    def _add_by_url(self, given: str) -> Addition:
        url = self.context.repo_map.url(given)
        if url is None:
            return Addition(f"--repo-map leaves out {redact(given)}.")
        package = self.context.downloads.fetch(Wanted((url,))).source
        files = files_in(package)
        if refusals([package], self.target.keys.values(), self.context.folder("rpmkeys")):
            own = {name: key for keys in keys_in(files).values() for name, key in keys.items()}
            if refused := refusals([package], own.values(), self.context.folder("rpmkeys")):
                fix = "Name the epel-release package of EPEL, or a copy, in provision_epel_url."
                raise refusal(f"{redact(url)} {refused[package].reason}.", fix)
            self.context.reporter.warn(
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
        signed = (
            replace(repo, fingerprints=repo.fingerprints or signers)
            for repo in repos_in(texts, keys, self.target)
        )
        repos = (dnf_solver.mapped(repo, self.context.repo_map) for repo in signed)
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


RESOLVER = DnfResolver
