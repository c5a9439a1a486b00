"""The driver role's step."""

from provisioner.planning.steps.base import Argv, File
from provisioner.value import Value


class DriverStep(Value):
    """Build the NVIDIA module, and have it set up at every boot."""

    builds: tuple[Argv, ...]
    """The dkms commands."""
    files: tuple[File, ...]
    """The units and the boot script."""
    enable: tuple[str, ...]
    """The units to enable."""
    discard: tuple[str, ...] = ()
    """Folders of DKMS whose source is gone, and a signing key that is no longer set."""
    kernels: tuple[str, ...] = ()
    """The kernel releases that must have the module after the builds."""
    remove: tuple[str, ...] = ()
    """Files that are no longer wanted."""
    initramfs: tuple[Argv, ...] = ()
    """The commands that give each initramfs the module options."""
