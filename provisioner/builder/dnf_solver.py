"""Runs this machine's dnf for a target system."""

import functools
import hashlib
import json
import os
import re
import shutil
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from provisioner.builder.context import BuildContext, ExtraPackages, TargetSystem, missing_tool, run
from provisioner.builder.downloads import Wanted, login_for, open_url
from provisioner.builder.urls import RepoMap
from provisioner.bundle.errors import refusal
from provisioner.errors import InputError
from provisioner.node.packages.downloads import FAILURES, reason_of
from provisioner.node.system import redact
from provisioner.survey.dnf import expand_variables, parse_dnf_repositories, parse_ini
from provisioner.survey.openpgp import Keyring
from provisioner.survey.site import LOCK_LIST
from provisioner.value import Value
from provisioner.wording import excerpt

SCRIPT = Path(__file__).with_name("dnf_script.py")
PYTHONS = ("/usr/bin/python3", "/usr/libexec/platform-python", "python3")
MODULES = "/etc/dnf/modules.d"
INDEX = "repodata/repomd.xml"
MOST_MIRRORS = 5
DECOMPRESS = "import sys, libdnf; libdnf.utils.decompress(*sys.argv[1:], 0o644)"


@dataclass(frozen=True)
class Repo:
    id: str
    url: str
    is_list: bool = False
    enabled: bool = True
    fingerprints: tuple[str, ...] = ()
    """Of the keys that may sign for it."""
    signs_index: bool = False
    """Whether its index is signed in place of its packages."""


def own_repos(target: TargetSystem) -> Iterator[Repo]:
    for number, source in enumerate(target.sources, 1):
        name = re.sub(r"[^A-Za-z0-9_.:-]", "_", source.id or f"source-{number}")
        yield Repo(name, source.url, source.is_list, source.enabled, source.keys)


def repos_in(
    files: Mapping[str, str], keys: Mapping[str, Keyring], target: TargetSystem
) -> Iterator[Repo]:
    """Those of .repo files. `keys` are by their path on the node."""
    for each in parse_dnf_repositories(dict(files)):
        fields = parse_ini(files[each.path])[each.id]
        paths = [expanded(url, target).removeprefix("file://") for url in each.keys]
        if each.urls:
            yield Repo(
                each.id,
                expanded(each.urls[0], target),
                is_list=not fields.get("baseurl"),
                enabled=each.enabled,
                fingerprints=tuple(
                    key for path in paths if path in keys for key in keys[path].fingerprints
                ),
                signs_index=fields.get("repo_gpgcheck") == "1" and fields.get("gpgcheck") == "0",
            )


def expanded(text: str, target: TargetSystem) -> str:
    """Expand dnf's variables. EPEL 10 has ${NAME:+WORD}, which an older dnf does not know."""
    major, _, minor = target.version.partition(".")
    values = {
        "releasever": major,
        "releasever_major": major,
        "releasever_minor": minor,
        "basearch": target.machine,
        "arch": target.machine,
        "ociregion": "",
        "ocidomain": "oracle.com",
    }
    return expand_variables(text, values)


def mapped(repo: Repo, repo_map: RepoMap) -> Repo | None:
    place = repo_map.repository(repo.id, repo.url, repo.is_list)
    return None if place is None else replace(repo, url=place[0], is_list=place[1])


class Rpm(Value):
    """As its repository's index describes it."""

    name: str
    version: str
    architecture: str
    repo: str
    base: str | None
    """Where it is, if not with the index."""
    location: str
    algorithm: str
    checksum: str
    size: int
    unpacked: int
    source: str
    supplier: str
    licence: str

    def __str__(self) -> str:
        return f"{self.name}-{self.version}.{self.architecture}"


class Answer(Value):
    failures: dict[str, str]
    """This and the next two are by repository id."""
    mirrors: dict[str, tuple[str, ...]]
    indexes: dict[str, Path]
    """Where the repomd.xml that was used is kept."""
    offers: tuple[str, ...]
    with_keys: tuple[Rpm, ...]
    failure: str | None
    packages: tuple[Rpm, ...]

    def urls(self, repo: str, location: str, base: str | None = None) -> tuple[str, ...]:
        bases = [base] if base else self.mirrors[repo]
        usable = [each for each in bases if re.match("https?:|ftp:|file:", each)]
        path = urllib.parse.quote(location.lstrip("/"), safe="/+")
        return tuple(f"{each.rstrip('/')}/{path}" for each in (usable or bases)[:MOST_MIRRORS])

    def wanted(self, rpm: Rpm) -> Wanted:
        urls = self.urls(rpm.repo, rpm.location, rpm.base)
        return Wanted(urls, (rpm.checksum,), rpm.algorithm, rpm.size)


@dataclass(frozen=True)
class Job:
    repos: Sequence[Repo]
    specs: Sequence[str] = ()
    extra: ExtraPackages = field(default_factory=ExtraPackages)
    query: Sequence[str] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """By their path on the node. The module's state and the locks are taken from them."""
    hotfixes: Sequence[str] = ()
    """The ids of the repositories that are seen whichever stream is enabled."""
    keys: bool = False
    """Whether to list the packages that hold keys."""


@functools.cache
def dnf_python() -> str:
    """The Python that has dnf's library. Raises InputError if there is none."""
    for python in filter(None, map(shutil.which, PYTHONS)):
        if run([python, "-Ic", "import dnf, hawkey"]).ok:
            return python
    raise InputError(missing_tool("dnf"))


def primary_of(answer: Answer, repo: str, context: BuildContext) -> bytes:
    """A repository's primary.xml. dnf's library reads zstd, which Python cannot."""
    entry = ElementTree.parse(answer.indexes[repo]).find("{*}data[@type='primary']/{*}location")
    location = entry.get("href", "") if entry is not None else ""
    fetched = context.downloads.fetch(Wanted(answer.urls(repo, location))).source
    folder = context.folder("primary")
    packed, plain = folder / f"packed{Path(location).suffix}", folder / "plain"
    packed.symlink_to(fetched.absolute())
    done = run([dnf_python(), "-IBc", DECOMPRESS, packed, plain])
    if not done.ok:
        cause = f"The index of the repository {repo} cannot be unpacked: {done.complaint}"
        raise refusal(cause, "Name another mirror with --repo-map.")
    return plain.read_bytes()


class Solver:
    def __init__(self, target: TargetSystem, context: BuildContext) -> None:
        self.target, self.context = target, context
        self.major = target.system.release.version
        self.cache = context.cache.absolute() / "dnf" / f"el{self.major}-{target.machine}"
        # Each repository that this build has tried, for any target, with why it failed.
        self.tried = context.scratch / "dnf-tried"
        for folder in (self.cache, self.tried):
            folder.mkdir(parents=True, exist_ok=True)

    def ask(self, job: Job) -> Answer:
        new = [repo for repo in job.repos if not self._record(repo).exists()]
        with ThreadPoolExecutor(max(len(new), 1)) as pool:
            failures = dict(zip(new, pool.map(_probe, new), strict=True))
        failures |= {repo: self._record(repo).read_text() for repo in job.repos if repo not in new}
        answer = self._run(job, [repo for repo in job.repos if not failures[repo]], new)
        for repo in job.repos:
            failures[repo] = failures[repo] or excerpt(answer.failures.get(repo.id, ""))
            self._record(repo).write_text(failures[repo])
            if failures[repo] and repo in new:
                by_id = "" if repo.id.startswith("provision-") else f" {repo.id}=URL"
                self.context.reporter.warn(
                    f"The repository {repo.id} is left out: {failures[repo]}. If it is needed, "
                    f"name a mirror with --repo-map{by_id}."
                )
        named = {repo.id: failure for repo, failure in failures.items() if failure}
        return answer.model_copy(update={"failures": named})

    def _record(self, repo: Repo) -> Path:
        identity = f"{self.cache} {repo.id} {repo.url}"
        return self.tried / hashlib.sha256(identity.encode()).hexdigest()

    def _run(self, job: Job, repos: Sequence[Repo], new: Sequence[Repo]) -> Answer:
        locks = (line.strip() for line in job.files.get(LOCK_LIST, "").splitlines())
        given = {
            "root": str(self._root(job.files)),
            "cache": str(self.cache),
            "major": self.major,
            "machine": self.target.machine,
            "authorities": os.environ.get("SSL_CERT_FILE", ""),
            "repos": [
                {"id": repo.id, "revalidate": repo in new, "options": _options(repo, job)}
                for repo in repos
            ],
            "locks": [line for line in locks if line and not line.startswith("#")],
            "specs": job.specs,
            "extra": asdict(job.extra),
            "query": job.query,
            "keys": job.keys,
        }
        done = run([dnf_python(), "-IB", SCRIPT], given=json.dumps(given))
        if not done.ok:
            cause = excerpt(done.stderr.strip().rpartition("\n")[2]) or done.complaint
            fix = f"Check that there is room in {self.cache}, or delete that folder."
            raise refusal(f"This machine's dnf failed: {cause}", fix)
        return Answer.model_validate_json(done.stdout)

    def _root(self, files: Mapping[str, str]) -> Path:
        """An installation with nothing in it but the state of the modules."""
        root = self.context.folder("dnf").absolute()
        folder = root / MODULES.lstrip("/")
        folder.mkdir(parents=True)
        streams = "\n".join(self.target.streams)
        for name, stream in re.findall(r"(?m)^([\w.+-]+):([\w.+-]*)$", streams):
            state = "enabled" if stream else "disabled"
            text = f"[{name}]\nname={name}\nstream={stream}\nprofiles=\nstate={state}\n"
            (folder / f"{name}.module").write_text(text)
        for path, text in files.items():
            if os.path.dirname(path) == MODULES:
                (folder / os.path.basename(path)).write_text(text)
        return root


def _options(repo: Repo, job: Job) -> dict[str, Any]:
    options = {"module_hotfixes": repo.id in job.hotfixes}
    if repo.is_list:  # a login would go to every mirror on it
        return {**options, "metalink" if "metalink" in repo.url else "mirrorlist": repo.url}
    login = dict(zip(("username", "password"), login_for(repo.url) or (), strict=False))
    return {**options, **login, "baseurl": [repo.url]}


def _probe(repo: Repo, again: bool = True) -> str:
    """Why it does not answer, or ''. dnf would wait several times for each, one after another."""
    url = repo.url if repo.is_list else f"{repo.url.rstrip('/')}/{INDEX}"
    try:
        open_url(url).close()
    except FAILURES as cause:
        reason = reason_of(cause)
        if again and not isinstance(reason, TimeoutError):
            return _probe(repo, again=False)
        unauthorized = getattr(cause, "code", None) == 401
        login = ", and ~/.netrc has no login that it takes" if unauthorized else ""
        return redact(f"{url} cannot be read ({reason}){login}")
    return ""
