"""Collect what the site has made of the node: its disks, proxy, repositories and Pythons."""

import os
import re
import sys
from typing import Dict, List, Tuple

from provisioner.node import files, smi
from provisioner.node.containers import daemons
from provisioner.node.packages import installed, managers
from provisioner.node.system import Json, matches, read, redact

# Signs of the GPU Operator, and of its driver's container. A pod's logs outlast a reboot.
OPERATOR = ("/run/nvidia/validations", "/var/log/pods/*_nvidia-operator-validator-*")
OPERATOR_DRIVER = (
    smi.CONTAINED,
    "/var/log/pods/*_nvidia-driver-daemonset-*",
    "/var/log/pods/*_nvidia-gpu-driver-*",
)
WANTS: Dict[str, Tuple[str, ...]] = {
    "files": (
        "/etc/kernel/next-boot-pin",
        "/etc/kernel/proxmox-boot-pin",
        "/run/systemd/container",
        "/sys/class/dmi/id/sys_vendor",
    ),
    "paths": (
        *OPERATOR,
        *OPERATOR_DRIVER,
        f"{smi.DRIVER_ROOT}/dev/nvidia-uvm",
        "/cm/local/apps",
        "/cm/images/*",
        "/etc/dgx-release",
        "/etc/nv_tegra_release",
        "/opt/dlami",
        "/run/ostree-booted",
        "/warewulf/wwclient",
        "/usr/bin/python3.[0-9]",
        "/usr/bin/python3.[0-9][0-9]",
    ),
    "programs": ("dracut", "nvidia-gridd", "nvidia-vgpu-mgr", "update-ca-certificates"),
    "packages": (
        "elfutils-libelf-devel",
        "gcc",
        "glx-*",
        "kernel*",
        "lambda-stack-cuda",
        "make",
        "proxmox-default-*",
        "proxmox-headers-*",
        "proxmox-kernel-*",
        "proxmox-ve",
        "python3-dnf-plugin-versionlock",
        "tar",
        "update-glx",
    ),
}
PLACES = ("/boot", "/tmp", "/usr", "/var/cache", "/var/lib", "/var/tmp")
# Only these lines leave the node: the rest can hold passwords and tokens.
DNF_KEYS = "enabled|baseurl|mirrorlist|metalink|gpgkey|proxy|includepkgs"
DNF_LINES = rf"{files.PROXY_MARK}|\[.*\]|({DNF_KEYS}) *=.*"
BOOT_WORDS = r"(vfio[-_]pci\.ids|pci[-_]stub\.ids|rd\.driver\.pre|memhp_default_state)=\S+"


def collect(survey: Json, processes: Dict[str, str], locks: str) -> Json:
    environment = read("/etc/environment") or ""
    exported = re.findall(r"^(?:export )?https?_proxy=[\"']?([^\s\"']+)", environment, re.I | re.M)
    images = matches("/boot/vmlinuz-*", "/boot/initr*")
    return {
        "python_version": list(sys.version_info[:2]),
        # Only the controller can tell these two.
        "greeting": False,
        "greeting_like_json": False,
        "disks": {place: disk(place) for place in PLACES if os.path.isdir(place)},
        "boot_sizes": {path: os.path.getsize(path) for path in images if os.path.isfile(path)},
        "boot_options": _boot_options(),
        "lock_holder": installed.lock_holder(locks),
        "half_installed": installed.half_installed(),
        "keyrings": installed.keyrings(survey["files"]),
        "dnf_files": {
            path: _lines(path, DNF_LINES)
            for path in matches("/etc/dnf/dnf.conf", "/etc/yum.repos.d/*.repo")
        },
        "package_proxy": daemons.safe_url(managers.current().proxy() or "") or None,
        "shell_proxy": daemons.safe_url(exported[0]) if exported else None,
    }


def disk(place: str) -> Json:
    stat = os.statvfs(place)
    return {
        "device": os.stat(place).st_dev,
        # No size: a file system that does not count its space.
        "free": stat.f_bavail * stat.f_frsize if stat.f_blocks else None,
        "noexec": bool(stat.f_flag & os.ST_NOEXEC),
    }


def _lines(path: str, wanted: str) -> str:
    lines = (line.strip() for line in (read(path) or "").splitlines())
    kept = (re.sub(r"\?\S*", "", line) for line in lines if re.fullmatch(wanted, line))
    return redact("".join(line + "\n" for line in kept))


def _boot_options() -> List[str]:
    """What reserves a GPU for a guest, loads a driver despite a blacklist, or onlines memory."""
    options = [match.group(0) for match in re.finditer(BOOT_WORDS, read("/proc/cmdline") or "")]
    for path in matches("/etc/modprobe.d/*.conf"):
        reserved = re.findall(r"^options +vfio[-_]pci .*?\b(ids=\S+)", read(path) or "", re.M)
        options += [f"vfio-pci.{ids}" for ids in reserved]
    early = re.findall(r"^(nouveau|nova.core)\b", read("/etc/initramfs-tools/modules") or "", re.M)
    return options + [f"initramfs-tools={name}" for name in early]
