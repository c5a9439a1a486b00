"""Turn a lab node into plain Debian: what a container allows first, and the rest at the end."""

from tests.lab import Node, templates
from tests.lab.shell import STANDINS

PREAMBLE = """
set -eu
restore() {
    for command; do
        rm -f "$command"
        dpkg-divert --quiet --local --rename --remove "$command"
    done
}
"""
KERNEL = """
rm /etc/apt/sources.list.d/lab-kernel.sources
apt-get update
apt-get install --yes --no-install-recommends linux-image-amd64
apt-get purge --yes 'linux-*-lab'
"""
# The initramfs that provision builds is the one that boots, so it needs every hook and the real
# kmod. It carries nouveau, as on a server that shows a console early.
INITRAMFS = """
restore /usr/sbin/modprobe /usr/sbin/rmmod
printf '%s\\n' virtio_blk ext4 >>/etc/initramfs-tools/modules
cat >/etc/initramfs-tools/hooks/nouveau <<'HOOK'
#!/bin/sh
[ "$1" != prereqs ] || exit 0
. /usr/share/initramfs-tools/hook-functions
manual_add_modules nouveau
HOOK
chmod +x /etc/initramfs-tools/hooks/nouveau /usr/share/initramfs-tools/hooks/*
"""
THE_REST = """
restore $(dpkg-divert --list | awk '/^local diversion/ { print $4 }')
systemctl disable lab-boot.service
rm -rf /usr/lib/provision-lab $stand_ins
systemctl unmask systemd-udevd.service systemd-udevd-control.socket \\
    systemd-udevd-kernel.socket systemd-udev-trigger.service
printf '%s\\n' [Match] Name=eth0 [Network] "Address=$address" >/etc/systemd/network/eth0.network
systemctl enable systemd-networkd.service
"""


def install_real_kernel(node: Node) -> None:
    """Afterwards the node claims to run Debian's kernel, and DKMS builds for that one alone."""
    node.run(PREAMBLE + KERNEL)
    node.reboot()
    node.run(PREAMBLE + INITRAMFS)


def remove_stand_ins(node: Node) -> None:
    """Afterwards the node is off, and its disk boots only under a kernel of its own."""
    top = STANDINS / "system"
    stand_ins = " ".join(f"/{path.relative_to(top)}" for path in templates.files_under(top / "usr"))
    address = f"{node.address}/{node.lab.network.subnet.prefixlen}"
    node.run(f"set -f; address={address} stand_ins='{stand_ins}'{PREAMBLE}{THE_REST}")
    node.power_off()
