"""A software image is planned as a node that is switched off, with its nodes' hardware."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from provisioner.checks.driver import check_driver
from provisioner.outcome import Finding, error, warning
from provisioner.planning.driver.select import uses_runfile
from provisioner.planning.model import DRIVER_INSTALL, Draft, Node, platform_value
from provisioner.planning.packages.manager import manager_of
from provisioner.planning.system.kernel import INITRAMFS_TOOLS
from provisioner.planning.system.support import has_own_switches
from provisioner.platforms.bright.facts import SoftwareImage
from provisioner.steps import Argv, ContainersStep
from provisioner.survey.fabric import Fabric, Rdma
from provisioner.survey.facts import Facts
from provisioner.survey.health import Health
from provisioner.survey.system import BRIDGE_CLASS, GPU_CLASSES, PciDevice
from provisioner.value import Value
from provisioner.versions import is_exact, newest_kernel
from provisioner.wording import counted, listed

Working = tuple[tuple[str, str, str], ...]
NAME = "bright"
# The ends of the ids of changes that only a running node can make. Each boot makes them.
AT_BOOT = ("-load", "-start", "-restart")


def _working_drivers(fleet: Mapping[str, Node]) -> Working:
    """Each GPU model, driver version and kernel that are seen to work on a running node."""
    found = {
        (gpu.device_id, loaded.version, node.facts.kernels.running)
        for node in fleet.values()
        if (loaded := node.facts.driver.loaded) and not node.settings.bright_image
        if not any(check_driver(node.facts, node.catalog, None))
        for gpu in node.facts.gpus
    }
    return tuple(sorted(found))


def check_canary(
    image: Node, driver: str | None, working: Working, draft: Draft
) -> Iterator[Finding]:
    """A new driver or kernel must work on one node before an image for several nodes gets it.

    provision reboots no Bright node, so the operator has to make that canary.
    """
    facts, count = image.facts, len(set(image.settings.bright_nodes))
    had, boots = facts.driver.libraries, facts.kernels.running
    kernel = draft.settled.get("kernel_version", boots)
    if count < 2 or (driver and not is_exact(driver)):
        return
    news = []
    if had and driver and driver != had and draft.plans(DRIVER_INSTALL):
        news.append(f"driver {driver} in place of {had}")
    if kernel != boots and kernel not in facts.driver.built:
        news.append(f"kernel {kernel} in place of {boots}")
    if news and any((gpu.device_id, driver or had, kernel) not in working for gpu in facts.gpus):
        yield error(
            "bright-no-canary",
            f"{counted(count, 'node')} would get {listed(news)}, and no node of this run has yet "
            "shown that driver to work under that kernel with each of their GPU models.",
            "For a node of each model, clone the image in cmsh and add the clone to the inventory. "
            "Run provision, boot that node from its clone, and run provision again.",
        )


class BrightStep(Value):
    """Leave in a software image only what its nodes need."""

    clean: Argv
    """The command that empties the package manager's cache."""


class Hardware(Value):
    """All the hardware that any of an image's nodes has."""

    gpus: tuple[str, ...] = ()
    switches: bool = False
    bridged: bool = False
    adapters: tuple[str, ...] = ()
    working: Working = ()
    """Each GPU model, driver and kernel that work on any node of the run."""


def switched_off(facts: Facts) -> Facts:
    """The image's facts, less what a chroot still shows of the head node."""
    image, kernels = platform_value(facts.platforms, SoftwareImage), facts.kernels
    assert image is not None
    boots = image.kernel if image.kernel in kernels.installed else newest_kernel(kernels.installed)
    # Nodes boot Bright's own ramdisk, and neither the image's initramfs nor its boot loader.
    own: dict[str, object] = {"running": boots or "", "chosen": boots, "initramfs_built": {}}
    tools = {argv[0] for argv in INITRAMFS_TOOLS}
    return facts.model_copy(
        update={
            "is_controller": False,
            "pci": (),
            "kernels": kernels.model_copy(update=own),
            "units": image.units,
            "programs": tuple(name for name in facts.programs if name not in tools),
            "health": Health(),
            "fabric": Fabric(),
            "site": facts.site.model_copy(update={"image_manager": None, "initramfs_bytes": 0}),
        }
    )


def hardware_of(image: Node, fleet: Mapping[str, Node]) -> Hardware:
    settings = image.settings
    nodes = [fleet[name] for name in settings.bright_nodes if name in fleet]
    seen = (gpu.device_id for node in nodes for gpu in node.facts.gpus)
    switched = [node.facts.fabric.bridged for node in nodes if has_own_switches(node)]
    switched += [settings.bright_nvswitch == "bridge"] if settings.bright_nvswitch else []
    return Hardware(
        gpus=tuple(sorted({*settings.bright_gpus, *seen})),
        switches=False in switched,
        bridged=True in switched,
        adapters=tuple(sorted({each for n in nodes for each in n.facts.fabric.rdma.adapters})),
        working=_working_drivers(fleet),
    )


def equipped(image: Node, hardware: Hardware) -> Node:
    switch = image.catalog.gpus.nvswitch_ids[0].partition("-")[0]
    devices = [(each, GPU_CLASSES[-1]) for each in hardware.gpus]
    devices += [(switch, BRIDGE_CLASS)] if hardware.switches else []
    facts = {
        "pci": tuple(
            PciDevice(address=f"0000:{bus:02x}:00.0", device_id=id, device_class=sort, driver=None)
            for bus, (id, sort) in enumerate(devices, 1)
        ),
        "fabric": Fabric(
            bridged=hardware.bridged,
            rdma=Rdma(adapters=hardware.adapters, may_raise_limits=False),
        ),
        "apparmor": image.system is None or image.system.family.traits.has_apparmor,
    }
    # These are about one node's cards and networks, and an image serves many.
    settings = {"gpu_count": len(hardware.gpus), "mig": "keep", "training": False}
    return replace(
        image,
        facts=image.facts.model_copy(update=facts),
        settings=image.settings.model_copy(update=settings),
    )


def plan_image(node: Node, draft: Draft) -> BrightStep | None:
    """Take out of the draft all that needs a running node."""
    unloaded = set(check_driver(node.facts, node.catalog, None))
    draft.findings = [each for each in draft.findings if each not in unloaded]
    draft.findings += [*_check_contents(node), *_check_kernel(node, draft)]
    draft.changes = [each for each in draft.changes if not each.id.endswith(AT_BOOT)]
    draft.restart, draft.start, draft.reboot_reasons, draft.reload_reasons = [], [], [], []
    if isinstance(step := draft.steps.get("containers"), ContainersStep):
        step = step.model_copy(update={"service": None})
        edits = step.merge or step.containerd_runtime or step.booleans
        is_due = edits or step.enable or step.files or step.obsolete
        draft.steps["containers"] = step if is_due else None
    # After any change, since an interrupted run may have done the installing.
    if node.bundle or not (draft.changes and node.system):
        return None
    draft.change("bright-clean", "Empty the package cache, which would be copied to every node")
    return BrightStep(clean=manager_of(node).clean)


def _check_contents(node: Node) -> Iterator[Finding]:
    settings, own = node.settings, node.platform_facts(SoftwareImage).own_packages
    if not node.facts.gpus:
        yield error(
            "bright-gpus-unknown",
            "No node of this run shows which GPUs the image is for.",
            "Name its GPU nodes in provision_bright_nodes and keep one of each kind in the run, or "
            "give their PCI device ids in provision_bright_gpus.",
        )
    if uses_runfile(node):
        yield error(
            "bright-image-conflict",
            "The image's driver is to come from a .run file, which builds for the running kernel.",
            "Set provision_driver_source: nvidia for the image, or none to keep the driver it has.",
        )
    drivers = [name for name in own if name.startswith("cuda-driver")]
    if drivers and settings.driver_source != "none":
        yield error(
            "bright-image-conflict",
            f"The image has Bright's own {listed(drivers)}, which builds its driver at every boot.",
            "Remove it in cm-chroot-sw-img, or set provision_driver_source: none to keep it.",
        )
    if (engines := [name for name in own if name not in drivers]) and settings.engine != "none":
        yield error(
            "bright-image-conflict",
            f"The image has {listed(engines)}, whose config Bright writes on each node.",
            "Set provision_engine: none for the image, and turn on GPUs in Bright's own setup.",
        )


def _check_kernel(node: Node, draft: Draft) -> Iterator[Finding]:
    kernels, folder = node.facts.kernels, node.settings.bright_image or ""
    registered = node.platform_facts(SoftwareImage).kernel
    wanted = draft.settled.get("kernel_version", kernels.running)
    if not kernels.installed:
        yield error(
            "bright-image-unusable",
            f"{folder} has no kernel in /boot, so no node boots from it.",
            "Install one in cm-chroot-sw-img, or correct provision_bright_image.",
        )
    elif registered and registered != wanted:
        yield warning(
            "bright-kernel-differs",
            f"The driver is for kernel {wanted}, but Bright boots the image with {registered}.",
            f'Run `cmsh -c "softwareimage; use {folder.rpartition("/")[2]}; set kernelversion '
            f'{wanted}; commit"` before its nodes next boot.',
        )
    elif not registered and {*kernels.installed} != {wanted}:
        yield warning(
            "bright-kernel-differs",
            f"cmsh does not say which kernel Bright boots. The driver is for {wanted}, and the "
            f"image has {listed(kernels.installed)}.",
            "If `get kernelversion` in cmsh gives another, set provision_kernel_version to that.",
        )
