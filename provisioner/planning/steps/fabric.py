"""The fabric role's step."""

from provisioner.planning.steps.base import Argv, File
from provisioner.value import Value


class FabricStep(Value):
    """Set up what a big machine needs beside the driver."""

    files: tuple[File, ...]
    """Units, scripts and limits."""
    enable: tuple[str, ...] = ()
    """The units to enable."""
    peermem: tuple[Argv, ...] = ()
    """The commands that rebuild and load nvidia-peermem."""
    mig_modes: tuple[Argv, ...] = ()
    """The commands that ask for a MIG mode from the next boot on."""
    memlock_units: tuple[str, ...] = ()
    """The units whose daemon, if it runs, gets the limit on locked memory."""
    memlock: str = "unlimited"
    """That limit, in bytes."""
