"""The stand-in packages for big machines: the fabric manager, its helpers, and DCGM."""

from collections.abc import Iterable, Iterator

from .catalog import Release
from .debs import Package

NVLSM = "2025.10.14-1"
DCGM = "1:4.4.2-1"


def fabric(drivers: Iterable[str], architecture: str, libdir: str = "") -> Iterator[Package]:
    """A fabric manager for each driver. On 580 its revision is 1, whatever the driver's is."""
    for version in drivers:
        if version.startswith("580."):
            version = f"{version.partition('-')[0]}-1"
        release = Release(version, architecture, libdir)
        yield release.package("nvidia-fabricmanager", "nvidia-fabricmanager")
        yield release.package("libnvidia-nscq", libraries=("libnvidia-nscq",))
    yield Release(NVLSM, architecture).package("nvlsm", "nvlsm")


def dcgm(architecture: str) -> Iterator[Package]:
    release, core = Release(DCGM, architecture), "datacenter-gpu-manager-4-core"
    yield release.package(core, "dcgm")
    for major in ("12", "13"):
        name = f"datacenter-gpu-manager-4-cuda{major}"
        yield release.package(name, "dcgm-plugins", siblings=(core,), MAJOR=major)
