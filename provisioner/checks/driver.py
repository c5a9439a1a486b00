"""Is the driver loaded at the wanted version, and does it serve every GPU? If not, why?"""

from collections.abc import Iterator

from provisioner.catalog import Catalog
from provisioner.checks.evidence import kernel_said, lost_fix, smi_said
from provisioner.checks.hardware import check_hardware
from provisioner.checks.machines import unfit_machine
from provisioner.checks.module_refused import NO_GPU, check_disabled, load_refusal
from provisioner.checks.unserved import check_unserved, lacks_firmware, unseen
from provisioner.node.module import BOOT_UNIT
from provisioner.node.system import NOT_FOUND
from provisioner.outcome import Finding, error, has_error
from provisioner.survey.facts import Facts
from provisioner.versions import satisfies
from provisioner.wording import counted, listed

FABRIC_FIX = (
    "Run provision. Where the fabric manager is managed elsewhere, it must run at the driver's "
    "exact version; `journalctl -u nvidia-fabricmanager` says why it does not."
)
REPAIR = "Run provision with --reboot, or, where the driver is managed elsewhere, repair it there."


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
    if failure and (smi.status == NOT_FOUND or not has_error(findings)):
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
    if smi.status == NOT_FOUND:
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


def no_gpu_found(facts: Facts) -> str:
    """What the module had to say on a node whose bus shows no GPU."""
    return _said(facts, facts.health.last_line(NO_GPU))


def rival_bound(facts: Facts) -> Finding:
    said = _said(facts, facts.health.last_line("probe routine was not called"))
    return error("nouveau-bound", f"{facts.kernels.rivals_loaded[0]} holds the GPUs.{said}", REPAIR)


def not_loaded(facts: Facts) -> Finding:
    """Find the cause. nvidia-smi prints the same message for all of them."""
    kernels, log = facts.kernels, facts.health
    if kernels.rivals_loaded:
        return rival_bound(facts)
    if facts.driver.libraries is None:
        return error("driver-not-installed", "No NVIDIA driver is installed.", REPAIR)
    if kernels.running not in facts.driver.built:
        message = f"The NVIDIA module is not built for the running kernel, {kernels.running}."
        return error("module-not-built", message + smi_said(facts), REPAIR)
    if facts.smi and facts.smi.report:
        return error(
            "driver-not-loaded",
            "The NVIDIA module was not loaded until nvidia-smi asked for it.",
            "Run provision, or enable nvidia-persistenced, so that it is loaded at boot.",
        )
    if cause := check_disabled(facts) or mismatch(facts) or standing_refusal(facts):
        return cause
    if lacks_firmware(facts):
        return next(check_unserved(facts))
    last = log.last_line("NVRM(?!: loading)")
    # The cause comes before the lines that sum up.
    line = log.last_line(r"NVRM: (The NVIDIA GPU|This |.* already bound|.*probe routine was not)")
    return error(
        "driver-not-loaded",
        "The NVIDIA module is built, but not loaded." + _said(facts, line, last),
        "Run `modprobe nvidia` on the node; `journalctl -k` says why if it is refused.",
    )


def mismatch(facts: Facts) -> Finding | None:
    """A version mismatch between the libraries and the module: as loaded, or else on disk."""
    driver, kernels = facts.driver, facts.kernels
    module, libraries = driver.loaded or driver.built.get(kernels.running), driver.libraries
    if module is None or libraries in (None, module.version):
        return None
    which = "loaded module" if driver.loaded else "module on disk"
    message = f"The {which} is {module.version}, but the libraries are {libraries}."
    after_reboot = driver.built.get(kernels.next)
    if after_reboot is None:
        fix = f"Install the module of driver {libraries} for kernel {kernels.next}, then reboot."
    elif after_reboot.version == libraries:
        fix = f"Reboot the node, which then loads module {libraries}."
    else:
        fix = (
            f"Install the libraries of driver {after_reboot.version}, or the module of "
            f"{libraries}. A reboot alone would load {after_reboot.version}."
        )
    return error("driver-library-mismatch", message, fix)


def standing_refusal(facts: Facts) -> Finding | None:
    """A load that has failed in this boot would fail again, unless something has changed since."""
    unit, just_tried = facts.unit(BOOT_UNIT), facts.smi is not None
    if facts.driver.loaded or (not just_tried and (facts.module.untried or unit.active)):
        return None
    refusal = load_refusal(facts.health.kernel_log, just_tried or unit.enabled)
    if refusal is None:
        return None
    summary = None if NO_GPU in refusal.message else facts.health.last_line(NO_GPU)
    fix = lost_fix(facts) if refusal.code == "gpu-missing" else refusal.fix
    return error(refusal.code, refusal.message + _said(facts, summary), fix)


def _said(facts: Facts, *lines: str | None) -> str:
    return smi_said(facts) + kernel_said(*lines)
