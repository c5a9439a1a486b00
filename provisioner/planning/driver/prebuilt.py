"""Modules that come built and signed: Ubuntu's, and NVIDIA's or Red Hat's on EL."""

import re

from provisioner.outcome import Finding, error, warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.packages.kernel_packages import abi_of, modules_flavour, series_of
from provisioner.planning.packages.manager import manager_of
from provisioner.survey.facts import Facts
from provisioner.versions import DRIVER_VERSION, is_exact, newest

UNAVAILABLE = "signed-modules-unavailable"
LATEST = "Set provision_kernel_version: latest, and run with --upgrade --reboot"


def installed_stem(facts: Facts) -> str | None:
    """How the name starts of the package that has the running kernel's modules."""
    running = facts.kernels.running
    ubuntu = rf"(linux-modules-nvidia-\d+\S*)-{re.escape(running)}"
    el = rf"(kmod-nvidia(?:-open)?)-{DRIVER_VERSION}-\d.*"
    found = (re.fullmatch(ubuntu, name) or re.fullmatch(el, name) for name in facts.packages)
    return next((match[1] for match in found if match), None)


def install_modules(
    node: Node, stem: str, version: str, kernels: tuple[str, ...], draft: Draft
) -> None:
    if _is_built_for_el(node):
        for kernel in kernels if is_exact(version) else ():
            name = f"{stem}-{version}-{kernel.partition('.el')[0]}"
            if not _install(node, name, draft):
                message = f"Driver {version} has no prebuilt modules for kernel {kernel}: {name}."
                fix = "Set provision_kernel_version and provision_driver_version to a pair that "
                fix += f"`dnf list '{stem}-*'` shows."
                draft.findings.append(error(UNAVAILABLE, message, fix))
        return
    bare = [kernel for kernel in kernels if not _install(node, f"{stem}-{kernel}", draft)]
    for kernel in bare:
        message = f"The distribution has no signed modules for kernel {kernel}."
        fix = f"{LATEST}, or give provision_signing_key."
        draft.findings.append(error("driver-unavailable", message, fix))
    lacking = _install_metapackages(node, stem, draft)
    if lacking and kernels and not bare:
        draft.findings.append(error(UNAVAILABLE, *_no_metapackage(node, lacking)))


def follow_kernels(node: Node, draft: Draft) -> None:
    """Install the metapackage for Ubuntu's modules, if the node has them without it."""
    stem = installed_stem(node.facts)
    if stem is None or _is_built_for_el(node) or _is_held_behind(node):
        return
    before = set(draft.needs.install)
    if lacking := _install_metapackages(node, stem, draft, again=False):
        draft.findings.append(_left_behind(node, lacking))
    for name in sorted(draft.needs.install.keys() - before):
        draft.change("driver-modules", f"Install {name}, which brings later kernels' modules")


def _is_held_behind(node: Node) -> bool:
    """Whether the hold keeps out a newer kernel, which has its own warning."""
    offered, kernels = node.facts.kernels.offered, manager_of(node).kernels
    is_held = node.settings.kernel_hold and kernels.is_frozen
    return is_held and any(
        newest((version, *offered.get(f"linux-image-{flavour}", ()))) != version
        for flavour, version in kernels.metapackages.items()
    )


def _install(node: Node, name: str, draft: Draft) -> bool:
    """Request a package. Returns False if it is neither installed nor available."""
    draft.needs.install[name] = None
    draft.needs.query.append(name)
    return node.offered(name) != () or name in node.facts.packages


def _install_metapackages(node: Node, stem: str, draft: Draft, again: bool = True) -> str | None:
    """Request the metapackages that bring later kernels' modules.

    Returns the one that the node needs and cannot get. One that is ahead of the node's kernels is
    passed over, as it would bring a kernel. Without `again` the driver is not being installed, so
    only a version that requires the installed modules will do.
    """
    facts, needs, booting = node.facts, draft.needs, []
    present = {each.version for name, each in facts.packages.items() if name.startswith(stem)}
    for flavour, image in manager_of(node).kernels.metapackages.items():
        name = f"{stem}-{modules_flavour(flavour)}"
        booting += [name] if _brings_next_kernel(facts, flavour, image) else []
        if not again and (name in facts.packages or name not in booting):
            continue
        needs.query.append(name)
        offered = node.offered(name)
        at_hand = {abi_of(each) for each in (image, *facts.kernels.installed)}
        fitting = (each for each in offered or () if again or each in present)
        alike = newest(each for each in fitting if abi_of(each) in at_hand)
        if alike or (needs.new_kernel and offered != ()):
            needs.install[name] = None if needs.new_kernel else alike
    served = any(
        n in needs.install or n in facts.packages or node.offered(n) is None for n in booting
    )
    return None if served else next(iter(booting), None)


def _brings_next_kernel(facts: Facts, flavour: str, version: str) -> bool:
    """Beside Ubuntu's HWE kernel, the GA one is never the one to boot."""
    release = facts.kernels.next
    alike = modules_flavour(flavour).startswith(release.lstrip("0123456789.-"))
    return alike and series_of(version) == series_of(release)


def _no_metapackage(node: Node, name: str) -> tuple[str, str]:
    """The message and the fix."""
    offer = newest(node.offered(name) or ())
    state = f"is offered only for a kernel or a driver that the node lacks ({offer})"
    fix = "Give provision_signing_key, for modules from DKMS, or change to another kernel flavour."
    return (
        f"{name}, which brings later kernels' modules, {state if offer else 'is not offered'}.",
        f"{LATEST}." if offer else fix,
    )


def _left_behind(node: Node, name: str) -> Finding:
    message, fix = _no_metapackage(node, name)
    if node.settings.kernel_hold:
        return warning("kernel-held-back", f"{message} So OS updates bring no kernel.", fix)
    return error(UNAVAILABLE, f"{message} The next kernel would have no module.", fix)


def _is_built_for_el(node: Node) -> bool:
    """EL's are named for a driver and a kernel. Ubuntu's are named for a kernel, and follow it."""
    return node.system is not None and node.system.release.family == "el"
