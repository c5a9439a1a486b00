"""Ask dnf's library about a system with nothing installed. `dnf install` would demand root.

This runs under the Python that has dnf, which can be 3.6. It reads a job, and prints an answer.
"""
# ruff: noqa: UP006, UP035

import fcntl
import json
import logging
import re
import sys
from typing import Any, Dict, Iterable, Iterator, List, Set

import dnf  # type: ignore[import-not-found]
import hawkey  # type: ignore[import-not-found]

Json = Dict[str, Any]
Packages = Set[Any]
KEY_FILES = "/etc/pki/rpm-gpg/*"


def configured(job: Json) -> Any:
    """No file of this machine's dnf is read."""
    dnf.const.TMPDIR = job["root"]  # where it keeps the locks of a user who is not root
    conf = dnf.conf.Conf()
    conf.substitutions.clear()
    conf.arch, conf.releasever = job["machine"], job["major"]
    conf.module_platform_id = f"platform:el{job['major']}"
    conf.installroot = conf.logdir = conf.persistdir = job["root"]
    conf.cachedir = job["cache"]
    conf.install_weak_deps = conf.protect_running_kernel = conf.zchunk = False
    conf.installonly_limit, conf.protected_packages = 0, []
    conf.metadata_expire, conf.sslcacert = -1, job["authorities"]
    return dnf.Base(conf)


def load(base: Any, repos: List[Json]) -> Dict[str, str]:
    """Load the repositories. Returns, by id, why any cannot be read."""
    failures = {}
    for each in repos:
        repo = dnf.repo.Repo(each["id"], base.conf)
        for option, value in each["options"].items():
            setattr(repo, option, value)
        if each["revalidate"]:
            repo._repo.expire()  # as --refresh does
        try:
            repo.load()
            base.repos.add(repo)
        except dnf.exceptions.RepoError as failure:
            failures[each["id"]] = str(failure)
    base.fill_sack(load_system_repo=False)
    return failures


def lock(sack: Any, lines: List[str]) -> None:
    """Do what the versionlock plugin does, which this machine need not have."""
    allowed, names = sack.query().filter(empty=True), []
    for line in lines:
        for nevra in dnf.subject.Subject(line).get_nevra_possibilities(forms=[hawkey.FORM_NEVRA]):
            names.append(nevra.name)
            allowed = allowed.union(nevra.to_query(sack))
    rivals = sack.query().filter(name__glob=names).union(sack.query().filter(obsoletes=allowed))
    sack.add_excludes(rivals.difference(allowed))


def offers(sack: Any, names: List[str]) -> List[str]:
    """The available versions, as `dnf repoquery` lists them: of every stream, despite locks."""
    everything = sack.query(flags=hawkey.IGNORE_EXCLUDES)
    found = {
        package
        for name in names
        for package in dnf.subject.Subject(name).get_best_query(
            sack, with_provides=False, query=everything
        )
    }
    return sorted(f"{each.name}|{each.evr}|{each.arch}|{each.reponame}" for each in found)


def solve(base: Any, specs: Iterable[str], optional: Iterable[str] = ()) -> Packages:
    """Raises dnf's Error."""
    base.reset(goal=True)
    base.conf.best = not optional  # EL's default. What is optional must be free to give way.
    absent = [spec for spec in specs if not _mark(base, spec, True)]
    if absent:
        raise dnf.exceptions.Error("Unable to find a match: " + " ".join(absent))
    for spec in optional:
        _mark(base, spec, False)
    base.resolve()
    return set(base.transaction.install_set)


def _mark(base: Any, spec: str, strict: bool) -> bool:
    try:
        return bool(base.install(spec, strict=strict))
    except dnf.exceptions.MarkingError:
        return False


def closure(base: Any, specs: List[str], extra: Json) -> Packages:
    taken = solve(base, specs)
    # From here on, what the install names stays at the version that it came to.
    named = (dnf.subject.Subject(spec).get_best_query(base.sack) for spec in specs)
    exact = [str(package) for query in named for package in query.filter(pkg=list(taken))]
    added = []
    for spec in (*extra["names"], *extra["if_offered"]):
        try:
            taken |= _along(base, exact, spec)
            added.append(spec)
        except dnf.exceptions.Error:
            if spec in extra["names"]:
                raise
    tied = extra["tied"]
    if not tied:
        return taken
    alone = {package.name for package in solve(base, (), tied)}
    together = solve(base, exact, (*added, *tied))
    taken |= {package for package in together if package.name not in alone}
    pool = base.sack.query().filter(pkg=list(together)).apply()
    # The versions of a kernel stand side by side, so none is dragged along.
    upgradable = pool.difference(pool.filter(provides=base.conf.installonlypkgs))
    held = [each for each in upgradable if {each.name, f"{each.name}.{each.arch}"} & set(tied)]
    while True:
        more = {*_needed(pool, taken), *_dragged(pool, taken, held)} - taken
        if not more:
            return taken
        taken |= more


def _along(base: Any, exact: List[str], spec: str) -> Packages:
    """Solve with `exact`, or else alone: a bundle may hold rivals, as two kernels' headers."""
    try:
        return solve(base, (*exact, spec))
    except dnf.exceptions.Error:
        return solve(base, (spec,))


def _needed(pool: Any, taken: Packages) -> Iterator[Any]:
    """The providers of unmet requirements, also conditional ones: the node's may be too old."""
    have = pool.filter(pkg=list(taken)).apply()
    for need in {str(need): need for package in have for need in package.requires}.values():
        if not have.filter(provides=need):
            yield from pool.filter(provides=need)


def _dragged(pool: Any, taken: Packages, held: List[Any]) -> Iterator[Any]:
    """Those of the node's packages whose older versions would stand in the way."""
    have = pool.filter(pkg=list(taken)).apply()
    sources = {package.source_name for package in taken}
    refused = {
        name
        for package in taken
        for conflict in package.conflicts
        for name in re.findall(r"([^\s()]+) <", str(conflict))
    }
    for package in held:
        if (
            package.source_name in sources
            or package.name in refused
            or any(_binds(need, have) for need in package.requires)
        ):
            yield package


def _binds(need: Any, have: Any) -> bool:
    """Whether a need changes with its provider's version, as python(abi) = 3.9 does not."""
    bound = re.search(r" (<|= (?:\d+:)?([^\s)-]+))", str(need))
    return bool(bound and any(bound[2] in (None, p.version) for p in have.filter(provides=need)))


def described(package: Any) -> Json:
    return {
        "name": package.name,
        "version": package.evr,
        "architecture": package.arch,
        "repo": package.reponame,
        "base": package.baseurl,
        "location": package.location,
        "algorithm": hawkey.chksum_name(package.chksum[0]),
        "checksum": package.chksum[1].hex(),
        "size": package.downloadsize,
        "unpacked": package.installsize,
        "source": package.source_name or "",
        "supplier": getattr(package, "vendor", None) or package.packager or "",
        "licence": package.license or "",
    }


def outcome(base: Any, specs: List[str], extra: Json) -> Json:
    try:
        found = closure(base, specs, extra)
    except dnf.exceptions.Error as failure:
        return {"failure": str(failure), "packages": []}
    return {"failure": None, "packages": [described(package) for package in sorted(found)]}


def answer(job: Json) -> Json:
    base = configured(job)
    failures = load(base, job["repos"])
    lock(base.sack, job["locks"])
    with_keys = base.sack.query().filter(file__glob=KEY_FILES, latest=1) if job["keys"] else ()
    repos = list(base.repos.iter_enabled())
    return {
        "failures": failures,
        "mirrors": {repo.id: list(repo._repo.getMirrors() or repo.baseurl) for repo in repos},
        "indexes": {repo.id: repo._repo.getCachedir() + "/repodata/repomd.xml" for repo in repos},
        "offers": offers(base.sack, job["query"]),
        "with_keys": [described(package) for package in with_keys],
        **outcome(base, job["specs"], job["extra"]),
    }


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    given = json.load(sys.stdin)
    with open(given["cache"] + "/lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # another build may share the cache
        json.dump(answer(given), sys.stdout)
