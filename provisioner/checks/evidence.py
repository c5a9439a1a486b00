"""Quote what nvidia-smi and the kernel said."""

import re
from collections.abc import Iterable, Iterator

from provisioner.outcome import Finding
from provisioner.survey.facts import Facts
from provisioner.survey.health import XID_OFF_THE_BUS
from provisioner.wording import excerpt, grouped, listed

# Findings name the GPUs once it is known which of them share a fault.
GPUS = "{gpus}"
RESEAT = (
    "Read the NVRM lines in `journalctl -k`, then power-cycle the node. "
    "If the GPU stays away, reseat or replace it."
)


def lost_fix(facts: Facts) -> str:
    if not facts.health.guest:
        return RESEAT
    return (
        "Stop the virtual machine and start it again; a reboot keeps it on the same host. "
        "If the GPU stays away, give the NVRM lines of `journalctl -k` to whoever runs the host."
    )


def naming(results: Iterable[tuple[str, Finding]]) -> Iterator[Finding]:
    """Merge equal findings of several GPUs, and replace the GPUS placeholder by their addresses."""
    for finding, addresses in grouped(dict.fromkeys(results)).items():
        gpus = f"the GPU{'s' if len(addresses) > 1 else ''} at {listed(addresses)}"
        yield finding.model_copy(update={"message": finding.message.replace(GPUS, gpus, 1)})


def is_hidden(facts: Facts) -> bool:
    """Whether nvidia-smi was kept from the GPUs, so that its silence on them means nothing."""
    return facts.health.confinement is not None and not facts.health.confinement.outside.ok


def fell_off(facts: Facts, address: str) -> str | None:
    """The kernel's line that says the GPU fell off the bus, if any since the module was loaded."""
    xid = facts.health.last_xid(address, XID_OFF_THE_BUS)
    lines = [f"{re.escape(address)}.*fallen off the bus", *([re.escape(xid.line)] if xid else [])]
    return facts.health.last_line("|".join(lines))


def smi_said(facts: Facts) -> str:
    """A sentence to append, or nothing."""
    smi = facts.smi
    if smi is None or not smi.complaint or smi.status is None:
        return ""
    return f' nvidia-smi said "{smi.complaint}" (exit status {smi.status}).'


def kernel_said(*lines: str | None) -> str:
    """A sentence to append, or nothing."""
    quoted = " and ".join(f'"{excerpt(line)}"' for line in dict.fromkeys(lines) if line)
    return f" The kernel logged {quoted}." if quoted else ""


def reset(address: str) -> str:
    return f"`nvidia-smi --gpu-reset -i {address}`"
