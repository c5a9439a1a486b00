"""What each package manager calls a kernel and its headers."""

import re

from provisioner.planning.model import Draft, Node
from provisioner.versions import newest, newest_kernel

IMAGE = re.compile(r"linux-image-(?:unsigned-)?(\d.*?)(?:-unsigned)?")
RPM_IMAGE = re.compile(r"kernel(?:-uek|-uek64k|-64k|-rt)?(?:-core)?-(\d.*)")


def image_release(package: str) -> str | None:
    match = IMAGE.fullmatch(package) or RPM_IMAGE.fullmatch(package)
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


class DebKernels:
    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def metapackages(self) -> dict[str, str]:
        """The versions of the installed linux-image-FLAVOUR packages, by flavour."""
        return {
            name.removeprefix("linux-image-"): package.version
            for name, package in self.node.facts.packages.items()
            if name.startswith("linux-image-") and not IMAGE.fullmatch(name)
        }

    def images(self, release: str) -> list[str]:
        # On Ubuntu the second holds the network cards' drivers.
        facts = self.node.facts
        extra = f"linux-modules-extra-{facts.kernels.running}" in facts.packages
        return [f"linux-image-{release}", *[f"linux-modules-extra-{release}"] * extra]

    def headers(self, release: str) -> str:
        return f"linux-headers-{release}"

    def followers(self, kernels: tuple[str, ...]) -> dict[str, str]:
        """The packages that bring each later kernel's headers, at the version that brings none."""
        # Beside Ubuntu's HWE kernel, the GA one is never the one to boot.
        booting = series_of(newest(self.metapackages.values()) or "")
        alike = {name: v for name, v in self.metapackages.items() if series_of(v) == booting}
        return {f"linux-headers-{name}": version for name, version in alike.items()}

    def latest(self, draft: Draft) -> str | None:
        """The newest kernel is the one that the node's metapackage brings."""
        node, kernels = self.node, self.node.facts.kernels
        names = [f"linux-image-{flavour}" for flavour in self.metapackages]
        draft.needs.query += names
        simulation = node.offers.simulation("install") if node.offers else None
        if simulation is None or simulation.failure:
            draft.needs.install |= dict.fromkeys(names)
            return None
        arriving = list(filter(None, map(image_release, simulation.installs)))
        if arriving:
            draft.needs.install |= dict.fromkeys(names)
        return newest_kernel((*kernels.installed, kernels.running, *arriving))


class RpmKernels:
    """A release is the package's version and architecture, and then any +variant."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def name(self, release: str) -> str:
        variant = release.partition("+")[2]
        return "kernel" + "-uek" * ("uek" in release) + f"-{variant}" * bool(variant)

    def images(self, release: str) -> list[str]:
        return [f"{self.name(release)}-{release.partition('+')[0]}"]

    def headers(self, release: str) -> str:
        return f"{self.name(release)}-devel-{release.partition('+')[0]}"

    def followers(self, kernels: tuple[str, ...]) -> dict[str, str]:
        """DKMS needs this one, and left to itself would take a newer kernel's."""
        release, system = newest_kernel(kernels), self.node.system
        if release is None or "uek" in release or (system and system.release.version == "8"):
            return {}
        return {f"{self.name(release)}-devel-matched": release.rpartition(".")[0]}

    def latest(self, draft: Draft) -> str | None:
        facts = self.node.facts
        name, variant = self.name(facts.kernels.running), facts.kernels.running.partition("+")[2]
        draft.needs.query.append(name)
        offered = self.node.offered(name)
        if offered is None:
            return None
        ending = f".{facts.os.machine}" + f"+{variant}" * bool(variant)
        at_hand = [each for each in facts.kernels.installed if self.name(each) == name]
        return newest_kernel((*at_hand, facts.kernels.running, *(v + ending for v in offered)))


def kernel_packages(node: Node) -> DebKernels | RpmKernels:
    return RpmKernels(node) if node.uses_dnf else DebKernels(node)
