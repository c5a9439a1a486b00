"""Why the module does not load: the kernel's messages, and settings that disable it."""

import re
from collections.abc import Iterable

from provisioner.checks.evidence import RESEAT
from provisioner.node.health import LOAD_BEGINS
from provisioner.node.reload import BAR
from provisioner.outcome import Finding, error, warning
from provisioner.survey.facts import Facts
from provisioner.wording import excerpt, listed

KEY_REJECTED = r"Key was rejected by service|Required key not available"
# Not 'module verification failed', which only taints the kernel.
UNSIGNED = r"[Ll]oading of .{0,40}module.{0,80} is rejected|unsigned module loading is restricted"
NO_GPU = "NVRM: No NVIDIA GPU found"
OFF_THE_BUS = "fallen off the bus and is not responding"
# Characters. The kernel's own limit for a message is about half of it.
LONGEST = 2000
GOES_ON = re.compile(r"NVRM:(?! (The NVIDIA|This PCI|Xid|GPU [0-9a-f]{4}:))")
COMMAND_LINE = "/proc/cmdline"
# The modules that CUDA needs. Debian's packages put `current` in their names.
NEEDED = re.compile(r"nvidia(?:[-_]current(?:[-_]open)?)?([-_]uvm)?")
DOES_NOTHING = re.compile(r"(\S*/)?(true|false)|:|exit( \.\.\.)?")


def last_attempt(lines: Iterable[str]) -> list[str]:
    """The kernel's messages since the last load began. Earlier problems may have been fixed."""
    messages: list[str] = []
    for line in map(str.strip, lines):
        if LOAD_BEGINS in line:
            messages = []
        elif messages and GOES_ON.match(line) and _is_unfinished(messages[-1]):
            # The driver wraps one message over several lines, each with its prefix.
            messages[-1] += " " + line[:LONGEST].removeprefix("NVRM:").strip()
        else:
            messages.append(line[:LONGEST])
    return messages


def _is_unfinished(message: str) -> bool:
    return len(message) < LONGEST and bool(re.fullmatch(r"NVRM:.*[^.!]", message))


def load_refusal(lines: Iterable[str], tried: bool = True) -> Finding | None:
    """`tried` says that a load has failed: the kernel does not name a module that it rejects."""
    text = "\n".join(last_attempt(lines))

    def said(pattern: str) -> str | None:
        found = re.findall(rf"^.*(?:{pattern}).*$", text, re.MULTILINE)
        return f"The kernel refused the NVIDIA module: {excerpt(found[-1])}" if found else None

    # Assume that the rejected module was NVIDIA's, unless that has logged something since.
    unsigned = tried and "NVRM" not in re.split(UNSIGNED, text)[-1] and said(UNSIGNED)
    if message := said(KEY_REJECTED) or unsigned or None:
        fix = (
            "Sign it with a key that `mokutil --import` has enrolled, or install signed modules. "
            "`provision explain secure-boot-unsigned` says more."
        )
        return error("secure-boot-unsigned", message, fix)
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
    if message := said(OFF_THE_BUS) or said(NO_GPU):
        return error("gpu-missing", message, RESEAT)
    if message := said(r"PCI I/O region assigned to your NVIDIA device is invalid"):
        fix = "Turn on Above 4G Decoding in the firmware, or boot with pci=realloc."
        return error("module-load-refused", message, fix)
    if message := said(r"^nvidia(?:_uvm)?: (?:disagrees about|Unknown symbol|version magic)"):
        fix = (
            "It was built against other headers than this kernel's. Reinstall those, run `dkms "
            "unbuild` for it (`dkms status` has its name), then run provision again."
        )
        return error("module-load-refused", message, fix)
    if message := said(r"None of the NVIDIA devices were initialized"):
        message = said("probe routine was not called|already bound to") or message
        fix = "Remove the cause, which `dmesg` on the node shows, and run `modprobe nvidia`."
        return error("module-load-refused", message, fix)
    return None


def check_disabled(facts: Facts, reloads: bool = False, reboots: bool = False) -> Finding | None:
    """An error if a module that is kept out is not loaded, or is about to be unloaded."""
    driver = facts.driver
    rules = [
        (place, line, bool(needed[1]))
        for place, line in facts.health.module_rules
        for needed in map(NEEDED.fullmatch, _kept_out(line))
        if needed and place != BAR
    ]
    if facts.health.modules_disabled and (reloads or not (driver.loaded and driver.uvm_device)):
        return error(
            "module-disabled",
            "The kernel loads no more modules in this boot: kernel.modules_disabled is 1.",
            "Take that setting out of /etc/sysctl.d, or have it made once the driver is loaded. "
            "Then reboot the node.",
        )
    if not rules:
        return None
    places = dict.fromkeys(place for place, _, _ in rules)
    titles = {COMMAND_LINE: "the kernel's command line"}
    lines = dict.fromkeys(f"`{excerpt(line)}` in {titles.get(at, at)}" for at, line, _ in rules)
    fix = "Remove that, unless the node is meant to run without the driver."
    if COMMAND_LINE in places:
        fix += " The command line changes with a reboot."
    if any(place.endswith("lib/modprobe.d/blacklist-nvidia.conf") for place in places):
        fix += " If prime-select wrote the file, run `prime-select on-demand`."
    message = f"The driver is kept from loading by {listed(lines, most=3)}."
    is_out = not driver.loaded or (not driver.uvm_device and any(uvm for _, _, uvm in rules))
    if is_out or reloads or reboots:
        return error("module-disabled", message, fix)
    return warning("module-disabled", f"{message} It will be gone after a reboot.", fix)


def _kept_out(line: str) -> list[str]:
    """The modules that a line disables. `blacklist` does not count: a load by name ignores it."""
    match line.replace("=", " ", 1).split(maxsplit=2):
        case ["module_blacklist", names]:
            return names.split(",")
        case ["alias", name, target] if not target.startswith("nvidia"):
            return [name]
        case ["install", name, command] if DOES_NOTHING.fullmatch(command):
            return [name]
    return []
