"""Why the driver does not serve a GPU, where the card is not to blame."""

import re
from collections.abc import Iterator

from provisioner.catalog import load_catalog
from provisioner.checks.evidence import GPUS, fell_off, is_hidden, kernel_said, naming, smi_said
from provisioner.checks.module_refused import last_attempt, load_refusal
from provisioner.node.fabric import ONLINING
from provisioner.outcome import Finding, error
from provisioner.survey.fabric import MOVABLE, SMI_NOTHING_FOUND
from provisioner.survey.facts import Facts
from provisioner.survey.system import PciDevice
from provisioner.wording import listed

SMI_GPU_LOST = 15
MEMORY_MODE = "NVreg_CoherentGPUMemoryMode"
# The second is the older name. Each takes UUIDs.
EXCLUSIONS = ("NVreg_ExcludedGpus", "NVreg_GpuBlacklist")
ADDRESS = re.compile(r"\b[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}")
# The second wording is that of Debian's kernels. Error -2 is 'no such file'.
FIRMWARE = re.compile(
    r"(?:Direct firmware load for|firmware: failed to load) (nvidia/[0-9.]+/gsp\w*\.bin)"
    r" (?:failed with error -2\b|\(-2\))"
)


def unseen(facts: Facts) -> list[PciDevice]:
    """The GPUs that nvidia-smi looked for and did not find."""
    smi, seen = facts.smi, {gpu.address for gpu in facts.smi_gpus}
    if smi is None or is_hidden(facts):
        return []
    absent = [gpu for gpu in facts.gpus if gpu.address not in seen]
    if smi.report or smi.status == SMI_NOTHING_FOUND:
        return absent
    # It gives up at the GPU that it names, and so says nothing of the others.
    named = [gpu for gpu in absent if gpu.address in smi.complaint.lower()]
    return named or (absent if smi.status == SMI_GPU_LOST else [])


def check_unserved(facts: Facts) -> Iterator[Finding]:
    """One finding for each cause, in the words of the first GPU that has it."""
    first: dict[tuple[str, str], Finding] = {}
    return naming(
        (gpu.address, first.setdefault((cause.code, cause.fix), cause))
        for gpu in _without_driver(facts)
        if (cause := cause_of(facts, gpu))
    )


def cause_of(facts: Facts, gpu: PciDevice) -> Finding | None:
    """None if no cause is known, or the card is gone. The message has the GPUS placeholder."""
    if _is_gone(facts, gpu):
        return None
    if gpu.driver not in (None, "nvidia", *facts.kernels.rivals_loaded):
        return error(
            "module-load-refused",
            f"The kernel driver {gpu.driver} holds {GPUS}, so NVIDIA's cannot have it.",
            f"Blacklist {gpu.driver} in /etc/modprobe.d, rebuild the initramfs and reboot.",
        )
    if file := _firmware_asked_for(facts, gpu):
        return _no_firmware(facts, file)
    on_grace = load_catalog().fabric.is_on_grace(gpu.device_id)
    gives_memory = on_grace and facts.module.in_effect.get(MEMORY_MODE) != "driver"
    if gives_memory and (cause := memory_not_movable(facts)):
        return cause
    # A driver that is the wrong one for a card is so for every card of that model.
    for each in (gpu, *(each for each in facts.gpus if each.device_id == gpu.device_id)):
        refusal = load_refusal(_lines_on(facts, each), tried=False)
        if refusal is None or refusal.code == "gpu-missing":
            continue
        if each == gpu or refusal.code.startswith("gpu-needs-"):
            message = f"The driver does not serve {GPUS}. {refusal.message}{smi_said(facts)}"
            return refusal.model_copy(update={"message": message})
    return _excluded(facts, gpu)


def lacks_firmware(facts: Facts) -> bool:
    """Whether a GPU cannot start for want of a file that the driver's packages bring."""
    files = (_firmware_asked_for(facts, gpu) for gpu in _without_driver(facts))
    return any(file and file not in facts.health.firmware for file in files)


def memory_not_movable(facts: Facts) -> Finding | None:
    """For a node on Grace whose driver gives the GPUs' memory to the kernel."""
    if facts.fabric.memory_onlining in (None, MOVABLE):
        return None
    return error(
        "gpu-memory-not-movable",
        f"The driver cannot start a GPU on Grace while {ONLINING} says "
        f"{facts.fabric.memory_onlining}, and not {MOVABLE}.",
        f"Add memhp_default_state={MOVABLE} to the kernel's command line, and reboot.",
    )


def _excluded(facts: Facts, gpu: PciDevice) -> Finding | None:
    """The driver never tries to start such a GPU, and nvidia-smi gives no UUID to know it by."""
    silent = [
        each
        for each in _without_driver(facts)
        if not facts.health.last_line(f"{re.escape(each.address)}: RmInitAdapter failed")
    ]
    for name in EXCLUSIONS:
        if gpu in silent and len(silent) <= facts.module.in_effect.get(name, "").count("GPU-"):
            places = dict.fromkeys(o.place for o in facts.module.configured if o.name == name)
            remove = f"Take it out of {listed(places)}, and of provision_module_options. "
            return error(
                "gpu-excluded",
                f"nvidia-smi lacks {GPUS}, and the module was loaded with {name}.",
                f"{remove if places else ''}Reboot the node, which then loads the module without "
                "that option. To keep a GPU out of use, bind it to vfio-pci instead.",
            )
    return None


def _without_driver(facts: Facts) -> list[PciDevice]:
    gpus = unseen(facts) if facts.driver.loaded else facts.gpus
    return [gpu for gpu in gpus if not _is_gone(facts, gpu)]


def _is_gone(facts: Facts, gpu: PciDevice) -> bool:
    return gpu.address in facts.health.unresponsive or bool(fell_off(facts, gpu.address))


def _lines_on(facts: Facts, gpu: PciDevice) -> list[str]:
    """The log lines that name the GPU, and those that name none unless another such GPU works."""
    seen = {each.address for each in facts.smi_gpus}
    served = any(each.device_id == gpu.device_id for each in facts.gpus if each.address in seen)
    return [
        line
        for line in last_attempt(facts.health.kernel_log)
        if gpu.address.rpartition(".")[0] in line or not (served or ADDRESS.search(line))
    ]


def _firmware_asked_for(facts: Facts, gpu: PciDevice) -> str | None:
    """The missing firmware file, if the GPU then failed. The proprietary module may not need it."""
    text = "\n".join(_lines_on(facts, gpu))
    module = facts.driver.loaded or facts.driver.built.get(facts.kernels.running)
    files = [file for file in FIRMWARE.findall(text) if module and f"/{module.version}/" in file]
    return files[-1] if files and "RmInitAdapter failed" in text else None


def _no_firmware(facts: Facts, file: str) -> Finding:
    said = kernel_said(facts.health.last_line(re.escape(file)))
    fix = (
        f"Install the firmware of driver {file.split('/')[1]}: firmware-nvidia-gsp on Debian, "
        "nvidia-firmware-* on Ubuntu, nvidia-kmod-common on EL, or the .run file again."
    )
    if file in facts.health.firmware:
        fix = "The file is there now. Rebuild the initramfs, which may lack it, and reboot."
    message = f"The driver cannot start {GPUS}: the kernel did not find /lib/firmware/{file}."
    return error("gpu-firmware-missing", message + said, fix)
