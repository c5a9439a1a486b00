"""Why the kernel would not load the module, from its log and modprobe's complaint."""

import re
from collections.abc import Iterable

from provisioner.outcome import Finding, error
from provisioner.wording import excerpt

KEY_REJECTED = r"Key was rejected by service|Required key not available"
UNSIGNED = r"[Ll]oading of .*module.* is rejected|unsigned module loading is restricted"


def load_refusal(lines: Iterable[str], tried: bool = True) -> Finding | None:
    """`tried` says that a load has failed: the kernel does not name a module that it rejects."""
    # The driver wraps one message over several lines, each with its prefix.
    text = re.sub(r"(?<![.!])[ \t]*\n\s*NVRM:[ \t]*", " ", "\n".join(lines))

    def said(pattern: str) -> str | None:
        found = re.findall(rf"^.*(?:{pattern}).*$", text, re.MULTILINE)
        return f"The kernel refused the NVIDIA module: {excerpt(found[-1])}" if found else None

    if message := said(r"nvidia\w*: .* (?:invalid|too large) for parameter"):
        fix = "Correct that option in provision_module_options or /etc/modprobe.d."
        return error("module-option-invalid", message, fix)
    if message := said(r"supported through the NVIDIA \S+ Legacy drivers"):
        fix = "Set provision_driver_version to the branch that it names."
        return error("gpu-needs-legacy-branch", message, fix)
    if message := said(r"not supported by open nvidia\.ko"):
        fix = "Set provision_driver_modules: proprietary for this node."
        return error("gpu-needs-proprietary-modules", message, fix)
    if message := said(r"requires use of the NVIDIA open kernel modules"):
        fix = "Set provision_driver_modules: open for this node."
        return error("gpu-needs-open-modules", message, fix)
    if message := said(r"is not supported by the NVIDIA \S+ driver release"):
        fix = "Set provision_driver_version to a newer branch or release."
        return error("gpu-needs-newer-branch", message, fix)
    if message := said(r"fallen off the bus and is not responding"):
        fix = "Power-cycle the node. If the GPU stays away, reseat or replace it."
        return error("gpu-missing", message, fix)
    if message := said(r"PCI I/O region assigned to your NVIDIA device is invalid"):
        fix = "Turn on Above 4G Decoding in the firmware, or boot with pci=realloc."
        return error("module-load-refused", message, fix)
    if message := said(r"^nvidia(?:_uvm)?: (?:disagrees about|Unknown symbol|version magic)"):
        fix = (
            "It was built against other headers than this kernel's. Reinstall those, run `dkms "
            "unbuild` for it (`dkms status` has its name), then run provision again."
        )
        return error("module-load-refused", message, fix)
    if message := said(r"No NVIDIA GPU found|None of the NVIDIA devices were initialized"):
        fix = "Remove the cause, which `dmesg` on the node shows, and run `modprobe nvidia`."
        return error("module-load-refused", message, fix)
    if tried and (message := said(KEY_REJECTED) or said(UNSIGNED)):
        fix = (
            "Enrol the certificate that signed it with `mokutil --import`, even if the firmware's "
            "db has it. docs/secure-boot.md has the steps."
        )
        return error("secure-boot-unsigned", message, fix)
    return None
