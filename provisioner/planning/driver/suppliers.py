"""Drivers that someone else supplies: a vendor's system, or the provider of a vGPU."""

from provisioner.checks.machines import (
    guest_driver_needed,
    has_guest_driver,
    in_container,
    is_vgpu_guest,
    unfit_machine,
)
from provisioner.outcome import Finding, error, has_error, info, warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.packages.manager import manager_of, simulated_installs
from provisioner.planning.packages.repositories import is_set
from provisioner.survey.module import LIBRARY_PACKAGE, MODULE_PACKAGE

AMI = "AWS's Deep Learning AMI"
VGPU_PROVIDER = "the provider of its GRID driver"
HOW_TO_CHANGE = {
    "DGX OS": "Upgrade or repair it as DGX OS's guide says: `apt full-upgrade`, then a reboot.",
    "Lambda Stack": "Upgrade or repair it with `apt full-upgrade`, then a reboot.",
    AMI: "For another driver, start the node from another build of the AMI.",
    VGPU_PROVIDER: "Upgrade or repair it with the provider's installer.",
}


def supplier(node: Node) -> str | None:
    """Who manages the driver in provision's place. None if the settings name a source."""
    facts, settings = node.facts, node.settings
    has_runfile = settings.driver_runfile_sha256 and "nvidia-uninstall" in facts.programs
    if settings.driver_source != "auto" or has_runfile:
        return None
    if has_guest_driver(facts) or is_vgpu_guest(facts):
        return VGPU_PROVIDER
    image = facts.site.machine.image
    # Nothing upgrades an AMI, so a driver that provision has pinned there stays with provision.
    return None if image == AMI and node.system and manager_of(node).is_held("driver") else image


def asked_source(node: Node) -> str:
    return "none" if supplier(node) else node.settings.driver_source


def brings_toolkit(node: Node) -> bool:
    """Whether the vendor's system upgrades the container toolkit along with its driver."""
    return supplier(node) in ("DGX OS", "Lambda Stack")


def refusal(node: Node) -> Finding | None:
    """Why nothing is to be planned for this kind of machine."""
    facts, settings = node.facts, node.settings
    if not (facts.gpus or (facts.site.machine.jetson and settings.gpu_count != 0)):
        return None
    if facts.site.machine.container and settings.driver_source != "none":
        return in_container(facts.site.machine.container)
    if is_vgpu_guest(facts) and asked_source(node) != "none":
        replaces = settings.driver_version not in ("auto", facts.driver.libraries)
        is_public = not is_set(node, "driver_runfile_url")
        if settings.driver_source in ("nvidia", "distro") or (replaces and is_public):
            cause = f"The source {settings.driver_source} has none."
            return guest_driver_needed(facts, cause, "Set provision_driver_source: auto for it. ")
        if replaces or not (has_guest_driver(facts) or is_public):
            return None
    return unfit_machine(facts)


def leave_driver(node: Node, draft: Draft) -> None:
    """Say who manages the driver. Call it after the health checks: a failure makes it a warning."""
    name = supplier(node)
    if name is None:
        return
    takeover = "" if is_vgpu_guest(node.facts) else " Or set provision_driver_source to take over."
    draft.findings.append(
        (warning if has_error(draft.findings) else info)(
            "driver-left-to-supplier",
            f"The node's driver is left to {name}: it is verified, and neither changed nor pinned.",
            HOW_TO_CHANGE[name] + takeover,
        )
    )


def plan_supplied_driver(node: Node, kernels: tuple[str, ...], draft: Draft) -> None:
    """Take away an earlier run's pin, and see to a driver that an OS update then brings."""
    name = supplier(node)
    if name is None:
        return
    if manager_of(node).release(draft, "driver"):
        draft.change("driver-unpin", f"Unpin the driver, which is left to {name}")
    upgrades = simulated_installs(node, "upgrade")
    if any(MODULE_PACKAGE.fullmatch(each) or LIBRARY_PACKAGE.fullmatch(each) for each in upgrades):
        draft.reboot_reasons.append("load the driver that the OS update brings")
    for release in kernels if node.settings.kernel_version != "keep" else ():
        _serve_kernel(node, name, release, draft)


def _serve_kernel(node: Node, name: str, release: str, draft: Draft) -> None:
    """See that a requested kernel gets the driver. With its headers, DKMS builds on install."""
    facts = node.facts
    if release == facts.kernels.running or release in facts.driver.built:
        return
    if facts.driver.from_dkms and release not in facts.kernels.installed:
        draft.needs.install[manager_of(node).kernels.headers(release)] = None
    elif facts.driver.libraries:
        message = f"Kernel {release} would start without the driver, which is left to {name}."
        fix = "Set provision_kernel_version: keep for this node."
        draft.findings.append(error("kernel-lacks-module", message, fix))
