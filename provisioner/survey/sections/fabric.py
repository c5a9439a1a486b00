"""What the collector returns about NVSwitches, MIG and RDMA."""

from pydantic import Field

from provisioner.survey.sections import Command, Section


class RawFabric(Section):
    virtualization: Command | None = None
    """systemd-detect-virt"""
    bridges: dict[str, str | None] = Field(default_factory=dict)
    """The sysfs folders of the cards that manage NVSwitches, each with its driver's link."""
    manager_version: Command | None = None
    """nv-fabricmanager --version"""
    mig_instances: Command | None = None
    """nvidia-smi mig -lgi"""
    mig_profiles: Command | None = None
    """nvidia-smi mig -lgip"""
    adapters: tuple[str, ...] = ()
    """The RDMA devices."""
    limits: dict[str, str] = Field(default_factory=dict)
    """The line on locked memory in /proc/PID/limits, by process name. `init` is process 1."""
    may_raise_limits: bool = True
    ofed: Command | None = None
    """ofed_info -s"""
    peermem_depends: str | None = None
    """That module's line in modules.dep."""
    peermem_at_boot: bool = False
    addresses: Command | None = None
    """ip -o address show up"""
    default_routes: tuple[str, ...] = ()
    """Their interfaces."""
    nccl: tuple[str, ...] = ()
    """The lines of /etc/nccl.conf that choose an interface, and the mark before provision's."""
