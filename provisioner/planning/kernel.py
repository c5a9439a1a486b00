"""The kernel: its version, its headers and build tools, and the drivers that must stay out."""

import re

from provisioner.outcome import Disruption, error, warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.repositories import HEADER
from provisioner.planning.steps import File, KernelStep
from provisioner.survey.kernel import RIVAL_MODULES
from provisioner.versions import newest_kernel
from provisioner.wording import counted, listed

INSTALL = "kernel-install"
IMAGE = re.compile(r"linux-image-(?:unsigned-)?(\d.*?)(?:-unsigned)?")
BLACKLIST = File(
    path="/etc/modprobe.d/provision-blacklist.conf",
    content=HEADER
    + "".join(f"blacklist {name}\n" for name in RIVAL_MODULES)
    + "options nouveau modeset=0\n",
)


def plan_kernel_version(node: Node, draft: Draft) -> tuple[str, ...]:
    """Returns the kernels that must be able to load the driver."""
    kernels, asked = node.facts.kernels, node.settings.kernel_version
    if asked == "keep":
        return tuple(dict.fromkeys((kernels.running, kernels.next)))
    wanted = _latest(node, draft) if asked == "latest" else asked
    if wanted is None:
        return ()

    draft.settled["kernel_version"] = wanted
    if wanted not in (*kernels.installed, kernels.running):
        _install_kernel(node, wanted, draft)
    boots = kernels.chosen or newest_kernel((*kernels.installed, wanted))
    if boots != wanted:
        draft.findings.append(
            error(
                "kernel-not-default",
                f"Kernel {wanted} is wanted, but the boot loader would start {boots}.",
                f"Remove kernel {boots}, or name {wanted}'s menu entry in GRUB_DEFAULT in "
                "/etc/default/grub and run update-grub.",
            )
        )
    if wanted != kernels.running:
        draft.reboot_reasons.append(f"start kernel {wanted}")
    return (wanted,)


def _metapackages(node: Node) -> dict[str, str]:
    """The versions of the installed linux-image-FLAVOUR packages, by flavour."""
    return {
        name.removeprefix("linux-image-"): package.version
        for name, package in node.facts.packages.items()
        if name.startswith("linux-image-") and not IMAGE.fullmatch(name)
    }


def _latest(node: Node, draft: Draft) -> str | None:
    """The newest kernel is the one that the node's metapackage brings."""
    kernels = node.facts.kernels
    metapackages = [f"linux-image-{flavour}" for flavour in _metapackages(node)]
    if not metapackages:
        draft.findings.append(
            error(
                "kernel-unavailable",
                "No kernel metapackage is installed, so there is no telling which is the latest.",
                "Install one, such as linux-image-generic, or name an exact release in "
                "provision_kernel_version.",
            )
        )
        return None
    draft.needs.query += metapackages
    simulation = node.offers.simulation("install") if node.offers else None
    if simulation is None or simulation.failure:
        draft.needs.install |= dict.fromkeys(metapackages)
        return None
    images = [match[1] for name in simulation.installs if (match := IMAGE.fullmatch(name))]
    if images:
        draft.needs.install |= dict.fromkeys(metapackages)
    return newest_kernel((*kernels.installed, kernels.running, *images))


def _install_kernel(node: Node, release: str, draft: Draft) -> None:
    image = f"linux-image-{release}"
    if node.settings.kernel_version != "latest":
        draft.needs.install[image] = None
        draft.needs.query.append(image)
        # On Ubuntu this holds the network cards' drivers.
        if f"linux-modules-extra-{node.facts.kernels.running}" in node.facts.packages:
            draft.needs.install[f"linux-modules-extra-{release}"] = None
        if node.offered(image) == ():
            draft.findings.append(
                error(
                    "kernel-unavailable",
                    f"The node's repositories do not offer {image}.",
                    "Set provision_kernel_version to a release that they offer, or to latest.",
                )
            )
    draft.change(INSTALL, f"Install kernel {release}")


def plan_build_tools(node: Node, kernels: tuple[str, ...], draft: Draft) -> None:
    facts, needs = node.facts, draft.needs
    tools = [name for name in node.catalog.systems.build_packages if not facts.version_of(name)]
    bare = [release for release in kernels if release not in facts.kernels.with_headers]
    headers = [f"linux-headers-{release}" for release in bare]
    needs.install |= dict.fromkeys(tools + headers)
    needs.query += headers
    followers = _headers_metapackages(node, bool(headers), draft)
    needs.install |= followers
    # Beside a kernel's own headers, their metapackage is not worth naming.
    named = tools + (headers or list(followers))
    if named:
        draft.change("kernel-build-tools", f"Install {listed(named)}")
    for release, package in zip(bare, headers, strict=True):
        if node.offered(package) == ():
            draft.findings.append(
                error(
                    "kernel-headers-unavailable",
                    f"The node's repositories do not offer {package}, so the driver cannot be "
                    f"built for kernel {release}.",
                    "Set provision_kernel_version: latest, or add an archive that still has them.",
                )
            )


def _headers_metapackages(node: Node, headers_due: bool, draft: Draft) -> dict[str, str | None]:
    """Those to install. With one, DKMS also builds for the kernels that arrive later."""
    images = {
        f"linux-headers-{flavour}": version for flavour, version in _metapackages(node).items()
    }
    if not images or not node.facts.packages.keys().isdisjoint(images):
        return {}
    chosen: dict[str, str | None] = {}
    if headers_due or node.settings.kernel_version == "latest":
        for name, version in images.items():
            draft.needs.query.append(name)
            offered = node.offered(name)
            # At the image metapackage's version: a newer one can bring a newer kernel.
            moving = name.replace("headers", "image", 1) in draft.needs.install
            if offered is None or version in offered or (moving and offered):
                chosen[name] = None if moving else version
    if not chosen:
        draft.findings.append(
            warning(
                "kernel-updates-lack-headers",
                "A kernel that an upgrade brings will come without headers, and so boot without "
                "the driver.",
                f"Install {listed(images, 'or')}, or set provision_kernel_version: latest.",
            )
        )
    return chosen


def plan_blacklist(node: Node, kernels: tuple[str, ...], draft: Draft) -> KernelStep | None:
    facts = node.facts
    files = node.lacking(BLACKLIST)
    if files:
        draft.change("kernel-blacklist", f"Blacklist {listed(RIVAL_MODULES)}")
    # An initramfs holds a copy of modprobe.d, and loads nouveau if that copy is older.
    since = float("inf") if files else facts.own_files[BLACKLIST.path].modified or 0
    built = facts.kernels.initramfs_built
    arriving = [each for each in kernels if files and each not in facts.kernels.installed]
    stale = [each for each in kernels if each in built and built[each] < since]
    stale += [each for each in arriving if each != facts.kernels.running]
    if "update-initramfs" not in facts.programs:
        stale = []
    if stale:
        draft.change("kernel-initramfs", f"Rebuild the initramfs of kernel {listed(stale)}")
    if facts.kernels.rivals_loaded:
        draft.reboot_reasons.append(f"unload {listed(facts.kernels.rivals_loaded)}")
    return KernelStep(files=files, initramfs=tuple(stale)) if files or stale else None


def plan_os_update(node: Node, draft: Draft) -> None:
    if not node.settings.os_update:
        return
    simulation = node.offers.simulation("upgrade") if node.offers else None
    if simulation is None or simulation.failure or simulation.installs:
        draft.needs.os_update = True
    if simulation and simulation.installs:
        names = sorted(simulation.installs)
        summary = f"Upgrade {counted(len(names), 'OS package')}: {listed(names, most=5)}"
        # A package's upgrade restarts its service, Docker's included.
        draft.change("os-update", summary, Disruption.RESTART)
