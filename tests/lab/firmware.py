"""A node's UEFI firmware and shim: Secure Boot, and the machine owner's keys."""

from pathlib import Path
from typing import TYPE_CHECKING

from .shell import LabError, write

if TYPE_CHECKING:
    from .node import Node

VARIABLE = "firmware/efi/efivars/{}-8be4df61-93ca-11d2-aa0d-00e098032b8c"
ATTRIBUTES = b"\6\0\0\0"


def create(folder: Path, secure_boot: bool) -> None:
    """Without Secure Boot, a node has a BIOS."""
    for name in ("firmware", "mok/enrolled", "mok/pending"):
        (folder / name).mkdir(parents=True)
    if secure_boot:
        _switch(folder, True)


def _switch(folder: Path, enabled: bool) -> None:
    write(folder / VARIABLE.format("SecureBoot"), ATTRIBUTES + bytes([enabled]))
    write(folder / VARIABLE.format("SetupMode"), ATTRIBUTES + b"\0")
    if enabled:
        (folder / "mok/enforced").touch()
    else:
        (folder / "mok/enforced").unlink(missing_ok=True)


def set_secure_boot(node: "Node", enabled: bool) -> None:
    """Change it in the firmware's menu, which takes a reboot."""
    _switch(node.hardware, enabled)
    node.reboot()


def confirm_enrolment(node: "Node") -> None:
    """Reboot, and accept what `mokutil --import` asked for. Any other boot drops the request."""
    pending = list(node.hardware.glob("mok/pending/*"))
    if not pending:
        raise LabError(f"{node.name} has no key to enrol: run mokutil --import on it first")
    for key in pending:
        key.rename(node.hardware / "mok/enrolled" / key.name)
    node.reboot()
