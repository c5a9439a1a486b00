"""What each role is told to do. The roles' argument specs are generated from these models."""

from typing import Any

from provisioner.value import Value

Argv = tuple[str, ...]


class File(Value):
    path: str
    """Where it goes."""
    content: str
    """All of its text."""
    mode: str = "0644"
    """Its permissions."""


class PackagesStep(Value):
    """Add repositories and pins, then run the rehearsed apt transaction."""

    files: tuple[File, ...]
    """Keys, source entries and pins."""
    commands: tuple[Argv, ...] = ()
    """The apt-get commands, in order."""
    finish_dpkg: bool = False
    """Whether dpkg must first finish an earlier run's work."""
    earlier_pins: tuple[File, ...] = ()
    """What to go back to if apt fails."""


class KernelStep(Value):
    """Keep the competing GPU drivers out of the kernel."""

    files: tuple[File, ...]
    """Files for modprobe."""
    initramfs: tuple[str, ...]
    """The kernel releases whose initramfs is rebuilt."""


class DriverStep(Value):
    """Build the NVIDIA module, and have it set up at every boot."""

    builds: tuple[Argv, ...]
    """The dkms commands."""
    files: tuple[File, ...]
    """The boot unit and its script."""
    enable: tuple[str, ...]
    """The units to enable."""


class ContainersStep(Value):
    """Give Docker the NVIDIA runtime."""

    config_path: str
    """Docker's config file."""
    merge: dict[str, Any]
    """What to merge into it."""
    enable: tuple[str, ...]
    """The units to enable."""
    service: str | None
    """The state to put docker.service in: started or restarted."""


class CdswStep(Value):
    """Build CDSW's driver volume and point cdsw.conf at it."""

    volume: str | None
    """The folder of the volume to build."""
    config_path: str
    """CDSW's config file."""
    assignments: dict[str, str]
    """The values to set in it."""


class RebootStep(Value):
    """Reboot the node and wait for it."""

    timeout: int
    """How many seconds to wait."""


class ActivateStep(Value):
    """Bring the driver into service, and describe the GPUs to the container engine."""

    restart: tuple[str, ...]
    """The units to run again."""
    start: tuple[str, ...]
    """The units that must be running."""
    cdi_specs: tuple[str, ...]
    """The CDI spec files to generate."""


class VerifyStep(Value):
    """Survey the node again and run the test containers."""

    image: str
    """The test image."""
    tests: dict[str, Argv]
    """The `docker run` options of each test container."""


class Steps(Value):
    """By role, in the order in which they run. None where a node does not need the role."""

    packages: PackagesStep | None = None
    kernel: KernelStep | None = None
    driver: DriverStep | None = None
    reboot: RebootStep | None = None
    containers: ContainersStep | None = None
    cdsw: CdswStep | None = None
    activate: ActivateStep | None = None
    verify: VerifyStep | None = None
