"""The modules that a kernel must have beside NVIDIA's: its own, and out-of-tree ones in use."""

import re
from dataclasses import dataclass

from provisioner.node.module import BRIDGE, DOCKER
from provisioner.outcome import Finding, error, info, warning
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.packages.kernel_packages import modules_flavour, series_of
from provisioner.planning.packages.manager import manager_of, system_of
from provisioner.planning.system.support import has_own_switches
from provisioner.planning.units import FABRIC_MANAGER
from provisioner.steps import ContainersStep
from provisioner.survey.facts import Facts
from provisioner.survey.sections import OutOfTreeModule
from provisioner.wording import listed

CHANGE = "kernel-modules"
EXTRA = "modules-extra"
FIRST_EL_WITHOUT_NETFILTER = 10
# Ubuntu's other image metapackages depend on each kernel's extra modules.
CLOUD_FLAVOURS = ("aws", "azure", "gcp")
CODE = "kernel-lacks-module"
# Ubuntu's ZFS is out of tree, and yet comes with each kernel.
KERNELS_OWN = ("kernel/", "ubuntu/")


@dataclass(frozen=True)
class Need:
    """The kernel modules that a service needs."""

    user: str
    modules: tuple[str, ...]
    part: str
    """The part of the kernel that has them, such as modules-extra."""
    is_running: bool


def plan_kernel_modules(
    node: Node, system: System, engine: str, kernels: tuple[str, ...], managed: bool, draft: Draft
) -> None:
    """`managed` says that provision keeps the driver, and so the fabric manager."""
    facts, running = node.facts, node.facts.kernels.running
    docker = _of_docker(node, system) if engine == "docker" else None
    for need in filter(None, (docker, _of_bridge(node) if managed else None)):
        if need.is_running and _lacking(node, running, need):
            continue  # so it is set up to do without
        for release in kernels:
            package = manager_of(node).kernels.modules(release, need.part)
            if lacking := _lacking(node, release, need):
                if not _install(node, package, f", for {listed(lacking)}", draft):
                    draft.findings.append(_unavailable(node, release, need, package))
            elif facts.kernels.modules is None or _is_new(node, release):
                # Its modules are unknown. Ubuntu's newest kernels have no such package.
                _install(node, package, "", draft)
    # Whatever else the site uses from there, it would miss after the reboot.
    if facts.version_of(manager_of(node).kernels.modules(running, EXTRA)):
        for release in filter(lambda each: _is_new(node, each), kernels):
            _install(node, manager_of(node).kernels.modules(release, EXTRA), "", draft)
    if managed:
        _follow_kernels(node, kernels, draft)


def start_docker_later(node: Node, system: System, kernels: tuple[str, ...], draft: Draft) -> None:
    """Leave Docker's start to the reboot, if only the next kernel gets the modules it needs."""
    step, running = draft.steps.get("containers"), node.facts.kernels.running
    need = _of_docker(node, system)
    cannot_start = need and not need.is_running and _lacking(node, running, need)
    is_dockers = isinstance(step, ContainersStep) and step.unit == "docker.service"
    if step and is_dockers and cannot_start and running not in kernels:
        draft.steps["containers"] = step.model_copy(update={"service": None})


def absent_followers(node: Node, kernels: tuple[str, ...], draft: Draft) -> dict[str, str]:
    """By flavour, the metapackage without which a later kernel would lack a B200's modules.

    dnf needs none: it upgrades each kernel package of which it has an earlier version.
    """
    have = {*node.facts.packages, *draft.needs.install}
    extras = (manager_of(node).kernels.modules(release, EXTRA) for release in kernels)
    if not _of_bridge(node) or have.isdisjoint(extras):
        return {}
    return {
        flavour: name
        for flavour, version in manager_of(node).kernels.metapackages.items()
        if (name := _follower(flavour)) and name not in have
        if series_of(version) in map(series_of, kernels) or _moves(flavour, draft)
    }


def new_metapackages(node: Node, draft: Draft) -> dict[str, str]:
    """By flavour, the versions of the image metapackages that arrive as followers."""
    return {
        modules_flavour(flavour): version
        for flavour, version in manager_of(node).kernels.metapackages.items()
        if flavour.startswith("virtual") and _follower(flavour) in draft.needs.install
    }


def _follow_kernels(node: Node, kernels: tuple[str, ...], draft: Draft) -> None:
    holds = node.settings.kernel_hold and not node.settings.bright_image
    for flavour, name in absent_followers(node, kernels, draft).items():
        version, moves = manager_of(node).kernels.metapackages[flavour], _moves(flavour, draft)
        # Once the kernel is held for want of it, only a run that installs a kernel asks again.
        if moves or draft.plans(CHANGE) or (holds and not manager_of(node).kernels.is_frozen):
            draft.needs.query.append(name)
            offered = node.offered(name)
            # A newer one would bring its kernel.
            if offered is None or version in offered or (moves and offered):
                draft.needs.install[name] = None if moves else version
                draft.change("kernel-modules-follow", f"Install {name}, for later kernels' modules")
                continue
        draft.findings.append(
            warning(
                "kernel-updates-lack-modules",
                f"Without {name}, a later kernel would lack {listed(BRIDGE)}, which the fabric "
                "manager needs." + (" So OS updates bring none, nor its fixes." if holds else ""),
                f"Install {name}, or set provision_kernel_version: latest.",
            )
        )


def _moves(flavour: str, draft: Draft) -> bool:
    return f"linux-image-{flavour}" in draft.needs.install


def _follower(flavour: str) -> str | None:
    if flavour.startswith("virtual"):
        return f"linux-image-{modules_flavour(flavour)}"
    return f"linux-{EXTRA}-{flavour}" if flavour.startswith(CLOUD_FLAVOURS) else None


def _of_docker(node: Node, system: System) -> Need | None:
    if system.release.family == "el" and int(system.release.version) >= FIRST_EL_WITHOUT_NETFILTER:
        return Need("Docker", DOCKER, EXTRA, node.facts.docker.running)
    return None


def _of_bridge(node: Node) -> Need | None:
    facts = node.facts
    if facts.fabric.bridged and node.settings.fabric_manager and has_own_switches(node):
        part = system_of(node).family.traits.bridge_modules
        return Need("The fabric manager", BRIDGE, part, facts.unit(FABRIC_MANAGER).active)
    return None


def _is_new(node: Node, release: str) -> bool:
    return release not in (*node.facts.kernels.installed, node.facts.kernels.running)


def _lacking(node: Node, release: str, need: Need) -> list[str]:
    """The needed modules that the kernel is known to lack."""
    present = (node.facts.kernels.modules or {}).get(release, need.modules)
    return [name for name in need.modules if name not in present]


def _install(node: Node, package: str | None, why: str, draft: Draft) -> bool:
    """Returns False if the node has it already, or cannot get it."""
    if package is None or node.facts.version_of(package):
        return False
    draft.needs.query.append(package)
    if node.offered(package) == ():
        return False
    if package not in draft.needs.install:
        draft.needs.install[package] = None
        draft.change(CHANGE, f"Install {package}{why}")
    return True


def _unavailable(node: Node, release: str, need: Need, package: str | None) -> Finding:
    message = f"{need.user} needs {listed(_lacking(node, release, need))}, which kernel {release} "
    if package is None:
        message, fix = f"{message}lacks.", "Boot the distribution's standard kernel."
    elif node.facts.version_of(package):
        message += f"lacks, though {package} is installed."
        fix = f"Run `depmod {release}` on the node. If that does not help, reinstall the package."
    else:
        message += f"lacks. {node.repositories} do not offer {package}."
        fix = "Set provision_kernel_version: latest, or add an archive that still has it."
    return error("kernel-modules-unavailable", message, fix)


def lacking(facts: Facts, release: str) -> dict[str, OutOfTreeModule]:
    """The loaded modules that this kernel does not have now."""
    running = facts.kernels.running
    return {
        name: module
        for name, module in facts.module.foreign.items()
        if release != running and not _has(module, release, running)
    }


def _has(module: OutOfTreeModule, release: str, running: str) -> bool:
    """The kernel's own mlx5_core is no substitute for OFED's."""
    if release not in module.files:
        return False
    return _comes_with(module, running) or not _comes_with(module, release)


def _comes_with(module: OutOfTreeModule, release: str) -> bool:
    return module.files.get(release, "").startswith(KERNELS_OWN)


def _may_arrive(facts: Facts, module: OutOfTreeModule, release: str) -> bool:
    """Whether the kernel can still get the module: from DKMS, or when it is installed.

    EL links a module to each new kernel of the same minor release.
    """
    running = facts.kernels.running
    if module.dkms or release in facts.kernels.installed:
        return bool(module.dkms)
    minors = {"".join(re.findall(r"\.el\d+_\d+", each)) for each in (running, release)}
    linked = running in module.files and len(minors) == 1 and "" not in minors
    return linked or _comes_with(module, running)


def _next_kernel(node: Node, draft: Draft) -> str:
    return str(draft.settled.get("kernel_version") or node.facts.kernels.next)


def sure_to_lack(node: Node, draft: Draft) -> list[str]:
    facts, release = node.facts, _next_kernel(node, draft)
    absent = lacking(facts, release).items()
    return [name for name, module in absent if not _may_arrive(facts, module, release)]


def check_reboot(node: Node, draft: Draft) -> None:
    release = _next_kernel(node, draft)
    if names := sure_to_lack(node, draft):
        draft.findings.append(refusal(node.facts, release, names))
    elif names := list(lacking(node.facts, release)):
        message = f"Kernel {release} does not have {_named(names)} yet."
        fix = "Run provision: it has DKMS build what it can, and reboots only if all is there."
        draft.findings.append(info(CODE, message, fix))


def refusal(facts: Facts, release: str, names: list[str], why: str = "") -> Finding:
    return error(
        CODE,
        f"A reboot would start kernel {release}, which lacks {_named(names)}.{why}",
        f"Install that for {release}, or unload it if the node can do without it. Or keep the "
        f"node, and its boot loader's default, on kernel {facts.kernels.running}.",
    )


def _named(names: list[str]) -> str:
    return f"the loaded out-of-tree module{'s' if len(names) > 1 else ''} {listed(names, most=5)}"
