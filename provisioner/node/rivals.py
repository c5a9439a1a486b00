"""Take the GPUs from nouveau or nova_core, and start them under NVIDIA's module, with no reboot."""

import os
import re
from typing import List, Optional, Set

from provisioner.node import reload, smi
from provisioner.node.module import REBOOT_NOTE
from provisioner.node.system import Json, complaint, discard, link_target, listing, run

PCI = "/sys/bus/pci/devices"


def replace(rivals: List[str], setup: List[str], users: List[str], daemons: List[str]) -> Json:
    """`failure` says what went wrong. Then only a reboot is left, and a note tells later plans so.

    The other arguments are those of `reload.unload`.
    """
    open(REBOOT_NOTE, "w").close()  # first, in case this process is killed
    gpus = _held_by("nouveau|nova")
    failure = _unload(rivals) or _load()
    if failure is None:
        gpus |= _held_by("nvidia$")
        failure = _start(gpus, setup, users, daemons)
    if failure is None:
        discard(REBOOT_NOTE)
    return {"failure": failure}


def _held_by(driver: str) -> Set[str]:
    owners = {each: link_target(f"{PCI}/{each}/driver") or "" for each in listing(PCI)}
    return {at for at, link in owners.items() if re.match(f"(?i){driver}", os.path.basename(link))}


def _unload(rivals: List[str]) -> Optional[str]:
    for name in rivals:
        refusal = reload.remove_modules(name)
        if refusal:
            return f"{name} would not unload: {complaint(refusal)}"
    return None


def _load() -> Optional[str]:
    result = run(["modprobe", "nvidia"], reload.MODULE_DEADLINE)
    return None if result["status"] == 0 else f"NVIDIA's module did not load: {complaint(result)}"


def _start(gpus: Set[str], setup: List[str], users: List[str], daemons: List[str]) -> Optional[str]:
    """A GPU on which the rival's firmware still runs starts only after a reset."""
    missing = _not_started(gpus)
    if missing:
        # udev and the packages start daemons as soon as the module is there.
        held = reload.unload(setup, "", users, daemons)
        if held["jobs"] or held["failure"]:
            return f"GPU {min(missing)} did not start, and the driver is too busy for a reset"
        try:
            refusals = [_reset(address) for address in sorted(missing)]
        finally:
            reload.load([], rebuild=False)
        if any(refusals):
            return next(filter(None, refusals))
        missing = _not_started(gpus)
    if missing is None:
        return "nvidia-smi did not answer"
    return f"GPU {min(missing)} did not start, even after a reset" if missing else None


def _not_started(gpus: Set[str]) -> Optional[Set[str]]:
    """None if nvidia-smi hangs."""
    question = ["nvidia-smi", "--query-gpu=pci.bus_id", "--format=csv,noheader"]
    answer = smi.with_gpus(question, reload.MODULE_DEADLINE)
    if answer["status"] is None:
        return None
    # It pads the PCI domain to eight digits, and the kernel to four.
    started = {line.strip().lower().lstrip("0") for line in answer["stdout"].splitlines()}
    return {address for address in gpus if address.lstrip("0") not in started}


def _reset(address: str) -> Optional[str]:
    """The kernel offers this file only where it can reset the one function and nothing else."""
    path = f"{PCI}/{address}/reset"
    if not os.path.exists(path):
        return f"GPU {address} did not start, and the kernel cannot reset it"
    # In a process of its own: the write blocks for a minute or more if the GPU does not come back.
    result = run(["sh", "-c", 'echo 1 >"$0"', path], reload.MODULE_DEADLINE)
    return (
        None if result["status"] == 0 else f"GPU {address} could not be reset: {complaint(result)}"
    )
