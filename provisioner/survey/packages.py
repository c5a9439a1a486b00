"""Installed packages, and the repositories that apt reads."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from debian.deb822 import Deb822

from provisioner.errors import ParseError
from provisioner.node.packages.own_installs import OWN_OPTION
from provisioner.survey.dnf import whole_name
from provisioner.survey.journal import cut_transaction
from provisioner.survey.raw import Survey
from provisioner.survey.sections import Command
from provisioner.value import Value

PACKAGE_VERSION = r"(?:\d+:)?\d[A-Za-z0-9.+~_^-]*"

DpkgState = Literal["clean", "own-unfinished", "interrupted"]


class Listing(Value):
    """One of apt's lists."""

    path: str
    origin: str


class Package(Value):
    version: str
    configured: bool
    """False while dpkg has only half installed it."""
    maintainer: str
    """Of an rpm, its vendor."""
    listings: tuple[Listing, ...] = ()
    """The lists that have this version. Known only of the driver's and the toolkit's packages."""
    empty: bool = False
    """Whether it is known to own no file that matters, as a transitional package does."""


class AptSource(Value):
    path: str
    url: str
    suite: str
    components: tuple[str, ...]
    signed_by: str | None


def parse_packages(query: Command) -> dict[str, Package] | None:
    """Parse `dpkg-query --show` or `rpm -qa`. None without it. Status 1 is a name with no match."""
    if query.status == 127:
        return None
    if query.status not in (0, 1):
        raise ParseError(f"the packages cannot be listed: {query.complaint}")
    packages = {}
    for line in query.stdout.splitlines():
        fields = line.split("\t")
        if len(fields) != 5:
            raise ParseError(f"expected five fields for a package, got {line!r:.80}")
        name, architecture, version, status, maintainer = fields
        if status in ("not-installed", "config-files") or architecture in ("i386", "i686"):
            continue
        if not re.fullmatch(PACKAGE_VERSION, version):
            raise ParseError(f"{name} has the impossible version {version!r:.40}")
        configured = status in ("installed", "triggers-pending", "triggers-awaited")
        package = Package(version=version, configured=configured, maintainer=maintainer)
        packages[whole_name(name, version, architecture)] = package
    return packages


def installed_packages(survey: Survey) -> dict[str, Package] | None:
    """The listed packages, with what the rest of the survey says of each."""
    packages, origins = parse_packages(survey.packages), survey.package_origins
    if not packages:
        return packages
    # rpm has no half-installed state. That matters for a module, which the package's script builds.
    interrupted = cut_transaction(survey.journal)
    for name in interrupted.doubtful if interrupted else ():
        if name.startswith("kmod-nvidia") and name in packages:
            packages[name] = packages[name].model_copy(update={"configured": False})
    if origins:
        for name, package in packages.items():
            lists = (each for each in origins.lists if name in each.packages)
            listings = tuple(Listing(path=each.path, origin=each.origin) for each in lists)
            update = {"listings": listings, "empty": name in origins.empty}
            packages[name] = package.model_copy(update=update)
    return packages


def parse_sources(files: dict[str, str]) -> tuple[AptSource, ...]:
    """The enabled binary entries, in the order that apt reads them."""
    return tuple(
        source
        for path in sorted(files)
        if path.startswith("/etc/apt/sources.list")
        for source in (_stanzas if path.endswith(".sources") else _lines)(path, files[path])
    )


def sources_entry(url: str, suite: str, components: Iterable[str], key: str | None = None) -> str:
    """The text of one entry in a .sources file."""
    fields = {
        "Types": "deb",
        "URIs": url,
        "Suites": suite,
        "Components": " ".join(components),
        "Signed-By": key,
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value)


def web_pages(files: dict[str, str]) -> tuple[str, ...]:
    """The lists into which a download has saved an error page."""
    lists = (path for path in files if re.fullmatch(r"/etc/apt/sources\.list(\.d/.*\.list)?", path))
    return tuple(path for path in lists if re.search(r"(?m)^<", files[path]))


def _lines(path: str, text: str) -> Iterator[AptSource]:
    for line in text.splitlines():
        match = re.match(r"\s*deb\s+(?:\[([^]]*)\]\s*)?(\S+)\s+(\S+)(.*)", line.partition("#")[0])
        if match:
            key = re.search(r"signed-by=(\S+)", match[1] or "")
            yield AptSource(
                path=path,
                url=match[2],
                suite=match[3],
                components=tuple(match[4].split()),
                signed_by=key[1] if key else None,
            )


def _stanzas(path: str, text: str) -> Iterator[AptSource]:
    for stanza in Deb822.iter_paragraphs(text.splitlines(), use_apt_pkg=False):
        disabled = stanza.get("Enabled", "yes").lower() in ("no", "false")
        if disabled or "deb" not in stanza.get("Types", "").split():
            continue
        for url in stanza.get("URIs", "").split():
            for suite in stanza.get("Suites", "").split():
                yield AptSource(
                    path=path,
                    url=url,
                    suite=suite,
                    components=tuple(stanza.get("Components", "").split()),
                    signed_by=stanza.get("Signed-By"),
                )


def parse_dpkg_state(survey: Survey) -> DpkgState:
    """While the lock is held, half-done work is only work in progress."""
    dpkg = survey.dpkg
    journal = any(path.startswith("/var/lib/dpkg/updates/") for path in survey.paths)
    if dpkg.locked:
        return "clean"
    if cut_transaction(survey.journal):
        return "own-unfinished"
    if dpkg.last_failed and OWN_OPTION in (dpkg.last_command or ""):
        return "own-unfinished" if journal or dpkg.half_done else "clean"
    return "interrupted" if journal or survey.site.half_installed else "clean"
