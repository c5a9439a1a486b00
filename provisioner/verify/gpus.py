"""Does nvidia-smi see every GPU on the PCI bus, healthy and at the wanted version?"""

from collections.abc import Iterator

from provisioner.catalog import Catalog
from provisioner.outcome import Finding, error
from provisioner.survey.facts import Facts
from provisioner.survey.smi import Smi
from provisioner.versions import satisfies
from provisioner.wording import counted, listed

SMI_NO_DEVICES = 6
SMI_GPU_LOST = 15
SMI_NOT_FOUND = 127
RESEAT = (
    "Look for Xid errors in `journalctl -k`, then power-cycle the node. "
    "If the GPU stays away, reseat or replace it."
)


def check_count(
    facts: Facts, expected: int | None, says: str = "provision_gpu_count is"
) -> Iterator[Finding]:
    found = len(facts.gpus)
    if expected is None or found == expected:
        return
    message = f"The PCI bus shows {counted(found, 'GPU')}, but {says} {expected}."
    if found < expected:
        yield error("gpu-missing", message, RESEAT)
    else:
        yield error(
            "gpu-count-exceeded", message, f"Set provision_gpu_count: {found} for this node."
        )


def check_driver(facts: Facts, catalog: Catalog, wanted: str | None) -> Iterator[Finding]:
    """`wanted` is a branch or an exact version; None accepts any."""
    loaded, libraries = facts.driver.loaded, facts.driver.libraries
    if loaded is None or facts.smi is None:
        yield _not_loaded(facts)
    elif libraries and libraries != loaded.version:
        yield error(
            "driver-library-mismatch",
            f"The loaded module is {loaded.version}, but the libraries are {libraries}.",
            "Reboot the node, or run provision with --reboot.",
        )
    else:
        yield from _check_smi(facts, facts.smi, catalog)
        running = facts.smi.report.driver_version if facts.smi.report else loaded.version
        if wanted and not satisfies(running, wanted):
            yield error(
                "driver-version-wrong",
                f"The node runs driver {running}, but {wanted} is wanted.",
                f'Install {wanted}, or set provision_driver_version: "{running}" to keep this one.',
            )


def check_devices(facts: Facts) -> Iterator[Finding]:
    if facts.driver.loaded and not facts.driver.uvm_device:
        yield error(
            "uvm-device-missing",
            "/dev/nvidia-uvm does not exist, so CUDA cannot start in a container.",
            "Run provision, or `nvidia-modprobe -u -c 0` where the driver is managed elsewhere.",
        )


def _not_loaded(facts: Facts) -> Finding:
    kernels = facts.kernels
    repair = (
        "Run provision with --reboot, or, where the driver is managed elsewhere, repair it there."
    )
    if kernels.rivals_loaded:
        return error("nouveau-bound", f"{kernels.rivals_loaded[0]} holds the GPUs.", repair)
    if facts.driver.libraries is None:
        return error("driver-not-installed", "No NVIDIA driver is installed.", repair)
    if kernels.running not in facts.driver.built:
        message = f"The NVIDIA module is not built for the running kernel, {kernels.running}."
        return error("module-not-built", message, repair)
    return error(
        "driver-not-loaded",
        "The NVIDIA module is built, but not loaded.",
        "Run `modprobe nvidia` on the node; `journalctl -k` says why if it is refused.",
    )


def _check_smi(facts: Facts, smi: Smi, catalog: Catalog) -> Iterator[Finding]:
    if smi.status is None:
        yield error("nvidia-smi-hangs", f"nvidia-smi gave {smi.complaint}.", "Reboot the node.")
        return
    seen = {gpu.address for gpu in facts.smi_gpus}
    missing = [gpu for gpu in facts.gpus if gpu.address not in seen]
    if smi.report is None:
        # With no report, only the GPUs that its complaint names are known to be the lost ones.
        named = [gpu for gpu in missing if gpu.address[-7:] in smi.complaint.lower()]
        missing = named or (missing if smi.status in (SMI_NO_DEVICES, SMI_GPU_LOST) else [])
    said = f" It said: {smi.complaint}" if smi.complaint else ""
    if missing:
        names = listed(f"the {catalog.gpus.name(g.device_id)} at {g.address}" for g in missing)
        yield error("gpu-missing", f"nvidia-smi does not see {names}.{said}", RESEAT)
    elif smi.status == SMI_NOT_FOUND:
        yield error("nvidia-smi-failed", "nvidia-smi is not installed.", "Reinstall the driver.")
    elif smi.status != 0 or smi.report is None:
        yield error(
            "nvidia-smi-failed",
            f"nvidia-smi gave no usable answer (exit status {smi.status}).{said}",
            "Run nvidia-smi on the node, and look for NVRM lines in `journalctl -k`.",
        )
    for gpu in facts.smi_gpus:
        if gpu.errors or gpu.uuid is None:
            yield error(
                "gpu-error-state",
                f"The GPU at {gpu.address} reports {listed(gpu.errors, most=3) or 'no UUID'}.",
                f"Reset it with `nvidia-smi --gpu-reset -i {gpu.address}`, or reboot the node.",
            )
