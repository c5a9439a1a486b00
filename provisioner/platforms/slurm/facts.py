"""A host of a Slurm cluster."""

import re
from collections.abc import Iterator

from pydantic import Field

from provisioner.errors import ParseError
from provisioner.platforms.slurm.conf import ConfText, counts, expand
from provisioner.survey.raw import shaped
from provisioner.survey.sections import Command
from provisioner.value import Value

DEVICE = re.compile(r"/dev/[\w/-]+")
# The reasons for which slurmctld drains a node whose GPUs are not as declared, and no other.
_MISCOUNT = (
    r"(gres/)?(gpu|shard|mps)(:\S+)? ("
    r"count (too low|reported lower than configured|changed and jobs are using them) "
    r"\(\d+ (<|!=) \d+\)|type \(\S+\) reported but not configured|"
    r"type changed and jobs are using them)"
)
MISCOUNT = rf"{_MISCOUNT}(, ?{_MISCOUNT})*"
# The reasons for which slurmctld sets a node down by itself.
DOWN_BY_SLURM = r"Not responding|Node unexpectedly rebooted|reboot timed out|ResumeTimeout reached"
# slurmctld acts on these as soon as the node is idle, whatever is excluded.
POWER_ORDERS = ("POWER_DOWN", "POWERING_DOWN", "REBOOT_REQUESTED", "REBOOT_ISSUED")


class RawSlurm(Value):
    hostname: str = ""
    daemons: tuple[str, ...] = ()
    version: str = ""
    conf: str | None = None
    configless: bool = False
    slurm: tuple[tuple[str, str], ...] = ()
    """A file's name, and one or more of its lines."""
    gres: tuple[tuple[str, str], ...] = ()
    cgroup: tuple[str, ...] = ()
    unreadable: str | None = None
    live: Command | None = None
    """Some lines of `scontrol show config`."""
    names: tuple[str, ...] = ()
    node: Command | None = None
    plugins: tuple[str, ...] = ()
    smi: str | None = None
    """The tags of nvidia-smi's report that name device files."""
    listing: Command | None = None
    capabilities: dict[str, str] = Field(default_factory=dict)


class Device(Value):
    """What Slurm hands out as one GPU."""

    files: tuple[str, ...]
    model: str
    """As Slurm's own detection writes it: nvidia_a100-sxm4-40gb."""
    profile: str = ""
    """Empty unless it is a MIG instance."""


class Registration(Value):
    """What the controller says of a node."""

    gpus: dict[str, int]
    gpus_in_use: bool
    states: tuple[str, ...]
    partitions: str
    reason: str

    @property
    def miscounted(self) -> bool:
        return bool(re.fullmatch(MISCOUNT, self.reason)) and "DRAIN" in self.states

    @property
    def held(self) -> str:
        """The operator's reason for a drain or DOWN. Empty if Slurm itself is the cause."""
        set_down = "DOWN" in self.states and not re.match(DOWN_BY_SLURM, self.reason)
        out = (set_down or {"DRAIN", "FAIL"} & set(self.states)) and not self.miscounted
        return (self.reason or "no reason given") if out else ""

    @property
    def busy(self) -> bool:
        return bool({"ALLOCATED", "MIXED", "COMPLETING"} & set(self.states))


class Slurm(Value):
    hostname: str
    daemons: tuple[str, ...]
    version: tuple[int, int] | None
    conf: str | None
    configless: bool
    slurm: ConfText
    gres: ConfText
    constrains_devices: bool
    unread: str | None
    """Why the host could not read its files."""
    silence: str | None
    """Why no controller answered."""
    cluster: str
    live_types: tuple[str, ...]
    names: tuple[str, ...]
    registration: Registration | None
    detectors: tuple[str, ...]
    """The values of AutoDetect that this Slurm was built with."""
    devices: tuple[Device, ...]
    undescribed: str | None
    """Why `devices` is not all that the node has."""

    @property
    def name(self) -> str | None:
        return self.names[0] if len(self.names) == 1 else None

    @property
    def unreadable(self) -> str | None:
        return self.unread or self.slurm.parsed.fault or self.gres.parsed.fault

    @property
    def primary(self) -> str:
        """The host that slurm.conf names first as the controller."""
        return self.slurm.parsed.first("SlurmctldHost", "ControlMachine").partition("(")[0]

    @property
    def is_primary(self) -> bool:
        names = {name.partition(".")[0] for name in self.primary.split(",")}
        own = {self.hostname.partition(".")[0], "localhost"}
        return "slurmctld" in self.daemons and bool(names & own)


def parse_slurm(collected: object) -> Slurm:
    raw = shaped(RawSlurm, collected)
    slurm, gres = ConfText.of(raw.slurm), ConfText.of(raw.gres)
    version = re.search(r"\b([0-9]{2})\.([0-9]{2})\b", raw.version)
    live = dict(re.findall(r"(?m)^(\w+) *= (\S+)", raw.live.stdout if raw.live else ""))
    silence = raw.live.complaint if raw.live else "it was not asked"
    try:
        devices, undescribed = tuple(_devices(raw)), None
    except ParseError as failure:
        devices, undescribed = (), str(failure)
    return Slurm(
        hostname=raw.hostname,
        daemons=raw.daemons,
        version=(int(version[1]), int(version[2])) if version else None,
        conf=raw.conf,
        configless=raw.configless,
        slurm=slurm,
        gres=gres,
        constrains_devices=any(re.match("(?i)ConstrainDevices ?= ?yes", s) for s in raw.cgroup),
        unread=raw.unreadable,
        silence=None if raw.live and raw.live.ok and "ClusterName" in live else silence,
        cluster=(slurm.parsed.first("ClusterName") or live.get("ClusterName", "")).lower(),
        live_types=tuple(live.get("GresTypes", "").split(",")),
        names=raw.names,
        registration=parse_registration(raw.node) if raw.node else None,
        detectors=tuple(name.removeprefix("gpu_").removesuffix(".so") for name in raw.plugins),
        devices=devices,
        undescribed=undescribed,
    )


def parse_registration(shown: Command) -> Registration | None:
    """From `scontrol --details show node`. None if it shows none."""
    if not shown.ok:
        return None
    fields = dict(re.findall(r"(?m)^[ \t]*(\w+)=(.*)", shown.stdout))
    if not (fields.get("State", "").strip() and "Gres" in fields):
        raise ParseError(f"scontrol gave no State and Gres of the node, but {shown.stdout!r:.60}")
    used = (counts(fields.get("GresUsed", ""), name) for name in ("gpu", "shard", "mps"))
    state = fields["State"].split()[0].replace("*", "+NOT_RESPONDING")
    return Registration(
        gpus=counts(fields["Gres"]),
        gpus_in_use=any(used),
        states=tuple(state.split("+")),
        partitions=fields.get("Partitions", "").strip(),
        reason=re.sub(r"\[[^][]*@[^][]*\]\s*$", "", fields.get("Reason", "")).strip(),
    )


def _devices(raw: RawSlurm) -> Iterator[Device]:
    """nvidia-smi's report has the numbers of the files, and its list the names of the profiles."""
    reported = (raw.smi or "").split("<gpu id=")[1:]
    listed = re.split(r"(?m)^GPU \d+: ", raw.listing.stdout if raw.listing else "")[1:]
    if not reported or len(listed) != len(reported):
        raise ParseError("nvidia-smi did not list the GPUs")
    for tags, lines in zip(reported, listed, strict=True):
        minor = re.search(r"<minor_number>([0-9]{1,4})\b", tags)
        instances = re.findall(r"<gpu_instance_id>(\d+)\s*<compute_instance_id>(\d+)", tags)
        profiles = re.findall(r"(?m)^ +MIG ([\w.+-]+) ", lines)
        if minor is None or len(profiles) != len(instances):
            raise ParseError("nvidia-smi did not give each GPU's number and instances")
        whole = f"/dev/nvidia{minor[1]}"
        model = re.sub(r"[^a-z0-9.-]+", "_", lines.partition(" (")[0].lower())
        if not instances and "<current_mig>Enabled" not in tags:  # then nothing can run on it
            yield Device(files=(whole,), model=model)
        for (gi, ci), profile in zip(instances, profiles, strict=True):
            names = [f"gpu{minor[1]}/gi{gi}{each}/access" for each in ("", f"/ci{ci}")]
            if lacking := [n for n in names if not DEVICE.fullmatch(raw.capabilities.get(n, ""))]:
                raise ParseError(f"/dev/nvidia-caps has no device for {lacking[0]}")
            files = (whole, *(raw.capabilities[name] for name in names))
            yield Device(files=files, model=model, profile=profile)


class Power(Value):
    config: dict[str, str] | None = None
    """The SuspendExc* parameters. None if no controller answers."""
    suspends: bool = False
    """Whether there is a SuspendProgram. A partition or a node can have its own SuspendTime."""
    nodes: dict[str, Command] = Field(default_factory=dict)

    def _value(self, key: str) -> str:
        return (self.config or {}).get(f"SuspendExc{key}", "")

    @property
    def _registrations(self) -> dict[str, Registration]:
        found = {name: parse_registration(shown) for name, shown in self.nodes.items()}
        return {name: each for name, each in found.items() if each}

    @property
    def ordered(self) -> list[str]:
        states = (state for each in self._registrations.values() for state in each.states)
        return [state for state in states if state in POWER_ORDERS]

    @property
    def listed(self) -> tuple[str, ...]:
        """The nodes in SuspendExcNodes. None where it has a count, since Slurm then picks them."""
        return () if ":" in self._value("Nodes") else expand(self._value("Nodes"))

    @property
    def can_exclude(self) -> bool:
        """SuspendExcStates came with `scontrol update SuspendExcNodes+=`, in 23.02."""
        return "SuspendExcStates" in (self.config or {}) and ":" not in self._value("Nodes")

    def exposed(self, drained: bool) -> list[str]:
        """The host's nodes that may be switched off."""
        if not self.suspends or (drained and "DRAIN" in self._value("States").upper().split(",")):
            return []
        parts = set(self._value("Parts").split(",")) - {""}
        return [
            name
            for name, each in self._registrations.items()
            if {name, "ALL"}.isdisjoint(self.listed)
            and parts.isdisjoint(each.partitions.split(","))
        ]
