"""The driver's packages: whether any are due, at which version, and the pin that holds them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from provisioner.catalog import Flavour
from provisioner.checks.unserved import lacks_firmware
from provisioner.outcome import Finding, error, warning
from provisioner.planning.driver import services
from provisioner.planning.driver.install import all_configured, changes_source, plan_install
from provisioner.planning.driver.prebuilt import follow_kernels
from provisioner.planning.driver.select import Choice, Installed, installed_driver, offered_versions
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.packages.manager import manager_of
from provisioner.planning.packages.repositories import driver_repository
from provisioner.survey.module import MODULE_PACKAGE
from provisioner.versions import branch_of, newest, numbers, satisfies, upstream
from provisioner.wording import listed

NOT_PINNED = warning(
    "driver-not-pinned",
    "The driver's modules come prebuilt, not from DKMS. A pin would leave the next kernel "
    "without them, so an unattended upgrade can change this driver.",
    "Reboot after such an upgrade, or hold the driver's and the kernel's packages together.",
)


@dataclass(frozen=True)
class Target:
    """The driver that the node will have."""

    version: str | None
    """None until the dry run has listed the available versions."""
    flavour: Flavour
    installs: bool
    source: Literal["nvidia", "distro", "runfile"] = "nvidia"
    prebuilt: bool = False
    """Whether the modules come built and signed by the distribution, not from DKMS."""
    branch: int = 0
    breaks_at: str | None = None
    """The first kernel of the distribution's that this module is known not to compile for."""


def plan_driver_packages(
    node: Node, system: System, choice: Choice, kernels: tuple[str, ...], draft: Draft
) -> Target:
    installed = installed_driver(node.facts)
    wish = (node.constraints.driver if choice.is_open else None) or choice.wish
    moves = changes_source(node, choice, installed)
    same_flavour = installed is not None and installed.flavour in (None, choice.flavour)
    fits = installed and same_flavour and not moves and satisfies(installed.version, wish)
    kept = installed if fits else None
    whole = kept is not None and _is_whole(node, kept, kernels)

    library = services.missing_library(node, installed.version) if installed else None

    if choice.is_open or not whole or library:
        draft.needs.query.append(choice.packages[0])
        offer = system.family.packages(choice.source)
        draft.needs.components += offer.components_of(branch_of(wish))
        if choice.source == "nvidia":
            draft.needs.repositories.append(driver_repository(node, system))

    offered = offered_versions(node, system, choice)
    candidates = [version for version in offered if satisfies(version, wish)]
    package_version = manager_of(node).newest(candidates)
    if kept and whole and node.dry_run is None and choice.is_open:
        package_version = None
    elif kept and _is_newest(kept, package_version) and (whole or kept.package_version in offered):
        package_version = kept.package_version
    elif package_version is None and node.offered(choice.packages[0]) is not None:
        draft.findings.append(_unavailable(node, choice, wish, offered))

    version = upstream(package_version) if package_version else None
    installs = not (whole and kept and package_version == kept.package_version)
    if installs:
        plan_install(node, choice, version or wish, package_version, kernels, draft)
    if library:
        services.plan_library(node, *library, installs, draft)
    brings_dkms = installs and (
        not installed or any(map(MODULE_PACKAGE.fullmatch, choice.packages))
    )
    prebuilt = bool(choice.prebuilt) or not (brings_dkms or node.facts.driver.from_dkms)
    if prebuilt and kernels and not installs:
        follow_kernels(node, draft)
    _hold(node, version or wish, package_version, prebuilt, draft)
    if version:
        draft.settled["driver_version"] = version
    known = version or (None if choice.is_open else wish)
    breaks_at = None if prebuilt else choice.breaks_at
    draft.findings.extend(_check_builds(node, choice, kernels) if breaks_at else ())
    return Target(
        known, choice.flavour, installs, choice.source, prebuilt, branch_of(wish), breaks_at
    )


def _check_builds(node: Node, choice: Choice, kernels: tuple[str, ...]) -> Iterator[Finding]:
    """Report modules that will not compile. By now the other flavour has been ruled out."""
    built = node.facts.driver.built
    doomed = [
        release
        for release in kernels
        if numbers(release) >= numbers(choice.breaks_at or "")
        and not (release in built and built[release].flavour == choice.flavour)
    ]
    message = (
        f"The {choice.flavour} modules of this driver {branch_of(choice.wish)} do not compile for "
        f"kernels from {choice.breaks_at} on"
    )
    other = "proprietary" if choice.flavour == "open" else "open"
    fix = f"Set provision_driver_source: nvidia, or provision_driver_modules: {other}."
    if doomed:
        yield error("module-will-not-build", f"{message}, such as {listed(doomed)}.", fix)
    elif node.settings.kernel_hold:
        yield warning("kernel-held-back", f"{message}, so OS updates bring no kernel.", fix)


def _hold(
    node: Node, version: str, package_version: str | None, prebuilt: bool, draft: Draft
) -> None:
    # Debian's kernel cannot be held to prebuilt modules.
    if prebuilt and (node.facts.os.id == "debian" or not node.settings.kernel_hold):
        draft.findings.append(NOT_PINNED)
        if manager_of(node).release(draft, "driver"):
            draft.change("driver-unpin", "Let the driver move with its prebuilt modules")
    elif manager_of(node).hold_driver(version, package_version, draft):
        draft.change("driver-pin", f"Pin the driver's packages at {version}")


def _is_newest(installed: Installed, offer: str | None) -> bool:
    """A new packaging of the same driver is no reason to touch it."""
    return offer is None or newest([installed.version, upstream(offer)]) == installed.version


def _is_whole(node: Node, installed: Installed, kernels: tuple[str, ...]) -> bool:
    facts, driver = node.facts, node.facts.driver
    buildable = driver.dkms_source(installed.version) is not None
    return (
        driver.libraries == installed.version
        and "nvidia-smi" in facts.programs
        and facts.unit("nvidia-persistenced.service").exists
        and (buildable or driver.is_built(installed.version, kernels))
        and not (buildable and lacks_firmware(facts))  # prebuilt drivers are never reinstalled
        and all_configured(node)
    )


def _unavailable(node: Node, choice: Choice, wish: str, offered: tuple[str, ...]) -> Finding:
    versions = list(dict.fromkeys(map(upstream, offered)))
    has = f"It has {listed(versions)}." if versions else "It has no such package."
    whose = ", which this node's peers have," if choice.from_peers else ""
    fix = "Set provision_driver_version to a version that it has"
    if choice.from_peers:
        fix = "Move the whole fleet on with --upgrade, or set provision_driver_version"
    if choice.source == "nvidia":
        fix += ", or check provision_driver_repo_url"
    where = f", in {node.bundle.title}" if node.bundle else ""
    return error(
        "driver-unavailable",
        f"Driver {wish}{whose} is not offered as {choice.packages[0]} by the source "
        f"{choice.source} for {node.facts.os.title}{where}. {has}",
        fix + ".",
    )
