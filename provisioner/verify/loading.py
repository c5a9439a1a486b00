"""Why the driver is not loaded, or will not serve a GPU. nvidia-smi has one message for all."""

from collections.abc import Iterator

from provisioner.outcome import Finding, error
from provisioner.survey.facts import Facts
from provisioner.verify.evidence import RESEAT, kernel_said, smi_said

REPAIR = "Run provision with --reboot, or, where the driver is managed elsewhere, repair it there."
NO_GPU = "NVRM: No NVIDIA GPU found"
# Not 'module verification failed', which only taints the kernel.
REJECTED = r"Loading of .* is rejected|unsigned module loading is restricted"


def refusals(facts: Facts) -> Iterator[Finding]:
    """The driver's own word that it is the wrong one for a GPU."""
    log = facts.health
    if line := log.last_line("requires use of the NVIDIA open kernel modules"):
        yield error(
            "gpu-needs-open-modules",
            f"A GPU works only with the open kernel modules.{_said(facts, line)}",
            "Install the driver's open modules in place of the proprietary ones.",
        )
    if line := log.last_line(r"supported through the NVIDIA \S+ Legacy|not supported by open"):
        yield error(
            "gpu-needs-legacy-branch",
            f"A GPU is too old for this driver.{_said(facts, line, log.last_line(NO_GPU))}",
            "Install the proprietary modules, of a branch that still serves this GPU.",
        )


def no_gpu_found(facts: Facts) -> str:
    """What the module had to say on a node whose bus shows no GPU."""
    return _said(facts, facts.health.last_line(NO_GPU))


def not_loaded(facts: Facts) -> Finding:
    kernels, log = facts.kernels, facts.health
    if kernels.rivals_loaded:
        said = _said(facts, log.last_line("probe routine was not called"))
        return error("nouveau-bound", f"{kernels.rivals_loaded[0]} holds the GPUs.{said}", REPAIR)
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
    # A rejection names no module. It is ours unless ours has spoken since.
    last = log.last_line(f"NVRM|{REJECTED}")
    if last and "NVRM" not in last:
        return error(
            "secure-boot-unsigned",
            f"The kernel does not trust the NVIDIA module's signature.{_said(facts, last)}",
            "Run `provision plan` for the steps to enrol a key, or install signed modules.",
        )
    if refusal := next(refusals(facts), None):
        return refusal
    if last and NO_GPU in last:
        return error("gpu-missing", f"The NVIDIA module found no GPU.{_said(facts, last)}", RESEAT)
    # The cause comes before the lines that sum up.
    cause = log.last_line(r"NVRM: (The NVIDIA GPU|This |.* already bound|.*probe routine was not)")
    return error(
        "driver-not-loaded",
        "The NVIDIA module is built, but not loaded."
        + _said(facts, cause or log.last_line("^nvidia: (Unknown|disagrees|version magic)"), last),
        "Run `modprobe nvidia` on the node; `journalctl -k` says why if it is refused.",
    )


def _said(facts: Facts, *lines: str | None) -> str:
    return smi_said(facts) + kernel_said(*lines)
