"""What jobs need for RDMA: locked memory, nvidia-peermem, and an interface for NCCL."""

import re
from collections.abc import Iterator

from provisioner.outcome import Disruption, Finding, warning
from provisioner.planning.gpu.shared import Work
from provisioner.planning.model import Node
from provisioner.steps import HEADER, File
from provisioner.survey.fabric import Interface, Network, is_below
from provisioner.versions import numbers
from provisioner.wording import listed

# By process name.
UNITS = {
    "containerd": "containerd.service",
    "dockerd": "docker.service",
    "crio": "crio.service",
    "slurmd": "slurmd.service",
}
FILES = (
    # For logins: Podman's containers get theirs, and Slurm passes it on to jobs.
    File(
        path="/etc/security/limits.d/provision-memlock.conf",
        content=f"{HEADER}* - memlock unlimited\nroot - memlock unlimited\n",
    ),
    *(
        File(
            path=f"/etc/systemd/system/{unit}.d/provision-memlock.conf",
            content=f"{HEADER}[Service]\nLimitMEMLOCK=infinity\n",
        )
        for unit in UNITS.values()
    ),
)
REFUSED = re.compile(r"nvidia[-_]peermem: (Unknown symbol|disagrees about version of symbol)")
LOAD = ("modprobe", "nvidia-peermem")
AT_BOOT = File(path="/etc/modules-load.d/provision-peermem.conf", content=f"{HEADER}{LOAD[1]}\n")
FIRST_DMA_BUF = (5, 12)
# What NCCL tries, in order, when it is not told.
DEFAULTS = ("ib", "^docker,lo", "docker", "lo")
# How the names start of interfaces that lead to containers and guests.
VIRTUAL = (
    *("docker", "br-", "podman", "cni", "veth", "virbr", "vnet", "lxc", "lxd"),
    *("cali", "cilium", "flannel", "kube-", "nodelocaldns", "tunl", "vxlan.calico"),
)
LINK_LOCAL = ("169.254.", "fe80:")


def plan_memlock(work: Work) -> None:
    """RDMA pins the memory that it moves, and jobs inherit that limit from what starts them."""
    draft, facts = work.draft, work.node.facts
    rdma = facts.fabric.rdma
    if not (rdma.adapters or work.node.settings.training):
        return
    low = [
        name
        for name in UNITS
        if name in rdma.memlock and is_below(rdma.memlock[name].soft, rdma.ceiling)
    ]
    ours = [name for name in low if work.node.system and facts.unit(UNITS[name]).active]
    if others := [name for name in low if name not in ours]:
        fix = "Start it with `ulimit -l unlimited`, or with LimitMEMLOCK=infinity in its unit."
        draft.findings.append(warning("memlock-low", _too_low(work, others), fix))
    if rdma.ceiling is not None:
        draft.findings.append(
            warning(
                "memlock-capped",
                f"Nothing on this node can lock more than {rdma.ceiling // 1024} KiB for RDMA: it "
                "runs in a container that may not raise the limit.",
                "Raise the container's limit on locked memory on its host.",
            )
        )
    if ours:
        how = "lifts the limit in their units and for logins"
        draft.repair("memlock-low", _too_low(work, ours), how)
    if work.node.system is None:
        return

    if work.set_up(None, *FILES):
        draft.change("memlock-boot", "Let jobs lock any amount of memory, as RDMA needs")
        if rdma.may_raise_limits:
            work.memlock_units += UNITS.values()  # a package may start one before the files come
    if ours and not draft.reboot_reasons:
        _lift_running(work, ours)


def _lift_running(work: Work, names: list[str]) -> None:
    draft, rdma = work.draft, work.node.facts.fabric.rdma
    stuck = [
        name
        for name in names
        if not rdma.may_raise_limits and is_below(rdma.memlock[name].hard, rdma.ceiling)
    ]
    if lifted := [name for name in names if name not in stuck]:
        draft.change("memlock-raise", f"Lift the limit of the running {listed(lifted)}")
        work.memlock_units = work.memlock_units or [UNITS[name] for name in lifted]
        work.memlock = "unlimited" if rdma.ceiling is None else str(rdma.ceiling)
    if stuck:
        # One job of systemd's each, which goes on if the run is cut off.
        draft.change("memlock-restart", f"Restart {listed(stuck)}", Disruption.RESTART)
        draft.restart += [UNITS[name] for name in stuck]


def _too_low(work: Work, names: list[str]) -> str:
    limits = work.node.facts.fabric.rdma.memlock
    each = (f"{name} ({(limits[name].soft or 0) // 1024} KiB)" for name in names)
    return f"RDMA fails for lack of locked memory in the jobs of {listed(each)}."


def plan_peermem(work: Work) -> None:
    """nvidia-peermem lets RDMA reach GPU memory, and fits only the stack it was built against."""
    broken = _plan_rebuild(work)
    rdma = work.node.facts.fabric.rdma
    if work.node.settings.training and work.node.system and rdma.adapters and not broken:
        _plan_loading(work)


def _plan_rebuild(work: Work) -> bool:
    """Returns whether the module stays unusable."""
    draft, facts, target = work.draft, work.node.facts, work.target
    rdma, peermem = facts.fabric.rdma, facts.fabric.rdma.peermem
    refusal = next((line for line in facts.health.kernel_log if REFUSED.search(line)), None)
    if peermem.loaded or not (refusal or (peermem.stub and (rdma.ofed or peermem.at_boot))):
        return False
    cause = f"the kernel says `{refusal}`" if refusal else "it was built without OFED"
    message = f"nvidia-peermem cannot load, so GPUDirect RDMA through it fails: {cause}."

    source = facts.driver.dkms_source(facts.driver.libraries)
    buildable = target and not target.prebuilt and (source or target.installs)
    if not (rdma.ofed and rdma.ofed_symbols and buildable):
        fix = "Install DOCA-OFED with its kernel sources, then build the driver again."
        if rdma.ofed and rdma.ofed_symbols:
            fix = f"Build the driver again against {rdma.ofed}."
        fix += " Or do without it: the open modules on Linux 5.12 or later use DMA-BUF."
        draft.findings.append(warning("peermem-unusable", message, fix))
        return True

    draft.repair("peermem-unusable", message, f"builds the driver again against {rdma.ofed}")
    if source and target and not target.installs:
        draft.change("peermem-rebuild", f"Rebuild nvidia-peermem against {rdma.ofed}")
        work.peermem += [
            ("dkms", verb, "--force", source, "-k", facts.kernels.running)
            for verb in ("build", "install")
        ]
        if (refusal or peermem.at_boot) and not draft.loads_anew:
            work.peermem.append(LOAD)
    return False


def _plan_loading(work: Work) -> None:
    draft, rdma, target = work.draft, work.node.facts.fabric.rdma, work.target
    peermem, prebuilt = rdma.peermem, bool(target and target.prebuilt)
    will_exist = peermem.built or bool(target and target.installs)
    if not (peermem.loaded or (rdma.ofed and rdma.ofed_symbols and will_exist and not prebuilt)):
        _check_dma_buf(work)
        return
    if not peermem.at_boot:
        draft.change("peermem-boot", "Load nvidia-peermem at every boot")
        work.files.append(AT_BOOT)
    if not (peermem.loaded or draft.loads_anew or LOAD in work.peermem):
        draft.change("peermem-load", "Load nvidia-peermem")
        work.peermem.append(LOAD)


def _check_dma_buf(work: Work) -> None:
    """The other way for RDMA to reach GPU memory. EL's old kernels have it too."""
    node, loaded = work.node, work.node.facts.driver.loaded
    driver = work.target or loaded
    backported = node.system is not None and node.system.family.traits.has_dma_buf
    recent = backported or numbers(node.facts.kernels.running)[:2] >= FIRST_DMA_BUF
    if driver and not (driver.flavour == "open" and recent):
        work.draft.findings.append(
            warning(
                "gpudirect-unavailable",
                "RDMA will copy GPU memory through the host's: nvidia-peermem has no OFED to be "
                "built against, and DMA-BUF needs the open modules on Linux 5.12 or later.",
                "Install DOCA-OFED with its kernel sources, or use provision_driver_modules: open.",
            )
        )


def check_nccl(node: Node) -> Iterator[Finding]:
    network = node.facts.fabric.network
    real = [each.name for each in outward(network)]
    taken = picked(network)
    if not real or (taken and taken.name in real):
        return
    best = next((name for name in real if name in network.default_routes), real[0])
    told = network.nccl_interfaces
    why = f"With NCCL_SOCKET_IFNAME={told} in /etc/nccl.conf" if told else "Left to itself"
    result = "finds no interface, and jobs fail"
    if taken:
        result = f"picks {taken.name} ({taken.address}), and jobs that span nodes hang"
    yield warning(
        "nccl-wrong-interface",
        f"{why}, NCCL {result}.",
        f"Set NCCL_SOCKET_IFNAME=={best} in /etc/nccl.conf. The second = makes the name exact.",
    )


def outward(network: Network) -> list[Interface]:
    """The interfaces that can reach other nodes."""
    return [each for each in network.interfaces if _leads_out(each)]


def outward_ipv4(network: Network) -> list[Interface]:
    """Those of them with an IPv4 address, the default route's first."""
    usable = (each for each in outward(network) if ":" not in each.address)
    return sorted(usable, key=lambda each: each.name not in network.default_routes)


def _leads_out(interface: Interface) -> bool:
    virtual = interface.name == "lo" or interface.name.startswith(VIRTUAL)
    return not (virtual or interface.address.startswith(LINK_LOCAL))


def picked(network: Network) -> Interface | None:
    """The interface that NCCL would use."""
    filters = (network.nccl_interfaces,) if network.nccl_interfaces else DEFAULTS
    admitted = (
        each for wanted in filters for each in network.interfaces if _admits(wanted, each.name)
    )
    return next(admitted, None)


def _admits(wanted: str, name: str) -> bool:
    """`wanted` lists prefixes. A leading ^ turns it round, and then = makes them whole names."""
    names = wanted.removeprefix("^")
    entries = tuple(filter(None, names.removeprefix("=").split(",")))
    matches = name in entries if names.startswith("=") else name.startswith(entries)
    return matches != wanted.startswith("^")
