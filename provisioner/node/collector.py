"""The survey: raw file contents and command outputs."""

import glob
import os
import re
import shutil
import sys
from typing import Dict, List, Optional

from provisioner.node.docker import collect_docker, run_containers
from provisioner.node.system import (
    Json,
    link_target,
    listing,
    modified,
    read,
    redact,
    run,
    search_path,
)

FORMAT = 1
SMI_DEADLINE = 60

FILES = (
    "/etc/os-release",
    "/proc/sys/kernel/osrelease",
    "/proc/sys/kernel/random/boot_id",
    "/proc/driver/nvidia/version",
    "/sys/module/apparmor/parameters/enabled",
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d/*.list",
    "/etc/apt/sources.list.d/*.sources",
    "/etc/cdi/*",
    "/var/run/cdi/*",
    # What provision itself writes.
    "/etc/apt/preferences.d/00-provision-*",
    "/etc/modprobe.d/provision-*",
    "/etc/systemd/system/provision-*",
    "/usr/local/sbin/provision-*",
)
# Of these files only the matching lines leave the node: the rest can hold secrets.
EXCERPTS = {
    "/etc/cdsw/config/cdsw.conf": r"\s*(export\s+)?NVIDIA_(GPU_ENABLE|LIBRARY_PATH)=",
    "/etc/default/grub": r"\s*GRUB_DEFAULT=",
    "/etc/default/grub.d/*.cfg": r"\s*GRUB_DEFAULT=",
    "/boot/grub/grubenv": r"(saved|next)_entry=",
}
# Only whether these exist, and since when.
PATHS = (
    "/boot/vmlinuz-*",
    "/boot/initrd.img-*",
    "/lib/modules/*/build/include",
    "/sys/module/nouveau/initstate",
    "/sys/module/nova_core/initstate",
    "/dev/nvidia-uvm",
    "/dev/dxg",
    "/etc/modprobe.d/provision-*",
    "/var/lib/dkms/nvidia*/*/source",
    "/var/lib/dpkg/updates/[0-9]*",
    "/var/lib/nvidia-docker/volumes/nvidia_driver/*/bin/nvidia-smi",
    "/var/lib/nvidia-docker/volumes/nvidia_driver/*/lib64/libnvidia-ml.so.1",
    "/snap/bin/docker",
)
LIBRARIES = ("/usr/lib/*-linux-gnu/libnvidia-ml.so.1", "/usr/lib*/libnvidia-ml.so.1")
PROGRAMS = (
    "apptainer",
    "containerd",
    "crio",
    "dockerd",
    "enroot",
    "nvidia-smi",
    "nvidia-uninstall",
    "podman",
    "update-initramfs",
)
PACKAGES = (
    "*nvidia*",
    "libcuda*",
    "libnv*",
    "cuda-drivers*",
    "linux-image-*",
    "linux-headers-*",
    "linux-modules-extra-*",
    "apparmor",
    "build-essential",
    "ca-certificates",
    "dkms",
    "docker*",
)
UNITS = (
    "docker.service",
    "nvidia-cdi-refresh.service",
    "nvidia-fabricmanager.service",
    "nvidia-persistenced.service",
    "provision-nvidia-devices.service",
)
# Debian's packages rename the module.
MODULE_NAMES = ("nvidia", "nvidia-current", "nvidia-current-open")
MOK_CERTIFICATES = ("/var/lib/shim-signed/mok/MOK.der", "/var/lib/dkms/mok.pub")


def survey() -> Json:
    processes = _processes()
    files = _files()
    paths = {path: modified(path) for path in _matches(*PATHS)}
    # As root, nvidia-smi would load a module that is not loaded.
    loaded = "/proc/driver/nvidia/version" in files
    smi = run(["nvidia-smi", "-q", "-x"], SMI_DEADLINE) if loaded else None
    dpkg_format = "${Package}\t${Architecture}\t${Version}\t${db:Status-Status}\t${Maintainer}\n"
    return {
        "format": FORMAT,
        "uid": os.geteuid(),
        "python": sys.executable,
        "machine": os.uname().machine,
        "files": files,
        "paths": {path: time for path, time in paths.items() if time is not None},
        "libraries": [os.path.realpath(path) for path in _matches(*LIBRARIES) if modified(path)],
        "programs": [name for name in PROGRAMS if shutil.which(name, path=search_path())],
        "pci": _pci(),
        "modinfo": _modinfo(),
        "packages": run(["dpkg-query", "--show", "--showformat", dpkg_format, *PACKAGES]),
        "units": run(["systemctl", "show", "-p", "Id,LoadState,ActiveState,UnitFileState", *UNITS]),
        "smi": smi,
        "dpkg": _dpkg_state(),
        "secure_boot": _secure_boot(),
        "processes": sorted(processes),
        "gpu_holders": _gpu_holders() if smi and smi["status"] != 0 else [],
        "kubelet_endpoint": _kubelet_endpoint(processes.get("kubelet")),
        "docker": collect_docker(processes.get("dockerd")),
    }


def verify(image: str, tests: Dict[str, List[str]]) -> Json:
    """The survey and the test containers, in one visit."""
    collected = survey()
    runnable = tests and collected["docker"]["running"] and collected["smi"]
    return {"survey": collected, "containers": run_containers(image, tests) if runnable else None}


def build_errors(path: str) -> List[str]:
    """The compiler's errors in a build log, else the log's last lines."""
    lines = (read(path) or "").splitlines()
    return [line for line in lines if re.search(r": (fatal )?error: ", line)][:1] or lines[-6:]


def _matches(*patterns: str) -> List[str]:
    return [path for pattern in patterns for path in sorted(glob.glob(pattern))]


def _files() -> Dict[str, str]:
    files = {}
    for path in _matches(*FILES):
        text = read(path)
        # Other vendors' CDI specs are none of our business.
        if text is not None and ("/cdi/" not in path or "nvidia.com/gpu" in text):
            files[path] = redact(text)
    for pattern, wanted in EXCERPTS.items():
        for path in _matches(pattern):
            lines = (read(path) or "").splitlines()
            files[path] = "".join(line + "\n" for line in lines if re.match(wanted, line))
    return files


def _pci() -> Optional[List[Json]]:
    """NVIDIA's devices, or None if the bus cannot be seen."""
    root = "/sys/bus/pci/devices"
    if not os.path.isdir(root):
        return None
    return [
        {
            "address": address,
            "device": read(f"{root}/{address}/device"),
            "class": read(f"{root}/{address}/class"),
            "driver": link_target(f"{root}/{address}/driver"),
        }
        for address in listing(root)
        if (read(f"{root}/{address}/vendor") or "").strip() == "0x10de"
    ]


def _modinfo() -> Dict[str, str]:
    """By kernel release, for the kernels that have the NVIDIA module."""
    found = {}
    for release in listing("/lib/modules"):
        index = read(f"/lib/modules/{release}/modules.dep") or ""
        for name in MODULE_NAMES:
            if f"/{name}.ko" in index:
                result = run(["modinfo", "-k", release, name])
                if result["status"] == 0:
                    lines = result["stdout"].splitlines()
                    wanted = ("version:", "license:")
                    found[release] = "\n".join(line for line in lines if line.startswith(wanted))
                    break
    return found


def _dpkg_state() -> Json:
    """Whether dpkg's lock is held, and how apt's last transaction began and ended."""
    try:
        inode = f":{os.stat('/var/lib/dpkg/lock-frontend').st_ino} "
    except OSError:
        inode = None
    last = (read("/var/log/apt/history.log") or "").rpartition("Start-Date:")[2]
    command = re.search(r"^Commandline: (\S+ \S*)", last, re.MULTILINE)
    failed = bool(last) and ("\nError:" in last or "\nEnd-Date:" not in last)
    return {
        "half_done": failed and bool(run(["dpkg", "--audit"])["stdout"].strip()),
        "locked": inode is not None and inode in (read("/proc/locks") or ""),
        "last_command": command.group(1) if command else None,
        "last_failed": failed,
    }


def _secure_boot() -> Optional[Json]:
    variables = _matches("/sys/firmware/efi/efivars/SecureBoot-*")
    if not variables or not (read(variables[0]) or "").endswith("\x01"):
        return None
    return {
        "state": run(["mokutil", "--sb-state"]),
        "keys": [run(["mokutil", "--test-key", path]) for path in _matches(*MOK_CERTIFICATES)],
    }


def _pids() -> List[str]:
    return sorted((entry for entry in listing("/proc") if entry.isdigit()), key=int)


def _name(pid: str) -> str:
    return (read(f"/proc/{pid}/comm") or "").strip()


def _processes() -> Dict[str, str]:
    """One process id for each name, leaving out what runs in containers."""
    ours = link_target("/proc/self/ns/pid")
    found: Dict[str, str] = {}
    for pid in _pids():
        name = _name(pid)
        if name not in found and link_target(f"/proc/{pid}/ns/pid") in (ours, None):
            found[name] = pid
    return found


def _gpu_holders() -> List[str]:
    """Who has a GPU open. Needed only when nvidia-smi cannot tell."""
    return sorted(
        {
            _name(pid)
            for pid in _pids()
            for descriptor in listing(f"/proc/{pid}/fd")
            if re.match(r"/dev/nvidia\d", link_target(f"/proc/{pid}/fd/{descriptor}") or "")
        }
    )


def _kubelet_endpoint(pid: Optional[str]) -> Optional[str]:
    if pid is None:
        return None
    text = (read(f"/proc/{pid}/cmdline") or "") + (read("/var/lib/kubelet/config.yaml") or "")
    match = re.search(r"container-?runtime-?endpoint[=:\0]\s*([^\s\0]+)", text, re.IGNORECASE)
    return match.group(1) if match else ""
