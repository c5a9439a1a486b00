"""Does nvidia-smi see every GPU on the PCI bus, healthy and at the wanted version?"""

from collections.abc import Iterator

from provisioner.catalog import Catalog
from provisioner.checks.evidence import lost_fix, smi_said
from provisioner.checks.hardware import check_hardware
from provisioner.checks.loading import mismatch, not_loaded, rival_bound
from provisioner.checks.machines import unfit_machine
from provisioner.checks.unserved import check_unserved, unseen
from provisioner.outcome import Finding, error, has_error
from provisioner.survey.facts import Facts
from provisioner.versions import satisfies
from provisioner.wording import counted, listed

SMI_NOT_FOUND = 127
FABRIC_FIX = (
    "Run provision. Where the fabric manager is managed elsewhere, it must run at the driver's "
    "exact version; `journalctl -u nvidia-fabricmanager` says why it does not."
)


def check_count(
    facts: Facts, expected: int | None, says: str = "provision_gpu_count is"
) -> Iterator[Finding]:
    found = len(facts.gpus)
    if expected is None or found == expected:
        return
    message = f"The PCI bus shows {counted(found, 'GPU')}, but {says} {expected}."
    if found < expected:
        yield error("gpu-missing", message, lost_fix(facts))
    else:
        fix = f"Set provision_gpu_count: {found} for this node."
        yield error("gpu-count-exceeded", message, fix)


def check_driver(facts: Facts, catalog: Catalog, wanted: str | None) -> Iterator[Finding]:
    """The driver and the GPUs. `wanted` is a branch or an exact version; None accepts any."""
    if unfit := unfit_machine(facts):
        yield unfit
        return
    loaded, smi, faults = facts.driver.loaded, facts.smi, driver_faults(facts)
    if loaded is None or smi is None:
        hardware = list(check_hardware(facts, catalog))
        yield from hardware if has_error(hardware) else (*hardware, *faults)
        return
    findings = [*faults, *check_hardware(facts, catalog, unseen(facts))]
    yield from findings
    failure = smi_failure(facts)
    if failure and (smi.status == SMI_NOT_FOUND or not has_error(findings)):
        yield failure
    running = smi.report.driver_version if smi.report else loaded.version
    if wanted and not satisfies(running, wanted) and not mismatch(facts):
        yield error(
            "driver-version-wrong",
            f"The node runs driver {running}, but {wanted} is wanted.",
            f'Install {wanted}, or set provision_driver_version: "{running}" to keep this one.',
        )


def driver_faults(facts: Facts) -> list[Finding]:
    """The known reasons, other than bad hardware, why the driver does not serve every GPU."""
    if facts.driver.loaded is None or facts.smi is None:
        return [not_loaded(facts)]
    if versions_differ := mismatch(facts):
        return [versions_differ]
    taken = any(gpu.driver in facts.kernels.rivals_loaded for gpu in unseen(facts))
    return [*([rival_bound(facts)] if taken else []), *check_unserved(facts)]


def smi_failure(facts: Facts) -> Finding | None:
    """The general error for a failing nvidia-smi, for when no cause is known."""
    smi = facts.smi
    if smi is None or (smi.status == 0 and smi.report and not unseen(facts)):
        return None
    if smi.status == SMI_NOT_FOUND:
        return error("nvidia-smi-failed", "nvidia-smi is not installed.", "Reinstall the driver.")
    what = "does not show every GPU" if unseen(facts) else "gave no usable answer"
    return error(
        "nvidia-smi-failed",
        f"nvidia-smi {what}.{smi_said(facts) or f' Its exit status was {smi.status}.'}",
        "Run nvidia-smi on the node, and look for NVRM lines in `journalctl -k`.",
    )


def check_devices(facts: Facts) -> Iterator[Finding]:
    if facts.driver.loaded and not facts.driver.uvm_device:
        yield error(
            "uvm-device-missing",
            "/dev/nvidia-uvm does not exist, so CUDA cannot start in a container.",
            "Run provision, or `nvidia-modprobe -u -c 0` where the driver is managed elsewhere.",
        )


def check_fabric(facts: Facts) -> Iterator[Finding]:
    """From Hopper on, a GPU behind NVSwitches says whether it has joined them."""
    members = [gpu for gpu in facts.smi_gpus if gpu.fabric_state]
    out = [g for g in members if (g.fabric_state, g.fabric_status) != ("Completed", "Success")]
    if out:
        yield error(
            "fabric-manager-unfit",
            f"The GPU at {listed(gpu.address for gpu in out)} has not joined the NVLink fabric "
            f"(state {out[0].fabric_state}, status {out[0].fabric_status or 'none'}).",
            FABRIC_FIX,
        )
