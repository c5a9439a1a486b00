"""The package files that a node keeps, so that it can roll back with no network."""

import contextlib
import os
import re
import shutil
from typing import Dict, Iterable, List, Optional

from provisioner.node import journal
from provisioner.node.packages import bundled, managers
from provisioner.node.system import Json, discard, matches, sync

STORE = journal.FOLDER + "/packages"
DOWNLOADS = STORE + "/download@"
RUNFILE = "runfile"
"""Stands for the driver's .run file among the names of packages."""
APT_CACHE = "/var/cache/apt/archives"
CACHES = (APT_CACHE, "/var/cache/dnf/*/packages")
AT_HAND = (STORE, *CACHES)
ARRIVING = ("/var/cache/provision", f"{bundled.STAGING}/{bundled.POOL}", bundled.STAGING)
SPARE = 1024**3  # for the module's build
# Several versions of these are installed side by side, so each goes by its whole name.
KERNEL_PACKAGE = re.compile(
    r"kernel(-uek|-uek64k|-64k|-rt|-ml|-lt)?(-core|-devel|-modules(-\w+)?)?"
)
DISPLACED = (
    r"^(?:Inst|Remv|Purg) (\S+) \[",
    r"^---> Package (\S+)\.\w+ \S+ will be (?:upgraded|downgraded|erased|obsoleted)",
)
NATIVE = {"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64el"}


def name_of(package: str, architecture: str, version: str) -> str:
    """What the package manager calls it."""
    machine = os.uname().machine
    if KERNEL_PACKAGE.fullmatch(package):
        return f"{package}-{version}.{architecture}"
    if architecture in ("all", "noarch", machine, NATIVE.get(machine)):
        return package
    return f"{package}{managers.current().before_architecture}{architecture}"


def installed() -> Dict[str, str]:
    listed = managers.current().versions()
    if listed["status"] != 0:
        raise OSError(f"the packages cannot be listed: {listed['stderr']}")
    rows = re.findall(r"^(\S+) (\S+) (\S+) (?!not-installed|config-files)", listed["stdout"], re.M)
    return {name_of(*row): row[2] for row in rows}


def among(versions: Dict[str, str], names: Iterable[str]) -> Dict[str, str]:
    """dnf's simulation does not tell a 32-bit package from its twin."""
    wanted = {each for name in names for each in (name, name + ".i686")}
    return {name: version for name, version in versions.items() if name in wanted}


def path_of(name: str, version: str) -> str:
    ending = "run" if name == RUNFILE else managers.current().ending
    return f"{STORE}/{name}@{version}.{ending}".replace(":", ",")


def find(name: str, version: str, folders: Iterable[str] = AT_HAND) -> Optional[str]:
    """A file on the node that is this package, by what it says of itself."""
    if os.path.exists(path_of(name, version)):
        return path_of(name, version)
    if name == RUNFILE:
        return next(iter(matches(*(f"{each}/NVIDIA*-{version}.run" for each in folders))), None)
    stem, number = re.split(r":|\.i686|-\d+\.\d+\.", name)[0], version.rpartition(":")[2]
    manager = managers.current()
    for path in matches(*(f"{each}/{stem}[-_]*{number}*.{manager.ending}" for each in folders)):
        said = manager.version_in(path)
        row = said["stdout"].split()[:3]
        if said["status"] == 0 and row[2:] == [version] and name_of(*row) == name:
            return path
    return None


def adopt(versions: Dict[str, str], folders: Iterable[str] = AT_HAND + ARRIVING) -> List[str]:
    """Take those that are on the node into the store. Returns the names of the others."""
    os.makedirs(journal.FOLDER, mode=0o700, exist_ok=True)
    os.makedirs(STORE, mode=0o700, exist_ok=True)
    lacking = []
    for name, version in versions.items():
        source, target = find(name, version, folders), path_of(name, version)
        if source is None:
            lacking.append(name)
        elif source != target:
            _link(os.path.realpath(source), target)
    return lacking


def _link(source: str, target: str) -> None:
    draft = target + ".new"
    try:
        try:
            os.link(source, draft)
        except OSError:
            if shutil.disk_usage(STORE).free < os.path.getsize(source) + SPARE:
                raise OSError(f"{STORE} has no room for {source}") from None
            shutil.copyfile(source, draft)
        sync(draft)
        os.replace(draft, target)
    finally:
        discard(draft)


def prune(needed: Iterable[str]) -> None:
    """Remove all else from the store. An operator's files have no @ in their names, and stay."""
    for path in set(matches(f"{STORE}/*@*")) - set(needed):
        if os.path.isdir(path):  # of a download
            shutil.rmtree(path)
        else:
            os.unlink(path)


def clear_cache(before: Dict[str, Optional[str]]) -> None:
    """Remove a change's downloads, as dnf does by itself. `before` has the versions that stay."""
    for path in matches(f"{APT_CACHE}/*_*_*.deb"):
        name, version, _ = os.path.basename(path).replace("%3a", ":").split("_", 2)
        if before.get(name, version) != version:
            with contextlib.suppress(OSError):
                os.unlink(path)


def displaced(runner: managers.Runner, simulations: Dict[str, Json]) -> Json:
    """For a dry run: what its commands would replace or remove, and where that can be had."""
    said = "\n".join(each["stdout"] for each in simulations.values())
    names = [name for pattern in DISPLACED for name in re.findall(pattern, said, re.MULTILINE)]
    versions = among(installed(), names) if names else {}
    here = {name for name, version in versions.items() if find(name, version)}
    sizes = _offered(runner, {name: versions[name] for name in set(versions) - here})
    return {
        "packages": {
            name: {"version": version, "at_hand": name in here, "size": sizes.get(name)}
            for name, version in versions.items()
        },
        "runfiles": re.findall(r"[-@]([\d.]+)\.run$", "\n".join(matches(f"{STORE}/*")), re.M),
    }


def _offered(runner: managers.Runner, versions: Dict[str, str]) -> Dict[str, int]:
    """The sizes of those that a repository has."""
    if not versions:
        return {}
    rows = managers.current().offered(runner, versions)
    sizes = ((name_of(*row[:3]), row[2], int(row[3])) for row in rows)
    return {name: size for name, version, size in sizes if versions.get(name) == version}
