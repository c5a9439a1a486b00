"""The site's own setup of a node: Pythons, disks, proxies, repositories and image managers."""

import base64
import contextlib
import re
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import Field

from provisioner.errors import ParseError
from provisioner.node.site import OPERATOR, OPERATOR_DRIVER
from provisioner.node.smi import CONTAINED
from provisioner.survey.dnf import DnfRepository, edited_sections, parse_dnf_repositories, parse_ini
from provisioner.survey.openpgp import Keyring, keyring_of, parse_keyring
from provisioner.survey.raw import Survey
from provisioner.survey.sections import SiteBase, unparsed
from provisioner.survey.system import Machine, parse_machine

TRUST_BUNDLES = (
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/certs/ca-certificates.crt",
)
DNF_CONFIG = "/etc/dnf/dnf.conf"
LOCK_LIST = "/etc/dnf/plugins/versionlock.list"
ImageManager = Literal["Bright", "OSTree", "Warewulf", "GPU Operator"]


class Site(SiteBase):
    pythons: dict[str, tuple[int, int]] = Field(default_factory=dict)
    """By path, the one that ran the survey first."""
    kernel_bytes: int = 0
    initramfs_bytes: int = 0
    early_rivals: tuple[str, ...] = ()
    """The boot settings that load a competing driver by name, which no blacklist stops."""
    image_manager: ImageManager | None = None
    """What gives the node its software from images, so that provision installs nothing."""
    gpu_operator: bool = False
    """Whether the GPU Operator manages it, also on top of OSTree."""
    machine: Machine = Machine()
    keyrings: dict[str, Keyring] = Field(default_factory=dict)
    """Those of apt's that can be read."""
    dnf_repositories: tuple[DnfRepository, ...] = ()
    dnf_proxy: str | None = None
    dnf_edits: tuple[tuple[str, str], ...] = ()
    """The files and sections in which provision has set the proxy."""
    honours_lock_list: bool = True
    trust_updated: float = 0


def parse_site(survey: Survey) -> Site:
    raw = survey.site
    versioned = (re.fullmatch(r"/usr/bin/python3\.(\d\d?)", path) for path in survey.paths)
    locking = parse_ini(survey.files.get("/etc/dnf/plugins/versionlock.conf", "")).get("main", {})

    def largest(prefix: str) -> int:
        sizes = raw.boot_sizes.items()
        return max((n for p, n in sizes if p.startswith(prefix) and "rescue" not in p), default=0)

    return Site(
        **unparsed(SiteBase, raw),
        pythons={survey.python: raw.python_version}
        | {match[0]: (3, int(match[1])) for match in versioned if match},
        kernel_bytes=largest("/boot/vmlinuz"),
        initramfs_bytes=largest("/boot/initr"),
        early_rivals=tuple(word for word in raw.boot_options if re.search("nouveau|nova", word)),
        image_manager=_image_manager(survey),
        gpu_operator=_has_operator(survey),
        machine=parse_machine(survey),
        keyrings=_keyrings(raw.keyrings),
        dnf_repositories=parse_dnf_repositories(raw.dnf_files),
        dnf_edits=edited_sections(raw.dnf_files),
        dnf_proxy=parse_ini(raw.dnf_files.get(DNF_CONFIG, "")).get("main", {}).get("proxy"),
        honours_lock_list=locking.get("enabled", "1").lower() in ("1", "true", "yes")
        and locking.get("locklist", LOCK_LIST) == LOCK_LIST,
        trust_updated=next((survey.paths[p] for p in TRUST_BUNDLES if p in survey.paths), 0),
    )


def reserved_ids(survey: Survey) -> frozenset[str]:
    """The NVIDIA device ids that the boot settings keep for virtual machines."""
    lists = " ".join(word for word in survey.site.boot_options if ".ids=" in word)
    return frozenset(re.findall(r"10de:([0-9a-f]{4})", lists.lower()))


def _image_manager(survey: Survey) -> ImageManager | None:
    if "/run/ostree-booted" in survey.paths:
        return "OSTree"
    if "/warewulf/wwclient" in survey.paths:
        return "Warewulf"
    # A head node has the images, and is not made from one.
    head = any(path.startswith("/cm/images/") for path in survey.paths)
    if "/cm/local/apps" in survey.paths and not head:
        return "Bright"
    return "GPU Operator" if _has_operator(survey) else None


def _has_operator(survey: Survey) -> bool:
    """An Operator that uses the host's driver counts only on a node of the platform kubernetes.

    There its driver's pod leaves logs too, and some sites link its driver's root to the host's.
    """
    signs: tuple[str, ...]
    if "kubernetes" in survey.platforms:
        signs = (*OPERATOR_DRIVER, *OPERATOR)
    elif "nvidia-smi" not in survey.programs:
        signs = OPERATOR_DRIVER
    else:
        signs = () if survey.smi and survey.smi.ok else (CONTAINED,)
    return any(fnmatchcase(path, sign) for path in survey.paths for sign in signs)


def _keyrings(encoded: dict[str, str]) -> dict[str, Keyring]:
    keyrings = {}
    for path, text in encoded.items():
        with contextlib.suppress(ParseError, ValueError):  # such as GnuPG's own keybox format
            data = base64.b64decode(text)
            armoured = b"-----BEGIN" in data
            keyrings[path] = parse_keyring(data.decode()) if armoured else keyring_of(data)
    return keyrings
