"""The driver's packages: which to install, and the pin that holds them."""

import re
from dataclasses import dataclass
from typing import Literal

from provisioner.catalog import Flavour
from provisioner.outcome import Finding, error, warning
from provisioner.planning.driver_choice import Choice, Installed, installed_driver, offered_versions
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.pins import pin
from provisioner.planning.repositories import driver_repository
from provisioner.planning.steps import File
from provisioner.survey.driver import MODULE_PACKAGE
from provisioner.versions import DRIVER_VERSION, branch_of, is_exact, newest, satisfies, upstream
from provisioner.wording import listed

INSTALL = "driver-install"
PINNED = "*nvidia* libcuda* libnv* libxnvctrl* cuda-drivers*"
# These name a flavour or pull one in, so the new set takes their place.
FLAVOURED = re.compile(
    r"nvidia-(open|headless|kernel-source|driver(-\d+.*|-open)?$).*|cuda-drivers(-\d+)?"
)


@dataclass(frozen=True)
class Target:
    """The driver that the node will have."""

    version: str | None
    """None until the offers are known."""
    flavour: Flavour
    installs: bool
    source: Literal["nvidia", "distro", "runfile"] = "nvidia"
    prebuilt: bool = False
    """Whether the modules come built and signed by the distribution, not from DKMS."""


def is_driver_package(name: str, version: str) -> bool:
    """The toolkit's packages and other 'nvidia' ones have versions of another shape."""
    return bool(
        re.search(r"nvidia|^libcuda|^libnv|^libxnvctrl|^cuda-drivers", name)
        and re.fullmatch(DRIVER_VERSION, upstream(version))
    )


def plan_driver_packages(
    node: Node, system: System, choice: Choice, kernels: tuple[str, ...], draft: Draft
) -> Target:
    installed = installed_driver(node.facts)
    wish = (node.advice.driver if choice.is_open else None) or choice.wish
    same_flavour = installed is not None and installed.flavour in (None, choice.flavour)
    kept = installed if installed and same_flavour and satisfies(installed.version, wish) else None
    whole = kept is not None and _is_whole(node, kept, kernels)

    if choice.is_open or not whole:
        draft.needs.query.append(choice.packages[0])
        draft.needs.components += system.family.packages(choice.source).components
        if choice.source == "nvidia":
            draft.needs.repositories.append(driver_repository(node, system))

    offered = offered_versions(node, system, choice)
    candidates = [version for version in offered if satisfies(version, wish)]
    package_version = newest(candidates)
    if kept and whole and node.offers is None and choice.is_open:
        package_version = None
    elif kept and _is_newest(kept, package_version) and (whole or kept.package_version in offered):
        package_version = kept.package_version
    elif package_version is None and node.offers is not None:
        draft.findings.append(_unavailable(node, choice, wish, offered))

    version = upstream(package_version) if package_version else None
    installs = not (whole and kept and package_version == kept.package_version)
    if installs:
        _install(node, choice, installed, version or wish, package_version, draft)
    if installs or node.facts.driver.dkms:
        file = pin_file(version or wish, package_version)
        draft.needs.pins.append(file)
        if node.lacking(file):
            draft.change("driver-pin", f"Pin the driver's packages at {version or wish}")
    else:
        draft.findings.append(_prebuilt_note())
    if version:
        draft.settled["driver_version"] = version
    return Target(
        version or (None if choice.is_open else wish), choice.flavour, installs, choice.source
    )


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
        and (buildable or all(release in driver.built for release in kernels))
        and _all_configured(node)
    )


def _all_configured(node: Node) -> bool:
    packages = node.facts.packages.items()
    return all(each.configured for name, each in packages if is_driver_package(name, each.version))


def _install(
    node: Node,
    choice: Choice,
    installed: Installed | None,
    version: str,
    package_version: str | None,
    draft: Draft,
) -> None:
    needs = draft.needs
    needs.install |= dict.fromkeys(choice.packages)
    needs.install[choice.packages[0]] = package_version
    origin = "NVIDIA's repository" if choice.source == "nvidia" else "the distribution"
    new = f"{version} ({choice.flavour} modules) from {origin}"
    if installed is None:
        draft.change(INSTALL, f"Install driver {new}")
        return

    new_flavour = installed.flavour not in (None, choice.flavour)
    old_branch = branch_of(installed.version)
    cut_short = node.facts.dpkg == "own-unfinished"  # then some are old and some new
    for name, package in node.facts.packages.items():
        if name in needs.install or not is_driver_package(name, package.version):
            continue
        # Ubuntu puts the branch, and for firmware the version, in a package's name.
        named_after_old = (old_branch != branch_of(version) and f"-{old_branch}" in name) or (
            version != installed.version and installed.version in name
        )
        of_old_flavour = new_flavour and (
            MODULE_PACKAGE.fullmatch(name) or FLAVOURED.fullmatch(name)
        )
        if named_after_old or of_old_flavour:
            needs.remove.append(name)
        elif (cut_short or branch_of(package.version) == old_branch) and "-pinning-" not in name:
            needs.install[name] = None  # the pin moves it to the new version

    if version == installed.version and not new_flavour:
        # apt cannot reinstall a package that is not configured, and finishes it unasked.
        needs.reinstall = _all_configured(node)
        draft.change(INSTALL, f"Complete the partly installed driver {new}")
    else:
        old = installed.version + (f" ({installed.flavour} modules)" if new_flavour else "")
        draft.change(INSTALL, f"Replace driver {old} with {new}")


def pin_file(version: str, package_version: str | None) -> File:
    any_revision = f"{version}-*" if is_exact(version) else f"{version}.*"
    # The exact one first: another source may package the same driver under another revision.
    return pin("driver", PINNED, *filter(None, (package_version, any_revision)))


def _prebuilt_note() -> Finding:
    return warning(
        "driver-not-pinned",
        "The driver's modules come prebuilt, not from DKMS. A pin would leave the next kernel "
        "without them, so an unattended upgrade can change this driver.",
        "Reboot after such an upgrade, or hold the driver's and the kernel's packages together.",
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
    return error(
        "driver-unavailable",
        f"Driver {wish}{whose} is not offered as {choice.packages[0]} by the source "
        f"{choice.source} for {node.facts.os.title}. {has}",
        fix + ".",
    )
