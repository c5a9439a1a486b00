"""The driver role's step."""

from provisioner.planning.steps.base import Argv, File
from provisioner.value import Value


class DriverStep(Value):
    """Build the NVIDIA module, and have it set up at every boot."""

    builds: tuple[Argv, ...]
    """The dkms commands."""
    files: tuple[File, ...]
    """The boot unit and its script."""
    enable: tuple[str, ...]
    """The units to enable."""
