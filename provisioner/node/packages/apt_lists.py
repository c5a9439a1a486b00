"""Read apt's package lists directly. apt itself would take seconds, and write its index."""

import contextlib
import mmap
import re
import subprocess
from typing import Any, Dict, Iterator, List, Optional, Set, Tuple, Union

from provisioner.node.system import Json, listing, matches, read, redact

LISTS = "/var/lib/apt/lists"
# A site can have apt keep its lists compressed. A _Packages.diff_Index is no list.
LIST = r"_Packages(\.(lz4|gz|xz|zst|bz2|lzma))?$"
INFO = "/var/lib/dpkg/info"
# The toolkit's, and those that are numbered as a driver is.
INSTALLED = (
    r"(?m)^(\S*nvidia-container\S*|\S+(?=\t\S+\t(?:\d+:)?\d{3}\.))"
    r"\t\S+\t(\S+)\t(?!not-installed|config-files)"
)
# The longest lists, in which neither distribution has a driver.
WITHOUT_DRIVERS = r"(Debian|Ubuntu)\b.*_(main|universe)_binary-|.*_binary-i386_"
DOCUMENTATION = r"/\.|/usr(/share(/(doc|lintian|bug)(/.*)?)?)?"
KERNEL_PIN = "/etc/apt/preferences.d/00-provision-kernel.pref"
METAPACKAGE = (
    r"(?m)^(linux-image-(?!unsigned-)[a-z]\S*|proxmox-default-kernel)\t\S+\t(\S+)\tinstalled"
)
# These are long and have no kernel, or apt takes nothing from them unasked.
WITHOUT_KERNELS = r"universe|multiverse|restricted|contrib|non-free|i386|proposed|experimental"
SOURCES = "/etc/apt/sources.list.d/provision-"
SCOPE_PIN = "/etc/apt/preferences.d/zz-provision-repositories.pref"
STATUS = "/var/lib/dpkg/status"
MAINTAINER = rb"Package: (\S+)\n(?:.+\n)*?Maintainer: (.*)"
VERSION = rb"Package: (\S+)\n(?:.+\n)*?Version: (.*)"


def _lists(folder: str) -> List[str]:
    return [path for path in matches(f"{folder}/*_Packages*") if re.search(LIST, path)]


def _content(path: str) -> Union[bytes, mmap.mmap]:
    """Empty if it cannot be read. A plain file is mapped, since it may be too long to read."""
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        if re.search(r"_Packages\.\w+$", path):
            unpack = ["/usr/lib/apt/apt-helper", "cat-file", path]
            return subprocess.check_output(unpack, stderr=subprocess.DEVNULL, timeout=20)
        with open(path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return b""


def _scan(path: str, pattern: bytes) -> List[Any]:
    return re.findall(pattern, _content(path))


def origins(survey: Json, lists: str = LISTS, info: str = INFO) -> Json:
    """Which lists have the driver's and the toolkit's installed packages.

    `apt-cache policy` would take seconds to index the lists, and does not tell a repository's name.
    """
    installed = dict(re.findall(INSTALLED, survey["packages"]["stdout"]))
    owned: Dict[str, List[str]] = {}
    for file in listing(info) if installed else ():
        name = file[: -len(".list")].partition(":")[0]  # one for each architecture
        if file.endswith(".list") and name in installed:
            owned.setdefault(name, []).extend((read(f"{info}/{file}") or "").splitlines())
    return {
        "lists": list(_listings(lists, installed)) if installed else [],
        "empty": [name for name in installed if _is_empty(owned.get(name, []))],
    }


def driver_lists(folder: str) -> Iterator[Tuple[str, str]]:
    """The lists that can have a driver, each with its repository's name."""
    releases = {re.sub("(In)?Release$", "", path): path for path in matches(f"{folder}/*Release")}
    for path in _lists(folder):
        above = max(filter(path.startswith, releases), key=len, default=None)
        field = re.search(r"(?m)^Origin: *(.*)", (above and read(releases[above])) or "")
        origin = field.group(1) if field else ""
        if not re.match(WITHOUT_DRIVERS, f"{origin} {path}"):
            yield path, origin


def _listings(folder: str, installed: Dict[str, str]) -> Iterator[Json]:
    """Each list with the packages that it has at their installed version."""
    versions = [re.escape(version.encode()) for version in set(installed.values())]
    for path, origin in driver_lists(folder):
        names = {name for name, each in packages_in(path, versions) if installed.get(name) == each}
        if names:
            yield {"path": redact(path), "origin": origin, "packages": sorted(names)}


def packages_in(path: str, versions: List[bytes]) -> Iterator[Tuple[str, str]]:
    """The name and the version of each package whose version fits one of these patterns."""
    text = _content(path)
    for match in re.finditer(b"\nVersion: (%s)\n" % b"|".join(versions), text):
        start = text.rfind(b"\n\n", 0, match.start()) + 1
        end = text.find(b"\n\n", match.start())
        stanza = text[start : end if end > 0 else None].decode("utf-8", "replace")
        for name in re.findall(r"(?m)^Package: (\S+)", stanza):
            yield name, match.group(1).decode("utf-8", "replace")


def _is_empty(owned: List[str]) -> bool:
    """Whether dpkg has it own nothing but documentation, as a transitional package does."""
    return bool(owned) and all(re.fullmatch(DOCUMENTATION, line) for line in owned)


def offered_kernels(survey: Json) -> Optional[Dict[str, List[str]]]:
    """The versions of each installed kernel metapackage. None unless the kernel is held."""
    if KERNEL_PIN not in survey["files"]:
        return None
    found = {}
    for name, version in re.findall(METAPACKAGE, survey["packages"]["stdout"]):
        unwanted = WITHOUT_KERNELS if "~bpo" in version else f"{WITHOUT_KERNELS}|backports"
        found[name] = [
            each
            for path in _lists(LISTS)
            if not re.search(unwanted, path.rpartition("_dists_")[2])
            for each in _versions_of(name, _content(path))
        ]
    return found


def _versions_of(name: str, text: Union[bytes, mmap.mmap]) -> Iterator[str]:
    """A plain search takes half the time of a pattern's, and Debian's list has 50 MB."""
    first = f"Package: {name}\n".encode()
    start = text.find(first)
    while start >= 0:
        stanza = re.compile(VERSION).match(text, start)
        if stanza:
            yield stanza.group(2).decode("ascii", "replace")
        start = text.find(first, start + 1)


def own_builds(root: str = "", lists: str = LISTS) -> List[str]:
    """The packages installed by hand that a repository added by provision would replace.

    Only such a repository has them, and from another maintainer. In a dry run, `root` has apt's
    configuration.
    """
    sources = read(f"{root}{SOURCES}components.sources") or ""
    components = re.findall(r"(?m)^Components: (.*)", sources)
    marks = [f"_{name}_binary-" for line in components for name in line.split()]
    has_nvidias = bool(read(f"{root}{SOURCES}driver.sources"))
    if not (marks or has_nvidias):
        return []
    every = _lists(lists)
    added = [
        path
        for path in every
        if any(mark in path for mark in marks) or (has_nvidias and _is_nvidias(path))
    ]
    installed = dict(_scan(STATUS, MAINTAINER))
    theirs = {each for path in added for each in _scan(path, MAINTAINER) if each[0] in installed}
    found = {name for name, _ in theirs if (name, installed[name]) not in theirs}
    for path in every:
        if found and path not in added:
            found -= set(_scan(path, b"Package: (%s)\n" % b"|".join(map(re.escape, found))))
    return sorted(name.decode("ascii", "replace") for name in found | _still_barred(added))


def _is_nvidias(path: str) -> bool:
    """By the label that the pin goes by. The repository is flat, so its Release lies beside."""
    stem = path.rpartition("Packages")[0]
    return "Label: NVIDIA CUDA\n" in (read(f"{stem}InRelease") or read(f"{stem}Release") or "")


def _still_barred(added: List[str]) -> Set[bytes]:
    """The names in the pin. Lists can vanish, so each stays until the added build is installed."""
    pinned = re.findall(r"(?m)^Package: ([^*\n]+)$", read(SCOPE_PIN) or "")
    names = set(" ".join(pinned).encode().split())
    if not names:
        return names
    offered = {each for path in added for each in _scan(path, VERSION)}
    return names - {name for name, _ in offered.intersection(_scan(STATUS, VERSION))}
