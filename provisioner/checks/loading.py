"""Why the driver is not loaded, or is not that of its libraries."""

from provisioner.checks.evidence import kernel_said, lost_fix, smi_said
from provisioner.checks.module_refused import NO_GPU, check_disabled, load_refusal
from provisioner.checks.unserved import check_unserved, lacks_firmware
from provisioner.node.module import BOOT_UNIT
from provisioner.outcome import Finding, error
from provisioner.survey.facts import Facts

REPAIR = "Run provision with --reboot, or, where the driver is managed elsewhere, repair it there."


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
