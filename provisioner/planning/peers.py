"""Point out the nodes that differ from their peers: those with the same GPU models."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping

from provisioner.outcome import Finding, warning
from provisioner.planning.model import Node
from provisioner.versions import satisfies
from provisioner.wording import counted, listed

# What else a node's peers have in common with it, and what it has. None keeps a node out.
Vote = tuple[Hashable, str] | None


def compare_peers(nodes: Mapping[str, Node]) -> dict[str, tuple[Finding, ...]]:
    found: dict[str, tuple[Finding, ...]] = {}
    rules = ((_driver, _other_driver), (_vbios, _other_vbios), (_count, _other_count))
    for vote, describe in rules:
        for name, own, usual in _outliers(nodes, vote):
            found[name] = (*found.get(name, ()), describe(own, usual))
    return found


def _outliers(
    nodes: Mapping[str, Node], vote_of: Callable[[Node], Vote]
) -> Iterator[tuple[str, str, str]]:
    """Each node that differs from more than half of its group, what it has, and what they have."""
    groups: dict[Hashable, dict[str, str]] = {}
    for name, node in nodes.items():
        models = frozenset(gpu.device_id for gpu in node.facts.gpus)
        if models and (vote := vote_of(node)):
            groups.setdefault((models, vote[0]), {})[name] = vote[1]
    for votes in groups.values():
        ((usual, count),) = Counter(votes.values()).most_common(1)
        if 2 * count > len(votes):
            yield from ((name, own, usual) for name, own in votes.items() if own != usual)


def _driver(node: Node) -> Vote:
    settings, os, version = node.settings, node.facts.os, node.facts.driver.libraries
    asked = settings.driver_version
    # A version that this run is to replace says nothing about the fleet that it leaves.
    if version is None or settings.upgrade or (asked != "auto" and not satisfies(version, asked)):
        return None
    return (os.id, os.version, os.machine, asked, settings.driver_source), version


def _vbios(node: Node) -> Vote:
    versions = sorted({gpu.vbios for gpu in node.facts.smi_gpus if gpu.vbios})
    return (None, listed(versions)) if versions else None


def _count(node: Node) -> Vote:
    if node.settings.gpu_count is not None:
        return None
    # A GPU that is passed through is still there.
    return None, counted(sum(device.is_gpu for device in node.facts.pci or ()), "GPU")


def _other_driver(own: str, usual: str) -> Finding:
    return warning(
        "peer-driver-differs",
        f"The node has driver {own}, and most nodes with its OS and GPU model have {usual}.",
        f'Set provision_driver_version for it: "{usual}" to follow them, "{own}" to stay.',
    )


def _other_vbios(own: str, usual: str) -> Finding:
    return warning(
        "peer-vbios-differs",
        f"The node's GPUs have VBIOS {own}, and those of most nodes like it have {usual}.",
        "Ask the server's maker for the firmware that the others have, unless the cards differ.",
    )


def _other_count(own: str, usual: str) -> Finding:
    return warning(
        "peer-gpu-count-differs",
        f"The node has {own}, and most nodes with its GPU model have {usual}.",
        "If it is built so, set provision_gpu_count for it. If not, power-cycle it, and reseat "
        "a card that stays away.",
    )
