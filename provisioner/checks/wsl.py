"""Does Windows give this WSL distribution its GPUs?"""

from collections.abc import Iterator

from provisioner.checks.evidence import smi_said
from provisioner.node.wsl import DEVICE, SMI
from provisioner.outcome import Finding, error
from provisioner.survey.facts import Facts
from provisioner.survey.wsl import Windows
from provisioner.versions import numbers

OLDEST_DRIVER = 495
RESTART = "run `wsl --shutdown` in Windows and open the distribution again"
OF_THE_DRIVER = ("cuda-probe-failed", "cuda-probe-hangs", "driver-library-mismatch")
NO_GPU = "If no NVIDIA GPU is to be used, set provision_gpu_count: 0."


def check_device(windows: Windows) -> Iterator[Finding]:
    """What a GPU of any vendor needs."""
    if windows.generation == 1:
        yield error(
            "wsl-version-1",
            "This is WSL 1, which has no Linux kernel, and so neither GPUs nor containers.",
            "In Windows, run `wsl --set-version NAME 2`. `wsl --list --verbose` shows the name.",
        )
    elif not windows.has_device:
        yield error(
            "wsl-gpu-unavailable",
            f"WSL has no {DEVICE}, through which Windows shares its GPUs.",
            "It takes Windows 11, or 10 from 21H2, and `wsl --update`. Take `enabled=false` out of "
            f"[gpu] in /etc/wsl.conf and `gpuSupport=false` out of .wslconfig, then {RESTART}.",
        )


def check_windows_driver(facts: Facts, windows: Windows) -> Iterator[Finding]:
    smi = facts.smi
    if refusals := list(check_device(windows)):
        yield from refusals
    elif smi is None:
        yield error(
            "wsl-driver-missing",
            f"Windows has no NVIDIA driver that serves WSL: {SMI} does not exist.",
            f"Install NVIDIA's current driver in Windows, never in Linux, then {RESTART}. For an "
            f"AMD or Intel GPU, set provision_platforms: [directml]. {NO_GPU}",
        )
    elif smi.status != 0 or not (smi.report and smi.report.gpus):
        hung = f" It gave {smi.complaint}." if smi.status is None else ""
        yield error(
            "wsl-driver-failed",
            f"Windows's nvidia-smi shows WSL no GPU.{smi_said(facts) or hung}",
            f"Update NVIDIA's driver in Windows, then {RESTART}. nvidia-smi in Windows must show "
            f"the GPU in WDDM mode: WSL cannot use one in TCC mode. {NO_GPU}",
        )
    elif numbers(smi.report.driver_version) < (OLDEST_DRIVER,):
        yield error(
            "wsl-driver-old",
            f"Windows has NVIDIA driver {smi.report.driver_version}, and CUDA on WSL needs "
            f"{OLDEST_DRIVER} or later.",
            f"Update the driver in Windows, then {RESTART}.",
        )


def fixed_in_windows(finding: Finding) -> Finding:
    """The usual fixes would have a Linux driver installed, or a GPU reset from a guest."""
    if finding.code not in OF_THE_DRIVER:
        return finding
    fix = f"First {RESTART}. If that does not help, install NVIDIA's current driver in Windows."
    return finding.model_copy(update={"fix": fix})
