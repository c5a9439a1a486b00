"""Did each idle GPU run the probe's kernel, and get the right answer?"""

import hashlib
import struct
from collections.abc import Iterator
from functools import cache

from provisioner.checks import active
from provisioner.checks.driver import FABRIC_FIX
from provisioner.checks.evidence import GPUS, naming
from provisioner.errors import ParseError
from provisioner.node import cuda
from provisioner.outcome import Finding, error, info
from provisioner.survey.facts import Facts
from provisioner.survey.health import Probe, parse_probe
from provisioner.survey.sections import Command, RawActiveChecks
from provisioner.survey.smi import SmiGpu
from provisioner.survey.system import parse_address
from provisioner.wording import excerpt

RESET = "Reset it with `nvidia-smi --gpu-reset`, or reboot the node. If that fails, replace it."
REINSTALL = "Install the driver's compute libraries again, at the version of the loaded module."
NO_CAUSE = "Look for NVRM lines in `journalctl -k`, then reboot the node."
# By CUresult: what it means here, and the fix.
CAUSES = {
    2: ("the GPU has no free memory", RESET),
    34: ("libcuda.so.1 is the toolkit's stub", "Take the stubs folder out of /etc/ld.so.conf.d."),
    46: ("a program has just taken the GPU, or it needs a reset", f"Verify again. {RESET}"),
    100: ("CUDA finds no such GPU", NO_CAUSE),
    102: ("the virtual GPU has no licence", "Give nvidia-gridd a licence."),
    214: ("the GPU had an uncorrectable ECC error", RESET),
    220: ("the GPU had an uncorrectable NVLink error", RESET),
    221: ("the driver's PTX compiler is missing", REINSTALL),
    222: ("the driver's PTX compiler is of another version", REINSTALL),
    304: ("the system refused a call", "Look for SELinux or AppArmor denials on /dev/nvidia*."),
    999: ("the driver gives no cause; often nvidia_uvm is in a bad state", NO_CAUSE),
}
NOT_READY = 802
MISMATCH = (803, 804)


@cache
def expected_digest() -> str:
    """What the kernel must give, worked out here and not on the node."""
    words = []
    for index in range(cuda.COUNT):
        given = cuda.word(index)
        stepped = given * 1664525 + 1013904223
        words.append(((stepped ^ index) * stepped + given) % 2**32)
    return hashlib.sha256(struct.pack(f"<{len(words)}I", *words)).hexdigest()


@active(order=10)
def check_compute(facts: Facts, results: RawActiveChecks) -> Iterator[Finding]:
    # A GPU in an error state has its finding already.
    sound = (gpu for gpu in facts.smi_gpus if gpu.uuid and not gpu.errors)
    return naming((gpu.address, each) for gpu in sound for each in _check_gpu(gpu, results))


def _check_gpu(gpu: SmiGpu, results: RawActiveChecks) -> Iterator[Finding]:
    if reason := results.left_alone.get(gpu.uuid or ""):
        yield info(
            "gpu-not-exercised",
            f"Only the passive checks ran on {GPUS}: {reason}.",
            "For the CUDA probe too, run `provision verify` when that is no longer so.",
        )
        return
    runs = results.probes.get(gpu.uuid or "", {})
    faults = [fault for run in runs.values() if (fault := _fault(gpu, run))]
    if not faults and len(runs) < (max(gpu.mig_devices, 1) if gpu.mig else 1):
        faults = [_failed("it left no answer", "Verify again; the log has the node's output.")]
    yield from faults


def _fault(gpu: SmiGpu, run: Command) -> Finding | None:
    if run.status is None:
        message = f"The CUDA probe hung on {GPUS}: {run.complaint}."
        return error("cuda-probe-hangs", message, RESET)
    if not run.ok:
        how = f"signal {-run.status}" if run.status < 0 else f"exit status {run.status}"
        last = excerpt(run.stderr.strip().rpartition("\n")[2])
        return _failed(f"it ended with {how}{f' ({last})' if last else ''}", NO_CAUSE)
    try:
        probe = parse_probe(run.stdout)
        if probe.call:
            return _diagnose(probe)
        address = parse_address(probe.address)
    except ParseError as failure:
        return _failed(str(failure), NO_CAUSE)
    if address != gpu.address:
        return _failed(f"CUDA gave it the GPU at {address} instead", NO_CAUSE)
    if probe.digest != expected_digest():
        return error(
            "gpu-computes-wrongly",
            f"A kernel ran without an error on {GPUS}, but its result is wrong.",
            f"Keep work away from it, and distrust what it has computed. {RESET}",
        )
    return None


def _diagnose(probe: Probe) -> Finding:
    if probe.result is None:
        return _failed(f"CUDA's library cannot be used ({excerpt(probe.error)})", REINSTALL)
    said = f"{probe.call} gave error {probe.result} {excerpt(probe.error)}".strip()
    if probe.result == NOT_READY:
        message = f"CUDA waits for the fabric manager on {GPUS}: {said}."
        return error("fabric-manager-unfit", message, FABRIC_FIX)
    if probe.result in MISMATCH:
        return error(
            "driver-library-mismatch",
            f"libcuda.so.1 does not suit the loaded module, and cannot use {GPUS}: {said}.",
            "`ldconfig -p | grep libcuda` shows which is used. Remove a stale or cuda-compat "
            "copy; otherwise install the loaded module's libcuda.",
        )
    if probe.result in CAUSES:
        cause, fix = CAUSES[probe.result]
        return _failed(f"{said}, so {cause}", fix)
    return _failed(said, RESET if probe.call == "cuCtxSynchronize" else NO_CAUSE)


def _failed(why: str, fix: str) -> Finding:
    return error("cuda-probe-failed", f"The CUDA probe failed on {GPUS}: {why}.", fix)
