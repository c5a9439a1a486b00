"""Kernels under dnf, and the version locks that hold them."""

import re

from provisioner.catalog.builds import builds_up_to
from provisioner.planning.model import Draft
from provisioner.planning.packages.kernel_packages import (
    FROM_DISTRIBUTION,
    UNKNOWN,
    dotted,
    held_back,
    is_elrepo,
    name_hold,
    series_of,
)
from provisioner.planning.packages.locks import lock, own_locks, site_locks
from provisioner.planning.packages.manager import KERNEL, HoldLimit, KernelHold, Kernels
from provisioner.versions import newest_kernel, numbers
from provisioner.wording import listed

# RPM Fusion's package builds for each new kernel. ELRepo's suits all kernels of a minor release.
SERVES_SERIES = re.compile(r"a?kmod-nvidia(-open|-\d{3}xx)?")
# Each requires the kernel of its own version, and dnf fails over an upgrade that it cannot make.
RPM_PARTS = (
    *("", "-core", "-devel", "-devel-matched", "-uki-virt", "-uki-virt-addons"),
    *("-modules", "-modules-core", "-modules-extra", "-modules-extra-matched"),
)
VDO = "kmod-kvdo"
"""In a default install of EL 8 and 9. Each minor release's requires that release's kernel."""


class RpmKernels(Kernels):
    """A release is the package's version and architecture, and then any +variant."""

    needs_followers = False

    def name(self, release: str) -> str:
        if is_elrepo(release):
            long_term = re.compile(rf"kernel-lt(-core)?-{re.escape(series_of(release))}\.")
            alike = any(map(long_term.match, self.node.facts.packages))
            return "kernel-lt" if alike else "kernel-ml"
        variant = release.partition("+")[2]
        return "kernel" + ("-uek" if "uek" in release else "") + (f"-{variant}" if variant else "")

    def images(self, release: str) -> list[str]:
        return [f"{self.name(release)}-{release.partition('+')[0]}"]

    def headers(self, release: str) -> str:
        return f"{self.name(release)}-devel-{release.partition('+')[0]}"

    def how_to_get_headers(self, release: str) -> str:
        if not is_elrepo(release):
            return FROM_DISTRIBUTION
        command = f"dnf --enablerepo=elrepo-kernel install {self.headers(release)}"
        return f"That kernel is ELRepo's. Run `{command}`, or boot the distribution's kernel."

    def followers(self, kernels: tuple[str, ...]) -> dict[str, str]:
        """DKMS requires devel-matched, and dnf would otherwise take that of a newer kernel."""
        release, system = newest_kernel(kernels), self.node.system
        if release is None or "uek" in release or is_elrepo(release):
            return {}
        if system and system.release.version == "8":
            return {}
        return {f"{self.name(release)}-devel-matched": release.rpartition(".")[0]}

    def latest(self, draft: Draft) -> str | None:
        facts = self.node.facts
        name, variant = self.name(facts.kernels.running), facts.kernels.running.partition("+")[2]
        draft.needs.query.append(name)
        offered = self.node.offered(name)
        if offered is None:
            return None
        ending = f".{facts.os.machine}" + (f"+{variant}" if variant else "")
        at_hand = [each for each in facts.kernels.installed if self.name(each) == name]
        return newest_kernel((*at_hand, facts.kernels.running, *(v + ending for v in offered)))

    def modules(self, release: str, part: str) -> str | None:
        return f"{self.name(release)}-{part}-{release.partition('+')[0]}"

    def required_by_dkms(self, kernels: tuple[str, ...]) -> dict[str, str]:
        """EPEL's wants the standard kernel's headers even beside a 64k kernel or UEK."""
        if "kernel" in map(self.name, kernels):
            return {}
        installed = self.node.facts.kernels.installed
        return self.followers(tuple(each for each in installed if self.name(each) == "kernel"))

    def can_hold(self, metapackages: dict[str, str]) -> bool:
        """dnf would add our locks to the site's, and so admit more than the site does."""
        return not site_locks(self.node, r"kernel(-uek|-64k|-rt|-ml|-lt)?(-core)?")

    def limit_with_prebuilt(self, kernels: tuple[str, ...], draft: Draft) -> HoldLimit | None:
        if any(map(SERVES_SERIES.fullmatch, self.node.facts.packages)):
            return "series"
        cause = "The driver's modules come prebuilt for each kernel"
        if kernels:
            draft.findings.append(held_back(cause, listed(kernels)))
        return "nowhere"

    def hold(self, hold: KernelHold, draft: Draft) -> None:
        """A series is a minor release's kernels, such as 5.14.0-503.*, or a release of UEK's."""
        node, limit, kernels, driver = self.node, hold.limit, hold.kernels, hold.driver
        latest = newest_kernel(kernels) or ""
        name, own = self.name(latest), own_locks(node, draft, KERNEL)
        known = _known_releases(latest, own, driver) if limit == "series" else []
        others = [each for each in kernels if not set(_releases(each)) & set(known)]
        wanted = {_rpm_series(each) if limit == "series" else _rpm_version(each) for each in others}
        if limit == "series":
            # Once the node runs the newer of two, the lock on the older is no reason for a change.
            earlier = re.findall(rf"(?m)^{name}-(\d[\d.-]*\*)\.\*$", own)
            wanted |= {each for each in earlier if newest_kernel((each, latest)) == latest}
        wanted |= {f"{latest.partition('-')[0]}-*.el{major}_{minor}*" for major, minor in known}
        locks = [f"{name}{part}-{each}.*" for each in sorted(wanted) for part in RPM_PARTS]
        admitted = known or _releases(latest)
        locks += (f"{VDO}-*-*.el{major}_{minor}.*" for major, minor in admitted)
        if lock(node, draft, KERNEL, locks):
            where = f"in series {_rpm_series(latest)}" if limit == "series" else ""
            name_hold(f"up to those of release {dotted(known[-1])}" if known else where, draft)
        now = numbers(node.facts.os.version)
        if admitted and now[:1] == admitted[-1][:1] and now > admitted[-1]:
            cause = f"The OS has moved on to {node.facts.os.version}"
            cause += f", {UNKNOWN}" if limit == "series" else ""
            draft.findings.append(held_back(cause, _rpm_series(latest)))


def _releases(text: str) -> list[tuple[int, ...]]:
    """(9, 5) for each .el9_5 in it."""
    return [tuple(map(int, each)) for each in re.findall(r"\.el(\d{1,3})_(\d{1,3})", text)]


def _known_releases(kernel: str, own_locks: str, driver: str) -> list[tuple[int, ...]]:
    """The minor releases that the driver builds for.

    They start at the first that was ever locked, so that a new kernel does not change the locks.
    """
    for release in _releases(kernel):
        last = builds_up_to(f"el{release[0]}", driver)
        first = min(each for each in (release, *_releases(own_locks)) if each[0] == release[0])
        if first < last and release <= last:
            return [(last[0], minor) for minor in range(first[1], last[1] + 1)]
    return []


def _rpm_version(release: str) -> str:
    return release.partition("+")[0].rpartition(".")[0]


def _rpm_series(release: str) -> str:
    version, _, rest = release.partition("-")
    return f"{version}-*" if "uek" in release else f"{version}-{rest.partition('.')[0]}.*"
