"""The packages that come and go when a driver is installed or replaced."""

import re

from provisioner.outcome import error
from provisioner.planning import dnf
from provisioner.planning.driver_choice import Choice, Installed, installed_driver, offered_versions
from provisioner.planning.driver_parts import (
    FABRIC,
    PREBUILT,
    driver_parts,
    finishes_dpkg,
    is_driver_package,
)
from provisioner.planning.driver_source import UNINSTALLER, has_runfile, mixture
from provisioner.planning.kernel_packages import DebKernels, abi_of, modules_flavour
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.repositories import driver_repository, entry_file, keyring_path
from provisioner.survey.driver import MODULE_PACKAGE
from provisioner.versions import branch_of, is_exact, newest, satisfies, upstream

INSTALL = "driver-install"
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


def changes_source(node: Node, choice: Choice, installed: Installed | None) -> bool:
    """From DKMS to prebuilt modules counts: that too is another set of packages."""
    facts = node.facts
    other = installed is not None and installed.source != choice.source
    to_signed = choice.prebuilt is not None and bool(facts.driver.dkms)
    return other or to_signed or has_runfile(facts) or mixture(facts) is not None


def all_configured(node: Node) -> bool:
    packages = node.facts.packages.items()
    return all(each.configured for name, each in packages if is_driver_package(name, each.version))


def plan_install(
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
    installed = installed_driver(node.facts)
    if changes_source(node, choice, installed):
        _leave_source(node, system, choice, version, draft)
    elif installed:
        _replace(node, system, choice, installed, version, draft)
    else:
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
                    "Set provision_kernel_version: latest and run with --upgrade, or give "
                    "provision_signing_key.",
                )
            )
    # So that later kernels come with theirs. One that is newer than the kernel's brings a kernel.
    for flavour, image in DebKernels(node).metapackages.items():
        name = f"{stem}-{modules_flavour(flavour)}"
        needs.query.append(name)
        alike = [each for each in node.offered(name) or () if abi_of(each) == abi_of(image)]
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
        needs.reinstall = all_configured(node) and choice.prebuilt is None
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
