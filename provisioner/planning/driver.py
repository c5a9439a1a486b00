"""The driver in the kernel: built for the right kernels, loaded, and set up at every boot."""

from collections.abc import Iterator

from provisioner.outcome import Finding, error, warning
from provisioner.planning.driver_packages import Target
from provisioner.planning.model import Draft, Node
from provisioner.planning.repositories import HEADER
from provisioner.planning.steps import Argv, DriverStep, File
from provisioner.planning.toolkit import REFRESHED_SPEC
from provisioner.wording import listed

PERSISTENCED = "nvidia-persistenced.service"
BOOT_UNIT = "provision-nvidia-devices.service"

BOOT_SCRIPT = File(
    path="/usr/local/sbin/provision-nvidia-devices",
    mode="0755",
    content=f"""#!/bin/sh
{HEADER}# A container cannot load nvidia-uvm or create its devices, so the host does, at boot.
set -eu
modprobe nvidia
modprobe nvidia-uvm
if command -v nvidia-modprobe >/dev/null; then
    exec nvidia-modprobe -u -c 0
fi
major=$(sed -n 's/^ *\\([0-9]*\\) nvidia-uvm$/\\1/p' /proc/devices)
[ -e /dev/nvidia-uvm ] || mknod -m 666 /dev/nvidia-uvm c "$major" 0
[ -e /dev/nvidia-uvm-tools ] || mknod -m 666 /dev/nvidia-uvm-tools c "$major" 1
""",
)
# The toolkit's own unit does this too, but skips a module named as Debian's open one is.
CDI_AT_BOOT = f"""\
EnvironmentFile=-/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env
ExecStart=-/usr/bin/nvidia-ctk cdi generate --output={REFRESHED_SPEC}
"""


def boot_service(cdi: bool) -> File:
    """Ubuntu's nvidia-persistenced cannot be enabled, and stops unless some unit wants it."""
    return File(
        path=f"/etc/systemd/system/{BOOT_UNIT}",
        content=f"""{HEADER}[Unit]
Description=Load the NVIDIA driver and create its devices
Wants={PERSISTENCED}
Before={PERSISTENCED} nvidia-cdi-refresh.service docker.service containerd.service

[Service]
Type=oneshot
RemainAfterExit=yes
TimeoutStartSec=300
ExecStart={BOOT_SCRIPT.path}
{CDI_AT_BOOT if cdi else ""}
[Install]
WantedBy=multi-user.target
""",
    )


def plan_driver(
    node: Node, target: Target, kernels: tuple[str, ...], cdi: bool, draft: Draft
) -> DriverStep | None:
    facts = node.facts
    builds = _builds(node, target, kernels, draft)
    if builds:
        draft.findings.extend(_check_secure_boot(node))

    files = node.lacking(BOOT_SCRIPT, boot_service(cdi))
    enable = (BOOT_UNIT,) if files or not facts.unit(BOOT_UNIT).enabled else ()
    if enable:
        draft.change("driver-boot", "Load the driver and create /dev/nvidia-uvm at every boot")

    loaded = facts.driver.loaded
    if loaded and not loaded.matches(target.version, target.flavour):
        draft.reboot_reasons.append(f"replace the loaded {loaded.flavour} module {loaded.version}")
    return DriverStep(builds=builds, files=files, enable=enable) if builds or enable else None


def plan_services(node: Node, draft: Draft) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The units to run again, and those to start."""
    facts = node.facts
    persistenced = facts.unit(PERSISTENCED)
    start = () if persistenced.masked else (PERSISTENCED,)
    if persistenced.masked:
        draft.findings.append(
            warning(
                "persistenced-masked",
                "nvidia-persistenced is masked, so an idle GPU is set up anew for every job.",
                "Run `systemctl unmask nvidia-persistenced` on the node.",
            )
        )
    if draft.reboot_reasons:
        return (), (BOOT_UNIT, *start)
    if facts.driver.loaded is None or not facts.driver.uvm_device:
        draft.change("driver-load", "Load the driver and create /dev/nvidia-uvm")
        return (BOOT_UNIT,), start
    if start and not persistenced.active:
        draft.change("driver-persistenced", "Start nvidia-persistenced")
        return (), (BOOT_UNIT, *start)
    return (), ()


def _builds(node: Node, target: Target, kernels: tuple[str, ...], draft: Draft) -> tuple[Argv, ...]:
    if target.installs:
        # The package builds for the running and the newest kernel, which need not be the next.
        return tuple(("dkms", "autoinstall", "-k", release) for release in kernels)
    driver = node.facts.driver
    source = driver.dkms_source(target.version)
    unbuilt = [
        release
        for release in kernels
        if release not in driver.built
        or not driver.built[release].matches(target.version, target.flavour)
    ]
    if source is None or not unbuilt:
        return ()
    draft.change("driver-build", f"Build the NVIDIA module for kernel {listed(unbuilt)}")
    return tuple(("dkms", "install", "--force", source, "-k", release) for release in unbuilt)


def _check_secure_boot(node: Node) -> Iterator[Finding]:
    kernels = node.facts.kernels
    if kernels.secure_boot and not kernels.signing_key_enrolled:
        ubuntu = node.facts.os.id == "ubuntu"
        key = "/var/lib/shim-signed/mok/MOK.der" if ubuntu else "/var/lib/dkms/mok.pub"
        make = "update-secureboot-policy --new-key" if ubuntu else "dkms generate_mok"
        yield error(
            "secure-boot-unsigned",
            "Secure Boot is on and DKMS's signing key is not enrolled, so the kernel would "
            "refuse the module.",
            f"Install dkms and mokutil, run `{make}` and `mokutil --import {key}`, and confirm "
            "at the console on the next boot. Or turn Secure Boot off.",
        )
