"""The survey: raw file contents and command outputs."""

import importlib
import os
import re
import sys
import time
from typing import Any, Dict, List, Optional, Tuple

from provisioner.node import (
    activity,
    fabric,
    gpu_users,
    health,
    journal,
    links,
    machine,
    module,
    out_of_tree,
    site,
    system,
    units,
    wsl,
)
from provisioner.node.containers import docker, engines, stores
from provisioner.node.health import SMI_DEADLINE
from provisioner.node.packages import apt_lists, installed, managers, own_installs
from provisioner.node.system import Json, has_program, listing, matches, modified, read, redact

FORMAT = 2

# Each one's `collect` adds a section to the survey, and its `WANTS` adds to the lists below.
SECTIONS: Dict[str, Any] = {
    "engines": engines,
    "fabric": fabric,
    "health": health,
    "module": module,
    "site": site,
}

FILES = (
    "/etc/os-release",
    "/proc/sys/kernel/osrelease",
    "/proc/sys/kernel/random/boot_id",
    "/proc/driver/nvidia/version",
    "/sys/module/apparmor/parameters/enabled",
    "/etc/cdi/*",
    "/var/run/cdi/*",
    # What provision itself writes.
    "/etc/modprobe.d/provision-*",
    "/etc/systemd/system/provision-*",
    "/usr/local/sbin/provision-*",
)
# Of these files only the matching lines leave the node: the rest can hold secrets.
EXCERPTS = {
    "/etc/cdsw/config/cdsw.conf": r"\s*(export\s+)?NVIDIA_(GPU_ENABLE|LIBRARY_PATH)=",
    "/etc/default/grub": r"\s*GRUB_DEFAULT=",
    "/etc/default/grub.d/*.cfg": r"\s*GRUB_DEFAULT=",
    "/boot/grub2/grubenv": r"(saved|next)_entry=",
    "/boot/grub/grubenv": r"(saved|next)_entry=",
}
# Only whether these exist, and since when.
PATHS = (
    "/boot/vmlinuz-*",
    "/lib/modules/*/build/include",
    "/sys/module/nouveau/initstate",
    "/sys/module/nova_core/initstate",
    "/dev/nvidia-uvm",
    "/dev/dxg",
    "/etc/modprobe.d/provision-*",
    "/var/lib/dkms/nvidia*/*/source",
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
    "libblas3",
    "liblapack3",
    "libomp5",
)
UNITS = (
    "docker.service",
    "nvidia-cdi-refresh.service",
    "nvidia-fabricmanager.service",
    "nvidia-persistenced.service",
    "provision-nvidia-devices.service",
)


def survey(
    verifying: bool = False,
    timeout: float = SMI_DEADLINE,
    image: str = "",
    engine: str = "auto",
    images: Optional[List[str]] = None,
    platforms: Optional[Dict[str, Json]] = None,
    now: Optional[float] = None,
) -> Json:
    """`images` are those that a bundle is to bring. `platforms` are their scripts' arguments.

    `now` is the controller's time.
    """
    clock_offset = None if now is None else round(time.time() - now)
    noted = journal.collect()  # first, or a step could end after its work was surveyed half done
    if "transaction" in noted:
        noted["transaction"]["rpms"] = installed.rpms(noted["transaction"])
    processes = system.own_processes()
    files = _files()
    paths = {path: modified(path) for path in matches(*_wanted("paths", PATHS))}
    loaded, in_wsl = "/proc/driver/nvidia/version" in files, wsl.is_wsl()
    pci = _pci()
    finish_links = links.begin(health.gpus_of(pci), loaded, timeout)
    smi = wsl.report(timeout) if in_wsl else health.query(loaded, verifying, timeout)
    linked = finish_links()
    locks, manager = installed.kernel_locks(), managers.current()
    collected: Json = {
        "format": FORMAT,
        "uid": os.geteuid(),
        "python": sys.executable,
        "machine": os.uname().machine,
        "files": files,
        "paths": {path: since for path, since in paths.items() if since is not None},
        "libraries": [os.path.realpath(path) for path in matches(*LIBRARIES) if modified(path)],
        "programs": [name for name in _wanted("programs", PROGRAMS) if has_program(name)],
        "pci": pci,
        "links": linked,
        "modinfo": module.modinfo(),
        "packages": manager.installed(_wanted("packages", PACKAGES)),
        "units": units.states(_wanted("units", UNITS)),
        "smi": smi,
        "dpkg": installed.dpkg_state(locks),
        "secure_boot": module.secure_boot(),
        "processes": sorted(processes),
        "gpu_holders": health.gpu_holders() if smi and smi["status"] != 0 else [],
        "kubelet_endpoint": engines.kubelet_endpoint(processes.get("kubelet")),
        "docker": docker.collect_docker(processes.get("dockerd")),
        "journal": noted,
        "activity": activity.collect(),
        "clock_offset": clock_offset,
        "kernel_modules": module.packaged_apart(),
        "module_rules": module.rules(),
        "foreign_modules": out_of_tree.modules(),
        "identity": machine.identity(),
        "control_plane": machine.control_plane(),
    }
    if in_wsl:
        collected["wsl"] = wsl.collect(collected)
    asked = {"engines": (image, engine), "site": (locks,)}
    sections = {
        name: section.collect(collected, processes, *asked.get(name, ()))
        for name, section in SECTIONS.items()
    }
    collected.update(sections)
    collected["displays"] = gpu_users.displays(collected)
    collected["own_epel"] = own_installs.own_epel(collected)
    collected["kernel_offers"] = apt_lists.offered_kernels(collected)
    collected["package_origins"] = manager.origins(collected)
    collected["driver_offers"] = manager.driver_offers(collected)
    collected["own_builds"] = apt_lists.own_builds()
    collected["own_installs"] = own_installs.collect(collected, manager.history)
    holders = collected["module"]["holders"]
    collected["holder_units"] = {pid: out_of_tree.unit_of(pid) for pid, _ in holders}
    if images:
        collected["stores"] = stores.collect(collected, images)
        # An engine often has a disk of its own.
        roots = filter(os.path.isdir, (each["root"] for each in collected["stores"].values()))
        collected["site"]["disks"].update({root: site.disk(root) for root in roots})
    if platforms:
        collected["platforms"] = {
            name: importlib.import_module(f"provisioner.node.platforms.{name}").collect(
                collected, **given
            )
            for name, given in platforms.items()
        }
    return collected


def verify(
    image: str,
    tests: Dict[str, List[str]],
    engine: Optional[Json] = None,
    gpus: Optional[Json] = None,
    may_load: bool = False,
    timeout: float = SMI_DEADLINE,
    images: Optional[Json] = None,
    platforms: Optional[Dict[str, Json]] = None,
) -> Json:
    """The survey, the active checks and the test containers, in one remote call."""
    name = (engine or {}).get("name", "auto")
    collected = survey(
        may_load, timeout, image, name, images["names"] if images else None, platforms
    )
    return {
        "survey": collected,
        "exercise": health.run_active_checks(collected, gpus) if gpus else None,
        "containers": engines.run_tests(collected, image, tests, engine or {}),
    }


def _wanted(kind: str, own: Tuple[str, ...]) -> List[str]:
    wants = (managers.current().wants, *(section.WANTS for section in SECTIONS.values()))
    more = (name for each in wants for name in each.get(kind, ()))
    return list(dict.fromkeys((*own, *more)))


def _files() -> Dict[str, str]:
    files = {}
    for path in matches(*_wanted("files", FILES)):
        text = read(path)
        # Other vendors' CDI specs are none of our business.
        if text is not None and ("/cdi/" not in path or "nvidia.com/gpu" in text):
            files[path] = redact(text)
    for pattern, wanted in EXCERPTS.items():
        for path in matches(pattern):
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
            "subsystem": read(f"{root}/{address}/subsystem_device"),
            "class": read(f"{root}/{address}/class"),
            "driver": system.link_target(f"{root}/{address}/driver"),
        }
        for address in listing(root)
        if (read(f"{root}/{address}/vendor") or "").strip() == "0x10de"
    ]
