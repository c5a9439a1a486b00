"""The driver's packages: which to install, and the pin that holds them."""

import re
from dataclasses import dataclass
from typing import Literal

from provisioner.catalog import Flavour
from provisioner.outcome import Finding, error, warning
from provisioner.planning import dnf
from provisioner.planning.driver_choice import Choice, Installed, installed_driver, offered_versions
from provisioner.planning.driver_parts import FABRIC, PREBUILT, driver_parts, finishes_dpkg
from provisioner.planning.driver_parts import is_driver_package as is_driver_package
from provisioner.planning.driver_source import UNINSTALLER, has_runfile, mixture
from provisioner.planning.kernel_packages import DebKernels
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.pins import hold, pin, release
from provisioner.planning.repositories import driver_repository, entry_file, keyring_path
from provisioner.planning.steps import File
from provisioner.survey.driver import MODULE_PACKAGE
from provisioner.versions import branch_of, is_exact, newest, satisfies, upstream
from provisioner.wording import listed

INSTALL = "driver-install"
PINNED = "*nvidia* libcuda* libnv* libxnvctrl* cuda-drivers*"
# These name a flavour or pull one in, so the new set takes their place.
FLAVOURED = re.compile(
    r"nvidia-(open|headless|kernel-source|driver(-\d+.*|-open)?$).*|cuda-drivers(-\d+)?"
)
EL_UNFLAVOURED = ("nvidia-driver",)
UNINSTALL = (UNINSTALLER, "--silent", "--skip-module-unload")
# An rpm that leaves takes its version out of DKMS, after the one that replaces it has put it in.
REGISTER_AGAIN = (
    'cd /usr/src && for each in nvidia*-"$0"; do dkms add "${each%-*}/$0" || true; done'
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
    branch: int = 0


def plan_driver_packages(
    node: Node, system: System, choice: Choice, kernels: tuple[str, ...], draft: Draft
) -> Target:
    installed = installed_driver(node.facts)
    wish = (node.advice.driver if choice.is_open else None) or choice.wish
    moves = _changes_source(node, choice, installed)
    same_flavour = installed is not None and installed.flavour in (None, choice.flavour)
    fits = installed and same_flavour and not moves and satisfies(installed.version, wish)
    kept = installed if fits else None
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
        _install(node, system, choice, version or wish, package_version, kernels, draft)
        if moves:
            _leave_source(node, system, choice, version or wish, draft)
        elif installed:
            _replace(node, system, choice, installed, version or wish, draft)
    brings_dkms = installs and (
        not installed or any(map(MODULE_PACKAGE.fullmatch, choice.packages))
    )
    prebuilt = bool(choice.prebuilt) or not (brings_dkms or node.facts.driver.dkms)
    _hold(node, system, version or wish, package_version, prebuilt, draft)
    if version:
        draft.settled["driver_version"] = version
    known = version or (None if choice.is_open else wish)
    return Target(known, choice.flavour, installs, choice.source, prebuilt, branch_of(wish))


def _changes_source(node: Node, choice: Choice, installed: Installed | None) -> bool:
    """From DKMS to prebuilt modules counts: that too is another set of packages."""
    facts = node.facts
    other = installed is not None and installed.source != choice.source
    to_signed = choice.prebuilt is not None and bool(facts.driver.dkms)
    return other or to_signed or has_runfile(facts) or mixture(facts) is not None


def _hold(
    node: Node,
    system: System,
    version: str,
    package_version: str | None,
    prebuilt: bool,
    draft: Draft,
) -> None:
    if prebuilt:
        draft.findings.append(_prebuilt_note())
        if release(node, draft, "driver"):
            draft.change("driver-unpin", "Let the driver move with its prebuilt modules")
        return
    packages = system.family.locked or tuple(PINNED.split())
    if hold(node, draft, "driver", packages, *_patterns(version, package_version)):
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
        and (buildable or all(release in driver.built for release in kernels))
        and _all_configured(node)
    )


def _all_configured(node: Node) -> bool:
    packages = node.facts.packages.items()
    return all(each.configured for name, each in packages if is_driver_package(name, each.version))


def _install(
    node: Node,
    system: System,
    choice: Choice,
    version: str,
    package_version: str | None,
    kernels: tuple[str, ...],
    draft: Draft,
) -> None:
    needs = draft.needs
    needs.install |= dict.fromkeys(choice.packages, _along(system, version))
    needs.install[choice.packages[0]] = package_version or _along(system, version)
    needs.builds = choice.prebuilt is None
    if choice.prebuilt:
        _install_signed_modules(node, choice.prebuilt, kernels, draft)
    if system.release.streams:
        needs.stream = f"{branch_of(version)}-{'open' if choice.flavour == 'open' else 'dkms'}"
        needs.pins += filter(None, [dnf.stream_file(node, needs.stream)])
    if system.manager == "dnf" and node.facts.driver.package:
        needs.after.append(("sh", "-c", REGISTER_AGAIN, version))
    if not (node.facts.driver.package or has_runfile(node.facts)):
        draft.change(INSTALL, f"Install driver {_named(choice, version)}")


def _along(system: System, version: str) -> str | None:
    """The version of a package that goes with the driver. apt takes it from the pin."""
    if system.manager == "apt":
        return None
    return version if is_exact(version) else f"{version}.*"


def _named(choice: Choice, version: str) -> str:
    origin = "NVIDIA's repository" if choice.source == "nvidia" else "the distribution"
    return f"{version} ({'signed ' * bool(choice.prebuilt)}{choice.flavour} modules) from {origin}"


def _install_signed_modules(node: Node, stem: str, kernels: tuple[str, ...], draft: Draft) -> None:
    needs = draft.needs
    for kernel in kernels:
        needs.install[f"{stem}-{kernel}"] = None
        needs.query.append(f"{stem}-{kernel}")
        if node.offered(f"{stem}-{kernel}") == ():
            draft.findings.append(
                error(
                    "driver-unavailable",
                    f"The distribution has no signed modules for kernel {kernel}.",
                    "Set provision_kernel_version: latest, or give provision_signing_key.",
                )
            )
    # So that later kernels come with theirs. One that is newer than the kernel's brings a kernel.
    for flavour, image in DebKernels(node).metapackages.items():
        name = f"{stem}-{flavour}"
        needs.query.append(name)
        alike = [each for each in node.offered(name) or () if each.startswith(image)]
        if needs.new_kernel or alike:
            needs.install[name] = None if needs.new_kernel else newest(alike)


def _replace(
    node: Node, system: System, choice: Choice, installed: Installed, version: str, draft: Draft
) -> None:
    """Within one source."""
    needs = draft.needs
    new_flavour = installed.flavour not in (None, choice.flavour)
    old_branch = branch_of(installed.version)
    for name in driver_parts(node.facts):
        if name in needs.install:
            continue
        # Ubuntu puts the branch, and for firmware the version, in a package's name.
        named_after_old = (old_branch != branch_of(version) and f"-{old_branch}" in name) or (
            version != installed.version and installed.version in name
        )
        flavoured = any(each.fullmatch(name) for each in (MODULE_PACKAGE, FLAVOURED, PREBUILT))
        # After a transaction that was cut short, some are old and some new.
        is_old = finishes_dpkg(node) or branch_of(node.facts.packages[name].version) == old_branch
        if named_after_old or (new_flavour and flavoured and name not in EL_UNFLAVOURED):
            needs.remove.append(name)
        elif is_old and "-pinning-" not in name:
            _move(node, system, name, version, installed, draft)

    if version == installed.version and not new_flavour:
        # apt cannot reinstall a package that is not configured, and finishes it unasked.
        needs.reinstall = _all_configured(node) and choice.prebuilt is None
        draft.change(INSTALL, f"Complete the partly installed driver {_named(choice, version)}")
    else:
        old = installed.version + (f" ({installed.flavour} modules)" if new_flavour else "")
        draft.change(INSTALL, f"Replace driver {old} with {_named(choice, version)}")


def _move(
    node: Node, system: System, name: str, version: str, installed: Installed, draft: Draft
) -> None:
    """To the new version, or out: the packages of a driver are not the same in every branch."""
    draft.needs.query.append(name)
    offered = node.offered(name)
    if offered is None and system.manager == "dnf":
        return  # it would refuse a name that the version lacks
    of_old_driver = upstream(node.facts.packages[name].version) == installed.version != version
    is_gone = not any(satisfies(each, version) for each in offered or ())
    if is_gone and (system.manager == "dnf" or (offered and of_old_driver)):
        draft.needs.remove += [name] * of_old_driver
    else:
        draft.needs.install[name] = _along(system, version)


def _leave_source(node: Node, system: System, choice: Choice, version: str, draft: Draft) -> None:
    """A package that the new source has too is moved to its version. The others go."""
    facts, needs = node.facts, draft.needs
    helpers = system.family.distro.helpers if choice.source == "nvidia" else ()
    for name in (*driver_parts(facts), *filter(facts.packages.__contains__, helpers)):
        if name in needs.install or FABRIC.fullmatch(name):
            continue
        needs.query.append(name)
        offered = offered_versions(node, system, choice, name)
        moved = newest(each for each in offered if name in helpers or satisfies(each, version))
        if moved and not (MODULE_PACKAGE.fullmatch(name) or FLAVOURED.fullmatch(name)):
            needs.install[name] = moved
        elif node.offered(name) is not None:
            needs.remove.append(name)
    if has_runfile(facts):
        needs.uninstall.append(UNINSTALL)
        needs.reinstall = facts.driver.package is not None  # it takes their files with it
    if choice.source != "nvidia":
        drop_driver_repository(node, system, draft)
    note_mixture(node, draft)
    old = facts.driver.libraries or "that is there"
    draft.change(INSTALL, f"Remove driver {old}, and install {_named(choice, version)}")


def note_mixture(node: Node, draft: Draft) -> None:
    mixed = mixture(node.facts)
    if mixed:
        draft.repair(*mixed, f"keeps only the source {node.settings.driver_source}")


def drop_driver_repository(node: Node, system: System, draft: Draft) -> None:
    """Unless something else in the plan turns out to want it."""
    repository = driver_repository(node, system)
    entry = entry_file(node, system, repository).path
    if entry in node.facts.own_files and not node.settings.dcgm:
        draft.needs.discard += [entry, keyring_path(repository, system.manager)]
    draft.needs.discard += [dnf.STREAM] * (dnf.STREAM in node.facts.own_files)


def _patterns(version: str, package_version: str | None) -> list[str]:
    any_revision = f"{version}-*" if is_exact(version) else f"{version}.*"
    # The exact one first: another source may package the same driver under another revision.
    return list(filter(None, (package_version, any_revision)))


def pin_file(version: str, package_version: str | None) -> File:
    return pin("driver", PINNED, *_patterns(version, package_version))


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
