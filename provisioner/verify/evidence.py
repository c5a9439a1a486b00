"""Quote what nvidia-smi and the kernel said."""

from provisioner.survey.facts import Facts
from provisioner.wording import excerpt

RESEAT = (
    "Read the NVRM lines in `journalctl -k`, then power-cycle the node. "
    "If the GPU stays away, reseat or replace it."
)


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
