"""A lab node's disk, booted in QEMU. It keeps the node's address and keys, so SSH is the same."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from tests.lab import LabError, Node
from tests.lab.services import listens
from tests.lab.shell import run, wait_until

from .slot import Card, Slot

PACKAGES = ("e2fsprogs", "qemu-system-x86")
BOOT_SECONDS = 900
MEMORY = "2G"
COMMAND_LINE = "root=/dev/vda rw console=ttyS0 net.ifnames=0 panic=-1 systemd.show_status=error"
GPU_ADDRESS = "0000:00:10.0"
GPU = f"/sys/bus/pci/devices/{GPU_ADDRESS}"
UNLOAD = """
set -e
systemctl stop nvidia-persistenced provision-nvidia-devices
for module in nvidia_drm nvidia_modeset nvidia_uvm nvidia nouveau; do
    [ ! -e /sys/module/$module/initstate ] || rmmod $module
done
rm -rf /dev/nvidia*
"""
# Under emulation the kernel takes 10 s to unpack the module, at every attempt to load it, which
# would soon pass for a hung nvidia-smi. kmod goes by a file's content, and not by its name.
UNPACK = """
module=$(modinfo --filename nvidia-current)
xz --decompress --force --stdout "$module" >"$module.new" && mv "$module.new" "$module"
"""


def _accelerators() -> list[str]:
    """Some virtual machines have a /dev/kvm that the processor does not back."""
    backed = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    kvm = ["-accel", "kvm"] if backed and os.access("/dev/kvm", os.R_OK | os.W_OK) else []
    return [*kvm, "-accel", "tcg"]


class Machine:
    def __init__(self, node: Node, card: Card) -> None:
        """The node must be off. Each boot starts from its disk, with `card` in the slot."""
        self.node, self.run, self._card = node, node.run, card
        self._cgroup = node.lab.cgroup.child(f"qemu-{node.name}")
        self._disk = node.folder / "disk.img"
        self._logs = node.folder / "qemu.log", node.folder / "serial.log"
        self._tap = f"{node.lab.network.bridge}-qemu"

    def power_on(self) -> None:
        if self._cgroup.running:
            return
        root = self.node.disk.root
        run("mkfs.ext4", "-q", "-F", "-O", "^has_journal", "-d", root, self._disk, "8G")
        (kernel,), (initramfs,) = root.glob("boot/vmlinuz-*"), root.glob("boot/initrd.img-*")
        self._slot = Slot(self._card)
        slot = self._slot.qemu_end.fileno()
        self._cgroup.start(
            *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot"),
            *(*_accelerators(), "-m", MEMORY, "-machine", "q35,memory-backend=ram"),
            # The slot is sent a descriptor of the memory, so there must be one.
            *("-object", f"memory-backend-memfd,id=ram,size={MEMORY}"),
            *("-kernel", kernel, "-initrd", initramfs, "-append", COMMAND_LINE),
            *("-serial", f"file:{self._logs[1]}"),
            *("-drive", f"file={self._disk},format=raw,if=virtio,cache=unsafe"),
            *("-netdev", f"tap,id=lab,ifname={self._tap},script=no,downscript=no"),
            *("-device", "virtio-net-pci,netdev=lab,romfile="),
            *("-device", f"x-pci-proxy-dev,fd={slot},addr={GPU_ADDRESS[-4:]}"),
            log=self._logs[0],
            pass_fds=(slot,),
        )
        self._slot.qemu_end.close()
        self._wait_for(Path("/sys/class/net", self._tap).exists)
        run("ip", "link", "set", self._tap, "up", "master", self.node.lab.network.bridge)
        self._wait_for(lambda: listens(self.node.address, 22) and self._booted())

    def power_off(self) -> None:
        self._cgroup.destroy()
        self.node.lab.network.forget(self.node.address)

    def swap(self, card: Card | None) -> None:
        """Unload the drivers and change the card. The kernel's log stays as it is."""
        self.power_on()
        self.run(UNLOAD + UNPACK)
        self.run(f"[ ! -e {GPU} ] || echo 1 >{GPU}/remove")
        if card:
            self.insert(card)

    def insert(self, card: Card) -> None:
        """Returns when udev has tried to load the card's driver."""
        self._slot.insert(card)
        self.run(f"echo 1 >/sys/bus/pci/rescan && udevadm settle --timeout {BOOT_SECONDS}")

    def _booted(self) -> bool:
        state = self.run("systemctl is-system-running --wait", check=False).stdout
        return state.strip() in ("running", "degraded")

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        in_time = wait_until(lambda: not self._cgroup.running or condition(), BOOT_SECONDS)
        if not in_time or not self._cgroup.running:
            self.power_off()
            logs = [log.read_text(errors="replace")[-3000:] for log in self._logs if log.exists()]
            raise LabError(f"{self.node.name} did not boot in QEMU:\n" + "\n".join(logs))
