"""Uncorrected ECC errors, and memory that is retired or remapped."""

from collections.abc import Iterator

from provisioner.checks import Evidence, passive
from provisioner.checks.evidence import reset
from provisioner.outcome import Finding, error, warning
from provisioner.wording import counted, listed

# The table of retired pages holds 64, and NVIDIA takes a card back at 60.
MOST_RETIRED_PAGES = 60


@passive(order=40)
def check_memory(evidence: Evidence) -> Iterator[Finding]:
    for gpu in evidence.gpus:
        memory, it = gpu.memory, f"The GPU at {gpu.address}"
        errors = counted(memory.uncorrected, "uncorrected ECC error")
        faults = list(memory.failed)
        if memory.retired_pages >= MOST_RETIRED_PAGES:
            faults.append(f"{memory.retired_pages} retired pages")
        if faults:
            fix = "Have the GPU replaced: no reset repairs this."
            yield error("gpu-memory-remap", f"{it} has {listed(faults)}.", fix)
        elif memory.pending:
            after = f", after {errors}" if memory.uncorrected else ""
            yield warning(
                "gpu-memory-remap",
                f"{it} needs a reset for {listed(memory.pending)}{after}.",
                f"When it is idle, reset it with {reset(gpu.address)}, or reboot the node.",
            )
        elif memory.uncorrected:
            yield error(
                "gpu-ecc-errors",
                f"{it} has had {errors} since the driver was loaded, and no repair is pending.",
                f"Reset it with {reset(gpu.address)}, or reboot. If they come back, replace it.",
            )
