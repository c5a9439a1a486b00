"""Can nvidia-smi be asked, and does it see every GPU?"""

import re
from collections.abc import Iterator, Sequence

from provisioner.catalog import Catalog
from provisioner.checks import Evidence, passive, run_passive
from provisioner.checks.evidence import fell_off, is_hidden, kernel_said, lost_fix, smi_said
from provisioner.checks.unserved import SMI_GPU_LOST, cause_of
from provisioner.checks.xids import GSP_SILENT
from provisioner.outcome import Finding, error, info
from provisioner.survey.facts import Facts
from provisioner.survey.health import XID_OFF_THE_BUS
from provisioner.survey.system import PciDevice
from provisioner.wording import listed


def check_hardware(
    facts: Facts, catalog: Catalog, suspects: Sequence[PciDevice] = ()
) -> Iterator[Finding]:
    """Run the passive checks: what is wrong with the GPUs themselves, whichever driver they get.

    `suspects` are GPUs that nvidia-smi does not list. They count as lost unless a cause is known.
    """
    return run_passive(Evidence(facts, catalog, tuple(sorted(set(_lost(facts, suspects))))))


@passive(order=10)
def check_access(evidence: Evidence) -> Iterator[Finding]:
    facts = evidence.facts
    if facts.smi and facts.smi.status is None:
        xids = (facts.health.last_xid(gpu.address, *GSP_SILENT) for gpu in facts.gpus)
        said = kernel_said(*(xid.line for xid in xids if xid))
        message = f"nvidia-smi gave {facts.smi.complaint}.{said}"
        slow = "" if said else " If it is only slow, raise provision_survey_timeout."
        yield error("nvidia-smi-hangs", message, f"Reboot the node.{slow}")
    if confinement := facts.health.confinement:
        # The number of a session or a job would make every node's message differ.
        cgroup = re.sub(r"\d+", "N", confinement.cgroup)
        denies = f"The login's cgroup ({cgroup}) denies it the GPUs, as on a Slurm node"
        if is_hidden(facts):
            yield error(
                "slurm-hides-gpus",
                f"{denies}, and so does a scope from systemd-run: {confinement.outside.complaint}",
                "Do not reinstall the driver. Log in by a way that may open /dev/nvidia*, or make "
                "`systemd-run --scope nvidia-smi` work for root.",
            )
        else:
            yield info(
                "slurm-hides-gpus",
                f"{denies}. They were checked from outside it.",
                "Nothing is wrong. To see them yourself: `systemd-run --scope nvidia-smi`.",
            )


def _lost(facts: Facts, suspects: Sequence[PciDevice]) -> Iterator[str]:
    health, smi = facts.health, facts.smi
    seen = {gpu.address for gpu in facts.smi_gpus}
    well = {gpu.address for gpu in facts.smi_gpus if not (gpu.errors or gpu.unreadable)}
    on_the_bus = {device.address for device in facts.pci or ()}
    yield from {xid.address for xid in health.xids if xid.code == XID_OFF_THE_BUS} - on_the_bus

    absent = [] if is_hidden(facts) else [gpu for gpu in facts.gpus if gpu.address not in seen]
    named = [gpu for gpu in absent if smi and gpu.address in smi.complaint.lower()]
    if smi and smi.status == SMI_GPU_LOST and not named:
        named = absent
    # A driver that serves one card serves every card of that model.
    served = {gpu.device_id for gpu in facts.gpus if gpu.address in seen}
    for gpu in facts.gpus:
        is_missed = gpu in (*named, *suspects) or (gpu in absent and gpu.device_id in served)
        is_free = gpu.driver not in facts.kernels.rivals_loaded
        if (
            gpu.address in health.unresponsive
            or (gpu.address not in well and fell_off(facts, gpu.address))
            or (is_missed and is_free and cause_of(facts, gpu) is None)
        ):
            yield gpu.address


@passive(order=20)
def check_missing(evidence: Evidence) -> Iterator[Finding]:
    facts, catalog, lost = evidence.facts, evidence.catalog, evidence.lost
    if not lost:
        return
    models = {gpu.address: catalog.gpus.name(gpu.device_id) for gpu in facts.gpus}
    names = listed(f"the {models.get(address, 'GPU')} at {address}" for address in lost)
    seen = any(gpu.address in lost for gpu in facts.smi_gpus)
    lead = "nvidia-smi does not see" if facts.smi and not seen else "The node has lost"
    message = f"{lead} {names}."
    if dead := [address for address in lost if address in facts.health.unresponsive]:
        message += f" The configuration space of {listed(dead)} reads as all ones."
    lines = (
        fell_off(facts, at) or facts.health.last_line(f"{re.escape(at)}: RmInitAdapter failed")
        for at in lost[:2]
    )
    yield error("gpu-missing", message + smi_said(facts) + kernel_said(*lines), lost_fix(facts))
