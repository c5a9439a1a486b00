"""The fabric role's step."""

from provisioner.planning.steps.base import File
from provisioner.value import Value


class FabricStep(Value):
    """Set up what a big machine needs beside the driver."""

    files: tuple[File, ...]
    """Units, scripts and limits."""
