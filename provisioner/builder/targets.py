"""--target: a group of a request, for nodes that are not installed yet."""

import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from provisioner.builder.request import Group, Kind
from provisioner.builder.urls import URL, RepoMap
from provisioner.bundle.errors import refusal
from provisioner.bundle.manifest import ALIAS
from provisioner.catalog import load_catalog
from provisioner.catalog.archives import load_archives, usually_version_locked
from provisioner.errors import InputError
from provisioner.node.system import read, redact
from provisioner.survey.origins import Source
from provisioner.survey.packages import AptSource, parse_sources
from provisioner.wording import listed

EXAMPLE = "os=ubuntu24.04,arch=x86_64,kernel=6.8.0-51-generic,gpu=H100"
USE_A_NODE = "Install one such node, and use `provision bundle request` on it."
KEYS = ("os", "arch", "kernel", "gpu")
MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "sbsa": "aarch64"}
OS_NAMES = {"alma": "almalinux", "oracle": "ol", "rockylinux": "rocky"}
OLDER_THAN_ANY = "1.0"
# From this PCI device id on, a board's NVSwitches are behind an InfiniBand bridge.
FIRST_BRIDGED = "2900"


@dataclass(frozen=True)
class Defaults:
    codename: str
    sources: tuple[Source, ...]
    kernel_flavour: str
    """What follows linux-image- in the usual metapackage's name. EL has neither."""


def default_system(os: str, version: str, machine: str) -> Defaults | None:
    distribution = load_archives().get(os)
    architecture = load_catalog().systems.architectures.get(machine)
    if distribution is None or architecture is None:
        return None
    release = version if version in distribution.releases else version.partition(".")[0]
    edition = distribution.releases.get(release)
    if edition is None:
        return None

    def filled(text: str) -> str:
        return text.format(
            release=release, codename=edition.codename, machine=machine, dpkg=architecture.dpkg
        )

    sources = tuple(
        Source(
            url=ALIAS + filled(each.url),
            suite=filled(each.suite) or None,
            components=distribution.components,
            id=filled(each.id) or None,
            enabled=each.enabled,
            keys=edition.keys,
        )
        for each in distribution.sources
        if not each.only or {release, machine} & set(each.only)
    )
    return Defaults(edition.codename, sources, filled(distribution.kernel_flavour))


def local_mirrors(folder: Path = Path("/etc/apt")) -> RepoMap:
    """Map the distributions' aliases to the mirrors in this machine's own apt sources."""
    paths = (*folder.glob("sources.list.d/*.list"), *folder.glob("sources.list.d/*.sources"))
    sources = parse_sources(
        {
            f"/etc/apt/{path.relative_to(folder)}": read(str(path)) or ""
            for path in (folder / "sources.list", *paths)
        }
    )
    mirrors: dict[str, str] = {}
    # Others publish under a release's codename too, but have no suite of updates.
    for source in sorted(sources, key=lambda each: not each.suite.endswith("-updates")):
        url = redact(source.url).rstrip("/")
        for alias in _aliases(source) if re.fullmatch(URL, url) else ():
            mirrors.setdefault(ALIAS + alias, url)
    return RepoMap(tuple(mirrors.items()))


def _aliases(source: AptSource) -> Iterator[str]:
    codename, _, pocket = source.suite.partition("-")

    def is_of(os: str) -> bool:
        if source.signed_by:
            return f"/{os}-archive" in source.signed_by
        return any(each.codename == codename for each in load_archives()[os].releases.values())

    if "main" not in source.components or pocket not in ("", "updates", "security"):
        return
    if is_of("debian"):
        yield "debian-security" if pocket == "security" else "debian"
    elif is_of("ubuntu") and pocket != "security":
        has_ports = "ubuntu-ports" in source.url or platform.machine() != "x86_64"
        yield "ubuntu-ports" if has_ports else "ubuntu"


def parse_target(text: str) -> Group:
    """Raises InputError."""
    fields = _fields(text)
    os, version = _system(text, fields["os"])
    machine = MACHINES.get(fields["arch"].lower(), fields["arch"].lower())
    architectures = load_catalog().systems.architectures
    if machine not in architectures:
        raise _refusal(text, f"{machine} is not supported", f"Use {listed(architectures, 'or')}.")
    defaults = default_system(os, version, machine)
    if defaults is None:
        raise _refusal(text, f"the repositories of {os} {version} are not known", USE_A_NODE)

    kernel, flavour = fields["kernel"], defaults.kernel_flavour
    latest = kernel.lower() == "latest"
    if not (latest or re.fullmatch(r"\d+\.\d+[\w.+~-]*", kernel, re.ASCII)):
        raise _refusal(
            text, f"{kernel!r:.40} is no kernel", "Give what `uname -r` prints, or latest."
        )
    if "uek" in kernel:
        raise _refusal(text, "the repository of Oracle's UEK is not known", USE_A_NODE)
    secure = fields.get("secureboot", "no").lower()
    if secure not in ("yes", "no", "true", "false"):
        raise _refusal(text, f"secureboot cannot be {secure!r:.20}", "Write yes or no.")
    if not (latest or flavour or machine in kernel):
        kernel += f".{machine}"
    gpus = tuple(dict.fromkeys(id for name in fields["gpu"].split("+") for id in _gpus(text, name)))
    release = load_catalog().systems.release(os, version)
    assert release is not None
    family = load_catalog().systems.families[release.family]
    python = family.traits.newer_python
    on_boards = [each for each in gpus if load_catalog().fabric.smallest_board(each)]
    kind = Kind(
        kernels=(OLDER_THAN_ANY if latest else kernel,),
        kernel_packages={f"linux-image-{flavour}": OLDER_THAN_ANY} if flavour else {},
        gpus=gpus,
        # Such a GPU can be on a board without switches too, whose node then ignores these packages.
        nvswitch=None if not on_boards else "bridge" if max(on_boards) >= FIRST_BRIDGED else "pci",
        # Elsewhere a module is built all the same, and signed with a key of the site's.
        signed_modules=secure in ("yes", "true") and os == "ubuntu",
        settings={"kernel_version": "latest"} if latest else {},
        packages=(python,) if python and release.version == "8" else (),
        if_offered=(f"linux-headers-{flavour}",) if flavour else (),
    )
    return Group(
        os=os,
        version=version,
        codename=defaults.codename or None,
        machine=machine,
        nodes=(kind,),
        sources=defaults.sources,
        tied=usually_version_locked(family.manager),
    )


def _fields(text: str) -> dict[str, str]:
    """Parse KEY=VALUE pairs, or four bare values in the order of KEYS."""
    words = [word.strip() for word in text.split(",") if word.strip()]
    pairs = [word.partition("=")[::2] for word in words]
    if len(words) == len(KEYS) and "=" not in text:
        pairs = list(zip(KEYS, words, strict=True))
    fields = {key.strip().lower(): value.strip() for key, value in pairs}
    if len(fields) < len(pairs) or not {"os", "gpu"} <= fields.keys() <= {*KEYS, "secureboot"}:
        cause = "it must have os and gpu, and may have arch, kernel and secureboot, once each"
        raise _refusal(text, cause, f"Write it as {EXAMPLE}.")
    return {"arch": "x86_64", "kernel": "latest"} | fields


def _system(text: str, name: str) -> tuple[str, str]:
    systems = load_catalog().systems
    match = re.fullmatch(r"([a-z]+)[ :_-]?(\d\d?)(?:(\.\d\d?)|(04))?", name.lower(), re.ASCII)
    os = OS_NAMES.get(match[1], match[1]) if match else ""
    version = match[2] + (match[3] or (f".{match[4]}" if match[4] else "")) if match else ""
    if os == "el" or systems.release(os, version) is None:
        known = (
            f"{id}{each.version}"
            for each in systems.releases
            for id in systems.families[each.family].ids or [each.family]
        )
        raise _refusal(text, f"{name!r:.40} is not supported", f"Use {listed(known, 'or', 30)}.")
    return os, version


def _gpus(text: str, name: str) -> list[str]:
    """A model's name stands for all its variants."""
    names, word = load_catalog().gpus.names, name.strip().lower()
    wanted = set(re.split(r"[ _-]+", word))
    found = [id for id, each in names.items() if wanted <= set(re.split(r"[ -]", each.lower()))]
    # B200 is a name, though it reads as an id too.
    if found and not wanted <= {"nvidia", "tesla", "geforce", "rtx", "pcie"}:
        return found
    if match := re.fullmatch(r"(?:10de:|0x)?([0-3][0-9a-f]{3})", word):
        return [match[1]]
    fix = "Give a model such as A100 or L40S, or the PCI device id that `lspci -nn` shows, as 20b0."
    raise _refusal(text, f"the GPU {name!r:.40} is not known", fix)


def _refusal(text: str, cause: str, fix: str) -> InputError:
    return refusal(f"--target {text!r:.100}: {cause}.", fix)
