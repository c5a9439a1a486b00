"""Is this a node, and are these settings, that provision can serve?"""

import re
from collections import Counter
from collections.abc import Iterator

from provisioner.checks.driver import check_count
from provisioner.checks.evidence import lost_fix
from provisioner.outcome import Finding, error, info, warning
from provisioner.planning.model import Node
from provisioner.planning.system.kernel import BLACKLIST
from provisioner.survey import journal
from provisioner.survey.facts import Facts
from provisioner.survey.system import BRIDGE_CLASS, PciDevice
from provisioner.wording import counted, listed

POWER = "ppc64le"
IMAGE_FIXES = {
    "Bright": "Change the driver in its software image, with `provision image build` or "
    "cm-chroot-sw-img.",
    "OSTree": "Change the driver through the GPU Operator, or in the image.",
    "Warewulf": "Change the driver in the node's image, with `wwctl image shell`.",
}
CODE = "step-in-progress"
CLOCK_WRONG = "clock-wrong"
# MUNGE and Kerberos give up at five minutes.
TOO_FAR = 300
FIX = "Turn time synchronisation on (`timedatectl set-ntp true`), on whichever is wrong."
# As apt, sqv, gpgv, GnuTLS, OpenSSL, curl, rpm and Go put it.
TOO_EARLY = (
    r"not valid yet|not yet valid|not yet activated|[Nn]ot live until|seconds? in the future"
    r"|\(time warp|is not alive.*[Nn]ot live"
)
TOO_LATE = r"is expired|has expired|expired certificate|Expired on|EXPKEYSIG|is not live"


def _refuse_power(node: Node) -> Finding:
    verified = node.settings.driver_source == "none"
    return (warning if verified else error)(
        "os-unsupported",
        f"provision installs nothing on {node.facts.os.title} ({POWER}): NVIDIA's last release "
        "for POWER was CUDA 12.4 with driver branch 550.",
        "Keep its driver and container toolkit yourself: the node is only verified."
        if verified
        else "Install a driver of 550 or older and the container toolkit yourself; NVIDIA's "
        "repository rhel8/ppc64le has the driver. Then set provision_driver_source: none, and the "
        "node is only verified.",
    )


def check_node(node: Node) -> Iterator[Finding]:
    """For every node, with a GPU or without."""
    facts = node.facts
    if facts.wsl and (facts.driver.libraries or facts.driver.package):
        yield error(
            "wsl-driver-shadowed",
            f"This is WSL, and a Linux driver ({facts.driver.package or facts.driver.libraries}) "
            "hides the one that Windows supplies in /usr/lib/wsl/lib.",
            "Remove the Linux driver's packages, and keep the driver in Windows up to date.",
        )
    if facts.wsl and facts.windows is None:
        yield error(
            "os-unsupported",
            "This is WSL, and its survey is of a release that could not configure WSL.",
            "Save the node's survey again.",
        )
    elif facts.pci is None:
        yield error(
            "pci-bus-hidden",
            "/sys/bus/pci/devices does not exist, so the node's GPUs cannot be counted.",
            "Point the inventory at the machine itself, not at a container or chroot on it.",
        )
    yield from check_count(facts, node.settings.gpu_count)
    passed = [each.address for each in facts.pci or () if each.is_gpu and each.is_passed_through]
    if passed:
        yield (warning if facts.gpus else error)(
            "gpu-passthrough",
            f"Reserved for virtual machines, and left alone: the GPU at {listed(passed)}.",
            "To use it on the host, unbind it from vfio-pci. A node that only hosts virtual "
            "machines does not belong in the inventory.",
        )
    elif not facts.gpus and facts.driver.libraries and node.settings.gpu_count is None:
        # provision writes the blacklist only on a node with a GPU. An image can bring a driver.
        yield (error if BLACKLIST.path in facts.own_files else warning)(
            "gpu-missing",
            f"Driver {facts.driver.libraries} is installed, but the PCI bus shows no GPU.",
            f"If it has none, set provision_gpu_count: 0. Otherwise: {lost_fix(facts)}",
        )


def check_gpu_node(node: Node) -> Iterator[Finding]:
    facts, systems = node.facts, node.catalog.systems
    if facts.site.image_manager == "GPU Operator":
        yield warning(
            "gpu-operator-managed",
            "NVIDIA's GPU Operator manages the node, so it is only verified.",
            "Make changes in the Operator's ClusterPolicy. If the Operator has left the node, "
            "remove its pods' folders from /var/log/pods, and reboot.",
        )
    elif facts.site.image_manager:
        yield warning(
            "node-image-managed",
            f"{facts.site.image_manager} boots the node from an image, so changes to it would not "
            "last. It is only verified.",
            IMAGE_FIXES[facts.site.image_manager],
        )
    elif facts.os.machine == POWER:
        yield _refuse_power(node)
    elif node.system is None or not facts.has_dpkg:
        supported = listed((release.title for release in systems.releases), most=20)
        yield (warning if node.settings.driver_source == "none" else error)(
            "os-unsupported",
            f"provision cannot install anything on {facts.os.title} ({facts.os.machine}).",
            f"Supported are {supported} (EL is RHEL, Rocky, Alma and Oracle), and newer Ubuntu LTS "
            f"releases, on {listed(systems.architectures)}. With provision_driver_source: none, "
            "the node is only verified.",
        )
    elif facts.units is None:
        yield error(
            "systemd-missing",
            "systemd does not answer, and the driver's services and Docker need it.",
            "Boot the node with systemd; `systemctl status` must work.",
        )


def refusal(facts: Facts) -> Finding | None:
    """Refuse to plan a node that is in the middle of an earlier run's step."""
    try:
        journal.entry(facts.journal, journal.TRANSACTION, journal.Transaction)
        step = journal.running_step(facts.journal)
    except journal.Unreadable as failure:
        return failure.finding
    if step is None:
        return None
    return error(
        CODE,
        f'The step "{step.title}" of another run is still going on the node, so what the node '
        "needs cannot be told yet.",
        "Let it finish: `provision apply` waits for it, up to provision_package_lock_timeout. "
        "`systemctl status 'provision-run-*'` on the node shows its processes.",
    )


def waited(step: journal.Step) -> Finding:
    return info(
        CODE,
        f'The step "{step.title}" of an earlier run was still going on the node. The plan was made '
        "after it had ended.",
        "If you did not expect another run, find out who started it.",
    )


def _nvswitches(node: Node) -> list[PciDevice]:
    """The NVSwitches on the PCI bus. Those behind an InfiniBand bridge do not show there."""
    return [
        each
        for each in node.facts.pci or ()
        if each.device_class == BRIDGE_CLASS and node.catalog.gpus.is_nvswitch(each.device_id)
    ]


def check_baseboard(node: Node) -> Iterator[Finding]:
    if node.settings.gpu_count is not None:
        return
    # With those that virtual machines have, and without a display card beside the board.
    models = Counter(each.device_id for each in node.facts.pci or () if each.is_gpu)
    model, found = max(models.items(), key=lambda item: item[1], default=("", 0))
    built, board = _built_with(node, model, found)
    if found < built:
        yield error(
            "gpu-missing",
            f"The PCI bus shows {counted(found, 'GPU')} of the {built} that {board} has.",
            f"{lost_fix(node.facts)} If that is meant, set provision_gpu_count: "
            f"{len(node.facts.gpus)}.",
        )


def _built_with(node: Node, model: str, found: int) -> tuple[int, str]:
    """How many GPUs there should be, and what says so."""
    catalog, fabric, switches = node.catalog.fabric, node.facts.fabric, _nvswitches(node)
    whole, smallest = catalog.board_gpus, catalog.smallest_board(model)
    if not (found or fabric.bare_metal):
        return 0, ""  # a virtual machine may be there only to manage the switches
    if fabric.bridged:
        return whole, "a baseboard with an NVSwitch bridge"
    if switches:
        each = catalog.board_switches(switches[0].device_id) or len(switches)
        boards = _rounded_up(len(switches), each) // each
        if fabric.bare_metal or len(switches) % each == 0:
            return boards * whole, f"a machine with {len(switches)} NVSwitches"
        # A virtual machine gets 1, 2, 4 or 8 GPUs, and some of the switches to go with them.
        return 1 << (found - 1).bit_length(), "such a share of a baseboard"
    board = f"a baseboard of the {node.catalog.gpus.name(model)}"
    if smallest and fabric.bare_metal:
        return _rounded_up(found, smallest), board
    # A guest may have any share, but one GPU short of a whole board is none that is handed out.
    return (whole if smallest and found == whole - 1 else 0), board


def _rounded_up(count: int, step: int) -> int:
    return count + -count % step


def has_own_switches(node: Node) -> bool:
    fabric = node.facts.fabric
    on_the_bus = any(not each.is_passed_through for each in _nvswitches(node))
    return on_the_bus or (fabric.bridged and not fabric.bridge_passed_through)


def describe(offset: int) -> str:
    minutes = round(abs(offset) / 60)
    amount = f"{minutes:,} minutes" if minutes > 1 else f"{round(abs(offset), -1)} s"
    way = "ahead of" if offset > 0 else "behind"
    return f"The node's clock is about {amount} {way} this machine's."


def blame_clock(finding: Finding, offset: int | None) -> Finding:
    """Replace an error that a wrong clock explains. `offset` is the node's clock's, if known."""
    if finding.code == CLOCK_WRONG or finding.severity != "error":
        return finding
    early, late = (re.search(each, finding.message) for each in (TOO_EARLY, TOO_LATE))
    if offset is not None and abs(offset) >= TOO_FAR and (early or (late and offset > 0)):
        return error(CLOCK_WRONG, f"{describe(offset)} {finding.message}", FIX)
    if early and not late:
        doubt = "By the node's clock, this is dated in the future."
        fix = "Compare `date -u` on the node, on the server and on this machine. " + FIX
        return error(CLOCK_WRONG, f"{doubt} {finding.message}", fix)
    return finding
