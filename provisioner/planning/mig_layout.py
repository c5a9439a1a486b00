"""The MIG layout that the settings declare, and whether the GPUs can have it."""

import re
from collections.abc import Iterator

from provisioner.outcome import Finding, error
from provisioner.planning.model import Node
from provisioner.survey.smi import SmiGpu
from provisioner.wording import counted, listed

# By GPU index. A GPU with no profiles has MIG off, and one that is not there is left alone.
Layout = dict[int, tuple[str, ...]]
MEMORY_SLICES = 8
SCRIPT_PATH = "/usr/local/sbin/provision-mig"


def declared_layout(node: Node) -> Layout:
    """Each GPU's profiles come largest first, so that the driver finds room for all."""
    asked = node.settings.mig
    if asked == "keep":
        return {}
    if asked == "auto":
        script = node.facts.own_files.get(SCRIPT_PATH)
        ours = map(int, re.findall(r"(?m)^ensure (\d+)", script.content if script else ""))
        return {index: () for index in ours if index < len(node.facts.gpus)}
    lists = asked if isinstance(asked, dict) else {"all": ()}
    layout = dict.fromkeys(range(len(node.facts.gpus)), lists["all"]) if "all" in lists else {}
    layout |= {int(index): each for index, each in lists.items() if index != "all"}
    return {
        index: tuple(sorted(each, key=lambda name: (_size(name), name), reverse=True))
        for index, each in sorted(layout.items())
    }


def reported(node: Node, index: int) -> SmiGpu | None:
    """nvidia-smi numbers the GPUs in the order of the PCI bus."""
    address = node.facts.gpus[index].address
    return next((gpu for gpu in node.facts.smi_gpus if gpu.address == address), None)


def in_mig_mode(node: Node) -> list[int]:
    """The GPUs that will be in MIG mode once the plan is carried out."""
    layout = declared_layout(node)
    return [
        index
        for index in range(len(node.facts.gpus))
        if layout.get(index, (gpu := reported(node, index)) and gpu.mig)
    ]


def check_layout(node: Node, layout: Layout) -> Iterator[Finding]:
    gpus = node.facts.gpus
    if beyond := [index for index in layout if index >= len(gpus)]:
        yield error(
            "mig-layout-invalid",
            f"provision_mig names GPU {listed(beyond)}, but the node has "
            f"{counted(len(gpus), 'GPU')}.",
            "Number the GPUs from 0, as nvidia-smi does.",
        )
    # One finding for all the GPUs that it is true of.
    faults: dict[Finding, list[int]] = {}
    for index, profiles in layout.items():
        if profiles and index not in beyond and (fault := _fault(node, index, profiles)):
            faults.setdefault(fault, []).append(index)
    for fault, indexes in faults.items():
        yield fault.model_copy(update={"message": f"GPU {listed(indexes)}: {fault.message}"})


def _fault(node: Node, index: int, profiles: tuple[str, ...]) -> Finding | None:
    device, catalog = node.facts.gpus[index].device_id, node.catalog
    name, gpu = catalog.gpus.name(device), reported(node, index)
    capable = catalog.fabric.has_mig(device) or not catalog.gpus.generation(device).known
    if not (gpu.mig_supported if gpu else capable):
        return error(
            "mig-unsupported",
            f"the {name} {'offers no MIG as it is set up' if capable else 'has no MIG'}.",
            "In provision_mig, give profiles by index to only those GPUs that have MIG.",
        )
    own = node.facts.fabric.mig_profiles.get(index)
    offered = own or catalog.fabric.mig_profiles(device)
    if not offered:
        return None
    if unknown := [each for each in dict.fromkeys(profiles) if each not in offered]:
        otherwise = " If its driver has others, run `nvidia-smi -mig 1` there: then those count."
        return error(
            "mig-layout-invalid",
            f"the {name} has no MIG profile {listed(unknown, 'or')}.",
            f"Choose from {listed(offered, most=20)}.{'' if own else otherwise}",
        )
    if excess := _excess(profiles, whole=max(map(_size, offered))):
        return error(
            "mig-layout-invalid",
            f"{listed(profiles)} do not fit on the {name}: they take {excess}.",
            "Give it fewer or smaller profiles in provision_mig.",
        )
    return None


def _excess(profiles: tuple[str, ...], whole: tuple[int, int]) -> str | None:
    """Where the sums fit, the places that the profiles may start at leave room too."""
    sizes = [_size(each) for each in profiles]
    compute = sum(slices for slices, _ in sizes)
    memory = sum(round(MEMORY_SLICES * gigabytes / whole[1]) for _, gigabytes in sizes)
    media = sum("+me" in each for each in profiles)
    if compute > whole[0]:
        return f"{compute} compute slices of {whole[0]}"
    if memory > MEMORY_SLICES:
        return f"{memory} eighths of its memory"
    return f"its media engines {media} times" if media > 1 else None


def _size(profile: str) -> tuple[int, int]:
    """3g.20gb has 3 compute slices and 20 GB."""
    slices, gigabytes = re.findall(r"\d+", profile)[:2]
    return int(slices), int(gigabytes)
