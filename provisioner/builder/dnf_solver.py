"""This machine's dnf, set to work for a foreign system."""

import functools
import hashlib
import json
import os
import re
import shutil
import urllib.parse
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from provisioner.builder.dnf_repos import Repo
from provisioner.builder.downloads import FAILURES, Wanted, login_for, open_url
from provisioner.builder.resolver import Besides, Foreign
from provisioner.builder.workshop import Workshop, missing_tool, run
from provisioner.errors import InputError, Problem
from provisioner.node.system import redact
from provisioner.survey.site import LOCK_LIST
from provisioner.value import Value
from provisioner.wording import excerpt

SCRIPT = Path(__file__).with_name("dnf_script.py")
PYTHONS = ("/usr/bin/python3", "/usr/libexec/platform-python", "python3")
MODULES = "/etc/dnf/modules.d"
INDEX = "repodata/repomd.xml"
MOST_MIRRORS = 5
DECOMPRESS = "import sys, libdnf; libdnf.utils.decompress(*sys.argv[1:], 0o644)"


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
    """By id, as the next two."""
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
    besides: Besides = field(default_factory=Besides)
    query: Sequence[str] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """By their path on the node. The module's state and the locks are taken from them."""
    hotfixes: Sequence[str] = ()
    """The ids of the repositories that are seen whichever stream is enabled."""
    keys: bool = False
    """Whether to list the packages that hold keys."""


@functools.cache
def dnf_python() -> str | None:
    found = filter(None, map(shutil.which, PYTHONS))
    return next((each for each in found if run([each, "-Ic", "import dnf, hawkey"]).ok), None)


def primary_of(answer: Answer, repo: str, workshop: Workshop) -> bytes:
    """A repository's primary.xml. dnf's library reads zstd, which Python cannot."""
    entry = ElementTree.parse(answer.indexes[repo]).find("{*}data[@type='primary']/{*}location")
    location = entry.get("href", "") if entry is not None else ""
    fetched = workshop.downloads.fetch(Wanted(answer.urls(repo, location))).source
    folder = workshop.folder("primary")
    packed, plain = folder / f"packed{Path(location).suffix}", folder / "plain"
    packed.symlink_to(fetched.absolute())
    done = run([dnf_python() or PYTHONS[0], "-IBc", DECOMPRESS, packed, plain])
    if not done.ok:
        cause = f"The index of the repository {repo} cannot be unpacked: {done.complaint}"
        raise InputError(Problem(cause, "Name another mirror with --repo-map."))
    return plain.read_bytes()


class Solver:
    def __init__(self, foreign: Foreign, workshop: Workshop) -> None:
        self.foreign, self.workshop = foreign, workshop
        self.major = foreign.system.release.version
        self.cache = workshop.cache.absolute() / "dnf" / f"el{self.major}-{foreign.machine}"
        # Each repository that this build has tried, for any target, with why it failed.
        self.tried = workshop.scratch / "dnf-tried"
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
                self.workshop.reporter.warn(
                    f"The repository {repo.id} is left out: {failures[repo]}. If it is needed, "
                    f"name a mirror with --repo-map{by_id}."
                )
        named = {repo.id: failure for repo, failure in failures.items() if failure}
        return answer.model_copy(update={"failures": named})

    def _record(self, repo: Repo) -> Path:
        return (
            self.tried / hashlib.sha256(f"{self.cache} {repo.id} {repo.url}".encode()).hexdigest()
        )

    def _run(self, job: Job, repos: Sequence[Repo], new: Sequence[Repo]) -> Answer:
        python = dnf_python()
        if python is None:
            raise InputError(missing_tool("dnf"))
        locks = (line.strip() for line in job.files.get(LOCK_LIST, "").splitlines())
        given = {
            "root": str(self._root(job.files)),
            "cache": str(self.cache),
            "major": self.major,
            "machine": self.foreign.machine,
            "authorities": os.environ.get("SSL_CERT_FILE", ""),
            "repos": [
                {"id": repo.id, "revalidate": repo in new, "options": _options(repo, job)}
                for repo in repos
            ],
            "locks": [line for line in locks if line and not line.startswith("#")],
            "specs": job.specs,
            "besides": asdict(job.besides),
            "query": job.query,
            "keys": job.keys,
        }
        done = run([python, "-IB", SCRIPT], given=json.dumps(given))
        if not done.ok:
            cause = excerpt(done.stderr.strip().rpartition("\n")[2]) or done.complaint
            fix = f"Check that there is room in {self.cache}, or delete that folder."
            raise InputError(Problem(f"This machine's dnf failed: {cause}", fix))
        return Answer.model_validate_json(done.stdout)

    def _root(self, files: Mapping[str, str]) -> Path:
        """An installation with nothing in it but the state of the modules."""
        root = self.workshop.folder("dnf").absolute()
        folder = root / MODULES.lstrip("/")
        folder.mkdir(parents=True)
        streams = "\n".join(self.foreign.streams)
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
    """Why it does not answer, if so. dnf would wait several times for each, one after another."""
    url = repo.url if repo.is_list else f"{repo.url.rstrip('/')}/{INDEX}"
    try:
        open_url(url).close()
    except FAILURES as cause:
        reason = cause if hasattr(cause, "code") else getattr(cause, "reason", cause)
        if again and not isinstance(reason, TimeoutError):
            return _probe(repo, again=False)
        login = ", and ~/.netrc has no login that it takes" * (getattr(cause, "code", 0) == 401)
        return redact(f"{url} cannot be read ({reason}){login}")
    return ""
