"""What the names of kernels' packages say, and how a hold on the kernel is worded."""

import re

from provisioner.outcome import Finding, warning
from provisioner.planning.model import Draft

IMAGE = re.compile(r"linux-image-(?:unsigned-)?(\d.*?)(?:-unsigned)?")
PROXMOX_IMAGE = re.compile(r"proxmox-kernel-(\d.*-pve)(?:-signed)?")
RPM_IMAGE = re.compile(r"kernel(?:-uek|-uek64k|-64k|-rt|-ml|-lt)?(?:-core)?-(\d+\..*)")
PROXMOX_DEFAULT = "proxmox-default-kernel"
"""It brings the series that Proxmox has made its default, and has versions of its own."""
FROM_DISTRIBUTION = "Set provision_kernel_version: latest, or add an archive that still has them."
UNKNOWN = "which the driver is not known to build for"


def image_release(package: str) -> str | None:
    match = IMAGE.fullmatch(package) or PROXMOX_IMAGE.fullmatch(package)
    match = match or RPM_IMAGE.fullmatch(package)
    return match[1] if match else None


def series_of(version: str) -> str:
    """6.12 of 6.12.57-1. Empty for what is no kernel's version."""
    match = re.match(r"(\d+\.\d+)\.", version)
    return match[1] if match else ""


def abi_of(version: str) -> tuple[str, ...]:
    """6.8.0 and 51, which Ubuntu writes as 6.8.0-51.52 or, in a metapackage, as 6.8.0.51.49."""
    match = re.match(r"(\d+\.\d+\.\d+)[-.](\d+)", version)
    return match.groups() if match else (version,)


def modules_flavour(flavour: str) -> str:
    """Ubuntu's virtual kernel is the generic one with fewer packages."""
    return flavour.replace("virtual", "generic")


def is_proxmox(release: str) -> bool:
    return release.endswith("-pve")


def is_elrepo(release: str) -> bool:
    return ".elrepo." in release


def dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def name_hold(where: str, draft: Draft) -> None:
    """Add the change for a hold. `where` ends its sentence, and is empty for a total hold."""
    summary = f"Have OS updates bring kernels only {where}"
    draft.change("kernel-hold", summary if where else "Have OS updates bring no other kernel")


def held_back(cause: str, held: str) -> Finding:
    return warning(
        "kernel-held-back",
        f"{cause}. OS updates keep the kernel at {held}, which may get no more security fixes.",
        "Run provision with --upgrade --reboot -e provision_kernel_version=latest. It tries the "
        "new kernel on one node first, and rolls that back if the driver fails.",
    )
