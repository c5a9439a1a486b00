"""What is known about NVSwitches, MIG, RDMA devices, locked memory and network interfaces."""

import ipaddress
import math
import posixpath
import re

from pydantic import Field

from provisioner.errors import ParseError
from provisioner.node.fabric import ONLINING
from provisioner.survey.raw import Survey
from provisioner.survey.sections import Command, RawFabric
from provisioner.survey.system import PASSTHROUGH_DRIVERS
from provisioner.value import Value
from provisioner.versions import DRIVER_VERSION

SMI_NOTHING_FOUND = 6
MOVABLE = "online_movable"
Profiles = dict[int, tuple[str, ...]]


class Limit(Value):
    """In bytes. None is no limit."""

    soft: int | None = None
    hard: int | None = None


def is_below(limit: int | None, other: int | None) -> bool:
    return limit is not None and limit < (math.inf if other is None else other)


class Peermem(Value):
    loaded: bool = False
    at_boot: bool = False
    built: bool = False
    stub: bool = False
    """Built without an RDMA stack that takes peer memory, so that it only refuses to load."""


class Rdma(Value):
    adapters: tuple[str, ...] = ()
    memlock: dict[str, Limit] = Field(default_factory=dict)
    """Of the daemons that start jobs, by process name."""
    may_raise_limits: bool = True
    ceiling: int | None = None
    """The most locked memory that anything on the node can be granted."""
    ofed: str | None = None
    ofed_symbols: bool = False
    """Whether the running kernel's modules can be built against that OFED."""
    peermem: Peermem = Peermem()


class Interface(Value):
    name: str
    address: str
    network: str = ""


class Network(Value):
    interfaces: tuple[Interface, ...] = ()
    """Those that are up and have an address, in the order of getifaddrs."""
    default_routes: tuple[str, ...] = ()
    nccl_interfaces: str | None = None
    """NCCL_SOCKET_IFNAME in /etc/nccl.conf."""
    own_nccl_choice: bool = False
    """Whether provision has written one there."""


def parse_limit(line: str) -> Limit:
    match = re.match(r"Max locked memory +(\d{1,20}|unlimited) +(\d{1,20}|unlimited) +bytes", line)
    if match is None:
        raise ParseError(f"expected a limit on locked memory, got {line!r:.80}")
    soft, hard = (None if each == "unlimited" else int(each) for each in match.groups())
    return Limit(soft=soft, hard=hard)


def _parse_rdma(survey: Survey) -> Rdma:
    raw = survey.fabric
    limits = {name: parse_limit(line) for name, line in raw.limits.items()}
    init = limits.pop("init", Limit())
    depends = raw.peermem_depends
    running = survey.required("/proc/sys/kernel/osrelease")
    return Rdma(
        adapters=tuple(
            name for name in raw.adapters if not any(f"/{name}/" in path for path in raw.bridges)
        ),
        memlock=limits,
        may_raise_limits=raw.may_raise_limits,
        ceiling=None if raw.may_raise_limits else init.hard,
        ofed=raw.ofed.stdout.strip().rstrip(":")[:60] or None if raw.ofed and raw.ofed.ok else None,
        ofed_symbols=any(path.endswith(f"/{running}/Module.symvers") for path in survey.paths),
        peermem=Peermem(
            loaded="/sys/module/nvidia_peermem/initstate" in survey.paths,
            at_boot=raw.peermem_at_boot,
            built=depends is not None,
            stub=depends is not None and not re.search(r"/ib_(core|uverbs)\.ko", depends),
        ),
    )


def _interface(name: str, address: str, prefix: str) -> Interface:
    try:
        network = ipaddress.ip_interface(address + prefix).network
    except ValueError:
        raise ParseError(f"expected an address of {name:.20}, got {address!r:.60}") from None
    return Interface(name=name, address=address, network=str(network))


def _parse_network(raw: RawFabric) -> Network:
    listing = raw.addresses.stdout if raw.addresses and raw.addresses.ok else ""
    first: dict[str, Interface] = {}
    for family in ("inet", "inet6"):
        for found in re.findall(rf"^\d+: (\S+) +{family} ([0-9a-f.:]+)(/\d+)?", listing, re.M):
            first.setdefault(found[0], _interface(*found))
    # NCCL lets the first assignment stand.
    choices = [line for line in raw.nccl if not line.startswith("#")]
    chosen = next((line.partition("=")[2].strip() for line in choices), None)
    return Network(
        interfaces=tuple(first.values()),
        default_routes=raw.default_routes,
        nccl_interfaces=chosen or None,
        own_nccl_choice=len(choices) < len(raw.nccl),
    )


class Fabric(Value):
    bare_metal: bool = False
    """Known to be neither a virtual machine nor a container."""
    bridged: bool = False
    """Whether there are NVSwitches behind an InfiniBand bridge, as on B200 and B300 boards."""
    bridge_passed_through: bool = False
    manager_version: str | None = None
    """What the fabric manager's program says of itself."""
    mig_instances: Profiles | None = None
    """By GPU index. None where nvidia-smi did not tell."""
    mig_profiles: Profiles = Field(default_factory=dict)
    """What the GPUs that are in MIG mode offer, by index."""
    memory_onlining: str | None = None
    """What the kernel does with memory that is added, as a Grace node's GPUs add theirs."""
    boots_movable: bool = False
    """Whether its command line has it online that memory as movable."""
    rdma: Rdma = Rdma()
    network: Network = Network()


def parse_fabric(survey: Survey) -> Fabric:
    raw = survey.fabric
    said = raw.manager_version.stdout if raw.manager_version else ""
    version = re.search(rf"version is\s*:\s*({DRIVER_VERSION})", said)
    drivers = {posixpath.basename(link or "") for link in raw.bridges.values()}
    return Fabric(
        bare_metal=raw.virtualization is not None and raw.virtualization.stdout.strip() == "none",
        bridged=bool(raw.bridges),
        bridge_passed_through=bool(drivers) and drivers <= set(PASSTHROUGH_DRIVERS),
        manager_version=version[1] if version else None,
        mig_instances=parse_mig_table(raw.mig_instances),
        mig_profiles=parse_mig_table(raw.mig_profiles) or {},
        memory_onlining=survey.files.get(ONLINING, "").strip()[:40] or None,
        boots_movable=f"memhp_default_state={MOVABLE}" in survey.site.boot_options,
        rdma=_parse_rdma(survey),
        network=_parse_network(raw),
    )


def parse_mig_table(listing: Command | None) -> Profiles | None:
    """The profile names by GPU in `nvidia-smi mig -lgi` or `-lgip`. None if it did not answer."""
    if listing is None or listing.status not in (0, SMI_NOTHING_FOUND):
        return None
    found: Profiles = {}
    for gpu, name in re.findall(r"^\| +(\d{1,3}) +MIG (\S+) ", listing.stdout, re.MULTILINE):
        if not re.fullmatch(r"[1-9]g\.[1-9]\d{0,3}gb\S*", name):
            raise ParseError(f"expected a MIG profile such as 3g.20gb, got {name!r:.40}")
        found[int(gpu)] = (*found.get(int(gpu), ()), name)
    return found if found or not listing.ok else None
