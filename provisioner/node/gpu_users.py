"""Who has a GPU without running CUDA on it: jobs that have been given one, and desktops."""

import json
import os
import re
from typing import Dict, Iterator, List, Optional, Tuple

from provisioner.node.module import holders
from provisioner.node.system import Json, listing, matches, pids, process_name, read, run

KUBELET = "/var/lib/kubelet"
EVERY_GPU = "*"
# A GPU, by UUID, by device name or EVERY_GPU, and who has it.
Claim = Tuple[str, str]


def claims(processes: List[str]) -> Dict[str, str]:
    """Who has been given each GPU, whether or not they have opened it yet."""
    found = [*_containers(), *_pods()]
    if "slurmd" in processes and _slurm_has_allocated_gpus("slurmstepd" in processes):
        # Slurm numbers GPUs in its own way, so we do not guess which are free.
        found.append((EVERY_GPU, "a Slurm job"))
    return dict(found)


def _slurm_has_allocated_gpus(has_steps: bool) -> bool:
    name = os.uname().nodename.partition(".")[0]
    node = run(["scontrol", "--details", "show", "node", name], 10)
    used = re.search(r"\bGresUsed=(\S*)", node["stdout"])
    # Without GPUs among its resources, Slurm gives a job the whole node.
    if used is None or re.search(r"\bGres=(?!\S*gpu)", node["stdout"]):
        return has_steps or bool(re.search(r"\bState=(ALLOCATED|MIXED)", node["stdout"]))
    # gpu:a100:2(IDX:0-1),shard:0
    counts = re.findall(r"(?:gpu|shard|mps):(?:[^:,]+:)?(\d+)(?=[(,]|$)", used.group(1))
    return any(int(count) for count in counts)


def _pods() -> Iterator[Claim]:
    if "gpu.nvidia.com" in (read(f"{KUBELET}/dra_manager_state") or ""):
        yield EVERY_GPU, "a Kubernetes resource claim"
    checkpoint = read(f"{KUBELET}/device-plugins/kubelet_internal_checkpoint")
    if checkpoint is None:
        return
    try:
        for entry in json.loads(checkpoint)["Data"]["PodDeviceEntries"] or []:
            # The entry of a deleted pod stays until the next allocation.
            if os.path.isdir(f"{KUBELET}/pods/{entry['PodUID']}"):
                ids = json.dumps(entry["DeviceIDs"])
                named = re.findall(r"(?:GPU|MIG)-[0-9a-f-]{36}|nvidia\d+", ids)
                ours = entry["ResourceName"].startswith("nvidia.com/")
                for device in named or ([EVERY_GPU] if ours else []):
                    yield device, "a Kubernetes pod"
    except (ValueError, KeyError, TypeError, AttributeError):
        yield EVERY_GPU, "Kubernetes, whose record of allocations cannot be read"


def _containers() -> Iterator[Claim]:
    """By the device nodes in their own /dev, whatever the engine."""
    seen = {None, _file_system("/dev")}
    for pid in pids():
        root = f"/proc/{pid}/root"
        file_system = _file_system(f"{root}/dev")
        if file_system in seen:
            continue
        seen.add(file_system)
        devices = listing(f"{root}/dev")
        # A privileged container has every device. It asked for GPUs only if it has the driver too.
        if "kmsg" in devices and not os.path.lexists(f"{root}/usr/bin/nvidia-smi"):
            continue
        # The device plugin and the exporters see every GPU; the kubelet knows who has one.
        if "kubepods" in (read(f"/proc/{pid}/cgroup") or ""):
            continue
        for device in devices:
            if re.fullmatch(r"nvidia\d+", device):
                yield device, f"a container that runs {process_name(pid)}"


def _file_system(path: str) -> Optional[int]:
    try:
        return os.stat(path).st_dev
    except OSError:
        return None


def displays(survey: Json) -> List[Json]:
    """For each card that has a screen or the firmware's console: who has its devices open."""
    found = []
    for device in survey["pci"] or ():
        folder = f"/sys/bus/pci/devices/{device['address']}"
        # The second is the firmware's framebuffer, where no driver has taken the card.
        cards = matches(f"{folder}/drm/card*", f"{folder}/*-framebuffer.*/drm/card*")
        states = [read(path) or "" for card in cards for path in matches(f"{card}/card*/status")]
        screen = {
            "address": device["address"],
            "connectors": [state.strip() for state in states],
            "boot_vga": (read(f"{folder}/boot_vga") or "").strip() == "1",
        }
        if screen["boot_vga"] or "connected" in screen["connectors"]:
            names = [f"/dev/dri/{re.escape(os.path.basename(card))}$" for card in cards]
            users = holders("|".join([*names, r"/dev/nvidia\d"]))
            found.append(dict(screen, users=sorted({name for _, name in users})))
    return found
