"""The errors that the driver has logged for GPUs (Xid) and for NVSwitches (SXid)."""

from collections.abc import Iterator

from provisioner.checks import Evidence, passive
from provisioner.checks.evidence import kernel_said, reset
from provisioner.outcome import Finding, error, warning
from provisioner.survey.health import RECENT_HOURS, Sxid
from provisioner.wording import listed

VGPU_START_ERROR = 78
GSP_SILENT = (119, 120)
# A program's own faults, such as a bad address, and the driver cleaning up after one.
OF_APPLICATIONS = frozenset({13, 31, 43, 45, 68, 69, 109})
# The switch calls it non-fatal, yet it stalls the traffic of a GPU.
SXID_STALL = 12028
MEANINGS = {
    48: "a double-bit ECC error",
    62: "a halted microcontroller",
    63: "memory set aside for repair",
    64: "a memory repair that failed",
    74: "an NVLink error",
    79: "it fell off the bus",
    92: "many single-bit ECC errors",
    94: "a contained memory error",
    95: "an uncontained memory error",
    119: "its firmware did not answer",
    120: "a firmware error",
}


@passive(order=70)
def check_xids(evidence: Evidence) -> Iterator[Finding]:
    """Warn of the last day's Xids. They are past events: only the GPU's state gives an error."""
    health, smi, lost = evidence.facts.health, evidence.facts.smi, evidence.lost
    if health.kernel_log_failure:
        yield warning(
            "kernel-log-unreadable",
            f"Xid errors were not looked for, since dmesg failed: {health.kernel_log_failure}",
            "Make `dmesg` work for root on the node.",
        )
    # Other findings report these: see machines.py, and nvidia-smi-hangs.
    told = {VGPU_START_ERROR, *(GSP_SILENT if smi and smi.status is None else ())}
    by_gpu: dict[str, dict[int, str]] = {}
    for xid in health.xids:
        if xid.recent and xid.address not in lost and xid.code not in {*OF_APPLICATIONS, *told}:
            by_gpu.setdefault(xid.address, {})[xid.code] = xid.line
    for address, lines in by_gpu.items():
        codes = listed(
            f"Xid {code} ({MEANINGS[code]})" if code in MEANINGS else f"Xid {code}"
            for code in lines
        )
        yield warning(
            "gpu-xid",
            f"In the last {RECENT_HOURS} hours the GPU at {address} had {codes}."
            + kernel_said(next(iter(lines.values()))),
            f"When it is idle, reset it with {reset(address)} and run `provision verify --deep`. "
            "If the error comes back, have the GPU serviced.",
        )


@passive(order=80)
def check_sxids(evidence: Evidence) -> Iterator[Finding]:
    """nvidia-smi's report does not show a switch's state, so here the log decides."""
    facts = evidence.facts
    # A virtual machine that resets its GPU takes the link down, and that is logged as fatal too.
    has_guests = any(each.is_gpu and each.is_passed_through for each in facts.pci or ())
    sxids = facts.health.sxids
    if standing := [each for each in sxids if each.fatal and each.since_load and not has_guests]:
        yield error(
            "nvswitch-sxid",
            _of_switches(standing, "and the driver has not been loaded anew since"),
            "Reboot the node, which resets the GPUs and the switches, and run `provision verify "
            "--deep`. If the error comes back, have the baseboard serviced.",
        )
    elif past := [e for e in sxids if e.recent and (e.fatal or e.code == SXID_STALL)]:
        yield warning(
            "nvswitch-sxid",
            _of_switches(past, f"in the last {RECENT_HOURS} hours"),
            "Run `provision verify --deep`. If a link is down or jobs hang, reboot the node.",
        )


def _of_switches(sxids: list[Sxid], when: str) -> str:
    places = listed(dict.fromkeys(each.address for each in sxids))
    codes = listed(dict.fromkeys(each.code for each in sxids))
    return f"The NVSwitch at {places} had SXid {codes}, {when}.{kernel_said(sxids[0].line)}"
