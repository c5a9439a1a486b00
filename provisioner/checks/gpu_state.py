"""Does a GPU report an error state, or a sensor that it cannot read?"""

from collections.abc import Iterator

from provisioner.checks import Evidence, passive
from provisioner.checks.evidence import reset
from provisioner.outcome import Finding, error, warning
from provisioner.wording import listed


@passive(order=30)
def check_state(evidence: Evidence) -> Iterator[Finding]:
    for gpu in evidence.gpus:
        it = f"The GPU at {gpu.address}"
        if gpu.errors or gpu.uuid is None:
            said = listed((*gpu.errors, *gpu.unreadable), most=3) if gpu.errors else "no UUID"
            fix = f"Reset it with {reset(gpu.address)}, or reboot the node."
            if any(each.endswith("Reboot") for each in gpu.errors):
                fix = "Reboot the node."
            yield error("gpu-error-state", f"{it} reports {said}.", fix)
        elif gpu.unreadable:
            yield warning(
                "gpu-sensor-error",
                f"{it} cannot read {listed(gpu.unreadable, most=3)}.",
                "`provision verify` shows whether it still computes. If it does and the reading "
                "stays away after a reboot, have that fan or sensor looked at.",
            )
