"""The packages that come and go when a driver is installed or replaced."""

import re

from provisioner.planning.driver import select
from provisioner.planning.driver.prebuilt import install_modules
from provisioner.planning.model import DRIVER_INSTALL, Draft, Node
from provisioner.planning.packages.driver_parts import (
    FABRIC,
    OPEN_SOURCE,
    PREBUILT,
    RPM_PREBUILT,
    driver_parts,
    finishes_dpkg,
    is_driver_package,
    note_origin,
)
from provisioner.planning.packages.manager import manager_of, system_of
from provisioner.planning.packages.repositories import driver_repository
from provisioner.survey.module import MODULE_PACKAGE
from provisioner.versions import branch_of, satisfies, upstream

# These name a flavour or pull one in, so the new set takes their place.
FLAVOURED = re.compile(
    r"nvidia-(open|headless|kernel-source|driver(-\d+.*|-open)?$).*|cuda-drivers(-\d+)?"
)
KERNEL_SOURCE = re.compile(r"nvidia-kernel-source-\d+(-server)?(?P<open>-open)?")
# Ubuntu packages each branch for desktops and, with -server in the names, for servers.
FOR_DESKTOPS = re.compile(r"(?!.*-(server|imex|nscq|fabricmanager))(lib|.*-)?nvidia-.*-\d{3}(-.*)?")
EL_UNFLAVOURED = ("nvidia-driver",)
UNINSTALL = (select.UNINSTALLER, "--silent", "--skip-module-unload")


def changes_source(node: Node, choice: select.Choice, installed: select.Installed | None) -> bool:
    """A move from DKMS to prebuilt modules counts too, since it is another set of packages."""
    facts = node.facts
    other = installed is not None and installed.source != choice.source
    to_signed = choice.prebuilt is not None and facts.driver.from_dkms
    return other or to_signed or select.has_runfile(facts) or select.mixture(facts) is not None


def all_configured(node: Node) -> bool:
    packages = node.facts.packages.items()
    return all(each.configured for name, each in packages if is_driver_package(name, each.version))


def plan_install(
    node: Node,
    choice: select.Choice,
    version: str,
    package_version: str | None,
    kernels: tuple[str, ...],
    draft: Draft,
) -> None:
    needs, manager = draft.needs, manager_of(node)
    needs.install |= dict.fromkeys(choice.packages, manager.version_with_driver(version))
    if package_version:
        needs.install[choice.packages[0]] = package_version
        note_origin(node, choice.packages[0], package_version, choice.source, draft)
    needs.builds = choice.prebuilt is None
    if choice.prebuilt:
        install_modules(node, choice.prebuilt, version, kernels, draft)
    else:
        manager.prepare_driver(version, choice.flavour, choice.source == "nvidia", needs)
    installed = select.installed_driver(node.facts)
    if changes_source(node, choice, installed):
        _leave_source(node, choice, version, draft)
    elif installed:
        _replace(node, choice, installed, version, draft)
    else:
        draft.change(DRIVER_INSTALL, f"Install driver {_named(choice, version)}")


def _named(choice: select.Choice, version: str) -> str:
    origin = "NVIDIA's repository" if choice.source == "nvidia" else "the distribution"
    signed = "signed " if choice.prebuilt else ""
    return f"{version} ({signed}{choice.flavour} modules) from {origin}"


def _is_in_the_way(name: str, choice: select.Choice) -> bool:
    """Whether an installed package conflicts with the new set, at any version."""
    lead = choice.packages[0]
    twin = "-server" in lead and FOR_DESKTOPS.fullmatch(name)
    return bool(twin or (MODULE_PACKAGE.fullmatch(lead) and RPM_PREBUILT.fullmatch(name)))


def _serves_modules(name: str, choice: select.Choice) -> bool:
    """Whether it belongs to Ubuntu's signed modules that are chosen, for whichever kernel."""
    driver = re.escape((choice.prebuilt or "").removeprefix("linux-modules-"))
    parts = rf"linux-(signatures-nvidia|(modules|objects)-{driver})-(?!open|server).*"
    return bool(choice.prebuilt and re.fullmatch(parts, name))


def _is_replaced(name: str, choice: select.Choice) -> bool:
    """Whether the new packages replace this one. The kernel source of their flavour stays."""
    if source := KERNEL_SOURCE.fullmatch(name):
        return bool(source["open"]) != (choice.flavour == "open")
    return any(each.fullmatch(name) for each in (MODULE_PACKAGE, FLAVOURED, OPEN_SOURCE, PREBUILT))


def _replace(
    node: Node, choice: select.Choice, installed: select.Installed, version: str, draft: Draft
) -> None:
    """Change the version or the flavour within one source, or complete a partial install."""
    needs = draft.needs
    new_flavour = installed.flavour not in (None, choice.flavour)
    old_branch = branch_of(installed.version)
    for name in driver_parts(node.facts):
        if name in needs.install or _serves_modules(name, choice):
            continue
        # Ubuntu puts the branch, and for firmware the version, in a package's name.
        named_after_old = (old_branch != branch_of(version) and f"-{old_branch}" in name) or (
            version != installed.version and installed.version in name
        )
        flavoured = new_flavour and _is_replaced(name, choice) and name not in EL_UNFLAVOURED
        present = node.facts.packages[name].version
        # After a transaction that was cut short, some are old and some new.
        is_old = finishes_dpkg(node) or branch_of(present) == old_branch
        if named_after_old or flavoured or _is_in_the_way(name, choice):
            needs.remove.append(name)
        elif is_old and "-pinning-" not in name:
            needs.query.append(name)
            of_old_driver = upstream(present) == installed.version != version
            manager_of(node).move_with_driver(name, version, of_old_driver, needs)

    if version == installed.version and not new_flavour:
        # apt cannot reinstall a package that is not configured, and finishes it unasked.
        needs.reinstall = all_configured(node) and choice.prebuilt is None
        what = "Complete the partly installed driver"
        if choice.prebuilt and needs.new_kernel:
            what = "Install, for the new kernel, driver"
        draft.change(DRIVER_INSTALL, f"{what} {_named(choice, version)}")
    else:
        # A DKMS package that serves both flavours builds only when it is installed.
        needs.reinstall |= (
            version == installed.version and choice.packages[0] in node.facts.packages
        )
        old = installed.version + (f" ({installed.flavour} modules)" if new_flavour else "")
        draft.change(DRIVER_INSTALL, f"Replace driver {old} with {_named(choice, version)}")


def _leave_source(node: Node, choice: select.Choice, version: str, draft: Draft) -> None:
    """A package that the new source has too is moved to its version. The others go."""
    facts, needs, system = node.facts, draft.needs, system_of(node)
    helpers = system.family.distro.helpers if choice.source == "nvidia" else ()
    for name in (*driver_parts(facts), *filter(facts.packages.__contains__, helpers)):
        if name in needs.install or FABRIC.fullmatch(name) or _serves_modules(name, choice):
            continue
        needs.query.append(name)
        offered = select.offered_versions(node, system, choice, name)
        fitting = (each for each in offered if name in helpers or satisfies(each, version))
        moved = manager_of(node).newest(fitting)
        if moved and not (_is_replaced(name, choice) or _is_in_the_way(name, choice)):
            needs.install[name] = moved
        elif node.offered(name) is not None:
            needs.remove.append(name)
    if select.has_runfile(facts):
        needs.uninstall.append(UNINSTALL)
        needs.reinstall = facts.driver.package is not None  # it takes their files with it
    if choice.source != "nvidia":
        drop_driver_repository(node, draft)
    note_mixture(node, draft)
    old = facts.driver.libraries or "that is there"
    draft.change(DRIVER_INSTALL, f"Remove driver {old}, and install {_named(choice, version)}")


def note_mixture(node: Node, draft: Draft) -> None:
    mixed = select.mixture(node.facts)
    if mixed:
        draft.repair(*mixed, f"keeps only the source {node.settings.driver_source}")


def drop_driver_repository(node: Node, draft: Draft) -> None:
    """Delete our entry for NVIDIA's repository. The transaction keeps it if it is needed."""
    manager, repository = manager_of(node), driver_repository(node, system_of(node))
    entry = manager.entry_file(repository).path
    if entry in node.facts.own_files and not node.settings.dcgm:
        draft.needs.discard += [entry, manager.keyring_path(repository)]
    manager.forget_driver_repository(draft.needs)
