"""What the collector returns about the GPUs' health."""

from pydantic import Field

from provisioner.survey.sections import Command, Section
from provisioner.value import Value


class RawSlot(Value):
    header: str | None = None
    """The first bytes of the GPU's configuration space, in hex."""
    width: str | None = None
    """The lanes of the port that it is plugged into."""


class RawConfinement(Value):
    cgroup: str
    outside: Command
    """A test of access to the GPUs, from outside that cgroup."""


class RawHealth(Section):
    kernel_log: Command = Command()
    """The lines of dmesg that concern the driver."""
    uptime: str = "0"
    slots: dict[str, RawSlot] = Field(default_factory=dict)
    """By the GPU's address."""
    confinement: RawConfinement | None = None
    """Where the login's cgroup denies the GPUs."""
    exercised: bool = False
    """Whether a RawExercise came with this survey."""


class RawPort(Value):
    """A port in /sys/class/infiniband."""

    name: str
    board: str
    link_layer: str
    state: str
    phys_state: str
    rate: str


class RawDeep(Value):
    nvlink: Command | None
    ports: tuple[RawPort, ...]
    diag: Command | None
    diag_left_out: str | None
    """Why `dcgmi diag` was not run."""


class RawExercise(Value):
    """What came of putting the GPUs to work."""

    probes: dict[str, dict[str, Command]] = Field(default_factory=dict)
    """By the GPU's UUID, then by that or the UUID of each of its MIG devices."""
    left_alone: dict[str, str] = Field(default_factory=dict)
    """Why a GPU was not probed, by its UUID."""
    deep: RawDeep | None = None
