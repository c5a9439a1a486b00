"""WSL: the driver and the GPUs are Windows's, and only nvidia-smi shows them."""

import re
from typing import Literal

from provisioner.node.wsl import DEVICE
from provisioner.survey.raw import Survey
from provisioner.survey.sections import RawWsl
from provisioner.survey.smi import Smi
from provisioner.survey.system import GPU_CLASSES, PciDevice

Desktop = Literal["running", "stopped", "not-integrated"]
UNKNOWN_MODEL = "ffff"


class Windows(RawWsl):
    """The machine under a WSL distribution."""

    generation: Literal[1, 2]
    has_device: bool
    desktop: Desktop | None
    """None where Docker Desktop is not this distribution's Docker."""


def parse_windows(survey: Survey) -> Windows | None:
    raw = survey.wsl
    if raw is None:
        return None
    # WSL 1 has no Linux kernel, and gives its release as 4.4.0-BUILD-Microsoft.
    emulated = survey.required("/proc/sys/kernel/osrelease").endswith("-Microsoft")
    return Windows(
        **dict(raw),
        generation=1 if emulated else 2,
        has_device=DEVICE in survey.paths,
        desktop=_desktop(raw, has_own="dockerd" in survey.programs),
    )


def _desktop(raw: RawWsl, has_own: bool) -> Desktop | None:
    if raw.desktop_answers:
        return "running"
    if has_own or not (raw.desktop_sockets or raw.desktop_installed):
        return None
    return "not-integrated" if raw.desktop_sockets else "stopped"


def as_guest(smi: Smi) -> Smi:
    """NVML cannot answer every question under WSL, and gives 'Unknown Error' for some."""
    if smi.report is None:
        return smi
    gpus = []
    for gpu in smi.report.gpus:
        errors = tuple(each for each in gpu.errors if not re.search("Unknown Error|ERR!", each))
        gpus.append(gpu.model_copy(update={"virtual": True, "unreadable": (), "errors": errors}))
    return smi.model_copy(update={"report": smi.report.model_copy(update={"gpus": tuple(gpus)})})


def reported_devices(survey: Survey, smi: Smi | None) -> tuple[PciDevice, ...]:
    """In place of the PCI bus, which shows WSL only Microsoft's virtual adapter."""
    if not (survey.smi and smi and smi.report):
        return ()
    parts = re.split(r"<gpu\b(?!_)", survey.smi.stdout)[1:]
    ids = (re.search(r"<pci_device_id>(?:0x)?([0-9A-Fa-f]{4})", part) for part in parts)
    return tuple(
        PciDevice(
            address=gpu.address,
            device_id=id[1].lower() if id else UNKNOWN_MODEL,
            device_class=GPU_CLASSES[-1],
            driver=None,
        )
        for gpu, id in zip(smi.report.gpus, ids, strict=False)
    )
