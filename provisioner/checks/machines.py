"""Machines whose GPUs fail, or cannot be seen, for a reason that is no fault of the hardware."""

from provisioner.checks.evidence import is_hidden, kernel_said, smi_said
from provisioner.checks.xids import VGPU_START_ERROR
from provisioner.outcome import Finding, error
from provisioner.survey.facts import Facts

# By the vendor in DMI.
GUEST_DRIVERS = {
    "Amazon EC2": "AWS has it in the S3 bucket ec2-linux-nvidia-drivers.",
    "Google": "Google has it in the bucket nvidia-drivers-us-public, under GRID.",
    "Microsoft Corporation": "On Azure, the guide to drivers for N-series VMs has it.",
}


def unfit_machine(facts: Facts) -> Finding | None:
    """The error for a machine on which no other check of the GPUs makes sense."""
    machine = facts.site.machine
    if machine.jetson:
        return error(
            "jetson-unsupported",
            "This is a Jetson. Its GPU's driver is a part of Jetson Linux, and the driver for "
            "servers would break it.",
            "Manage it with JetPack, and leave it out of the inventory. If its GPU is not on the "
            "PCI bus, provision_gpu_count: 0 makes it a node without one.",
        )
    if machine.vgpu_host:
        return error(
            "vgpu-host",
            "This is a vGPU host: NVIDIA's Virtual GPU Manager shares its GPUs out to virtual "
            "machines, and runs no CUDA programs itself.",
            "Put its guests in the inventory in its place.",
        )
    if machine.container and len(facts.smi_gpus) < len(facts.gpus):
        return in_container(machine.container)
    return _wrong_guest_driver(facts) if is_vgpu_guest(facts) else None


def in_container(kind: str) -> Finding:
    return error(
        "node-is-container",
        f"This is a container ({kind}). The kernel and the driver's module are its host's, and so "
        "are the GPUs on its PCI bus.",
        "Point the inventory at the host. A container that has all the host's GPUs, and libraries "
        "of the host's driver version, can be verified with provision_driver_source: none.",
    )


def is_vgpu_guest(facts: Facts) -> bool:
    return any(gpu.is_virtual for gpu in facts.gpus) or _start_error(facts) is not None


def has_guest_driver(facts: Facts) -> bool:
    """Whether it has a GRID driver: from a .run file, or a package that provision does not know."""
    return facts.site.machine.has_gridd and facts.driver.package is None


def guest_driver_needed(facts: Facts, cause: str, fix: str = "") -> Finding:
    where = GUEST_DRIVERS.get(facts.site.machine.vendor, "Whoever runs the hypervisor has it.")
    return error(
        "vgpu-driver-needed",
        f"This is a vGPU guest, which works only with a GRID driver that suits its host. {cause}",
        f"{fix}Install the GRID driver that the provider names for this machine. {where} "
        "provision can do that with provision_driver_source: runfile, given the file's version, "
        "checksum and provision_driver_runfile_url.",
    )


def _wrong_guest_driver(facts: Facts) -> Finding | None:
    loaded, version, smi = facts.driver.loaded, facts.driver.libraries, facts.smi
    if facts.smi_gpus or is_hidden(facts):
        return None
    if not has_guest_driver(facts):
        cause = f"Driver {version} is not one." if version else "It has no driver."
        return guest_driver_needed(facts, cause)
    # Of a module that is absent, stale or hung, the usual checks know more.
    if loaded and loaded.version == version and smi and smi.status is not None:
        said = kernel_said(_start_error(facts)) or smi_said(facts)
        return guest_driver_needed(facts, f"Driver {version} cannot start the vGPU.{said}")
    return None


def _start_error(facts: Facts) -> str | None:
    return next((xid.line for xid in facts.health.xids if xid.code == VGPU_START_ERROR), None)
