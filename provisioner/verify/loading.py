"""Why the driver is not loaded, or will not serve a GPU. nvidia-smi has one message for all."""

from collections.abc import Iterator

from provisioner.outcome import Finding, error
from provisioner.survey.facts import Facts
from provisioner.verify.evidence import kernel_said, smi_said
from provisioner.verify.refusal import NO_GPU, load_refusal

REPAIR = "Run provision with --reboot, or, where the driver is managed elsewhere, repair it there."


def refusals(facts: Facts) -> Iterator[Finding]:
    """The driver's own word that it is the wrong one for a GPU."""
    refusal = _refusal(facts)
    if refusal and refusal.code.startswith("gpu-needs-"):
        yield refusal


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
    if refusal := _refusal(facts):
        return refusal
    last = log.last_line("NVRM")
    # The cause comes before the lines that sum up.
    cause = log.last_line(r"NVRM: (The NVIDIA GPU|This |.* already bound|.*probe routine was not)")
    return error(
        "driver-not-loaded",
        "The NVIDIA module is built, but not loaded." + _said(facts, cause, last),
        "Run `modprobe nvidia` on the node; `journalctl -k` says why if it is refused.",
    )


def _refusal(facts: Facts) -> Finding | None:
    refusal = load_refusal(facts.health.kernel_log)
    if refusal is None:
        return None
    summary = None if NO_GPU in refusal.message else facts.health.last_line(NO_GPU)
    return refusal.model_copy(update={"message": refusal.message + _said(facts, summary)})


def _said(facts: Facts, *lines: str | None) -> str:
    return smi_said(facts) + kernel_said(*lines)
