"""The network on which the nodes of a job are to meet, and each node's interface on it."""

from collections.abc import Sequence
from ipaddress import ip_address, ip_network

from provisioner.outcome import error, warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.nccl import check_nccl, outward, picked
from provisioner.survey.rdma import Interface
from provisioner.survey.training import Training
from provisioner.value import Value
from provisioner.wording import host_ranges, listed

CHOOSE = "Name the network or the interface in provision_training_interface."


class Shared(Value):
    network: str | None = None
    """None if the nodes have none in common."""
    alone: bool = False
    """Whether the node has no peer that is yet to be told."""
    unseen: tuple[str, ...] = ()
    """The peers that were not surveyed."""
    limited: bool = False
    """Whether --limit leaves out some of them."""


def shared_network(nodes: Sequence[Node], unseen: tuple[str, ...] = ()) -> Shared:
    """That on which most are already, else InfiniBand's as NCCL would take, else the default's."""
    networks = [node.facts.fabric.network for node in nodes]
    offered = [{each.network: each for each in outward(n)} for n in networks if n.interfaces]
    common = set(offered[0]).intersection(*offered) if offered else set()
    settled = [each.network for node in nodes if (each := _asked(node) or _configured(node))]

    def merit(network: str) -> tuple[int, bool, bool, str]:
        name = offered[0][network].name
        by_default = any(name in each.default_routes for each in networks)
        return settled.count(network), name.startswith("ib"), by_default, network

    best = max(common, key=merit, default=None)
    # Nodes that were all told of other networks are taken to be routed to each other.
    routed = len(settled) == len(nodes) and best not in settled
    return Shared(network=None if routed else best, alone=routed or len(nodes) < 2, unseen=unseen)


def interface_of(node: Node, shared: Shared) -> Interface | None:
    network = node.facts.fabric.network
    if node.settings.training_interface:
        return _asked(node)
    own = outward(network)
    configured = _configured(node)
    if configured and (shared.network in (None, configured.network) or not _is_ours(node)):
        return configured
    on_shared = (each for each in own if each.network == shared.network)
    by_default = (each for each in own if each.name in network.default_routes)
    return next(iter((*on_shared, *by_default, *own)), None)


def plan_interface(node: Node, shared: Shared, draft: Draft) -> str | None:
    """The name to write into NCCL's config, if that is a change."""
    network, asked = node.facts.fabric.network, node.settings.training_interface
    chosen = interface_of(node, shared)
    if chosen is None:
        has = listed(f"{each.name} ({each.address})" for each in outward(network))
        lacks = f"{asked} is no interface or network of" if asked else "No interface leads out of"
        draft.findings.append(
            (error if asked else warning)(
                "nccl-interface-missing",
                f"{lacks} the node, which shows {has or 'none that is up'}.",
                "Bring the interface up with an address, see that `ip address` runs, or correct "
                "provision_training_interface.",
            )
        )
        return None
    changes = chosen != _configured(node)
    if not (asked or shared.alone or chosen.network == shared.network):
        others = (
            f"the others meet on {shared.network}" if shared.network else "the nodes share none"
        )
        message = f"NCCL gets the network {chosen.network} on {chosen.name}, but {others}."
        fix = f"Jobs hang unless those networks are routed to each other. {CHOOSE}"
        draft.findings.append(warning("nccl-networks-differ", message, fix))
    elif changes and not asked and shared.unseen and len(outward(network)) > 1:
        message = f"{chosen.name} is chosen without a survey of {host_ranges(shared.unseen)}."
        fix = f"Run provision on all the nodes. Or: {CHOOSE}"
        # A guess that differs from the peers' would hang every job that spans them.
        tell = error if shared.limited else warning
        draft.findings.append(tell("nccl-networks-differ", message, fix))
    if not changes:
        return None
    for fault in check_nccl(node):
        draft.repair(fault.code, fault.message, f"has NCCL use {chosen.name}")
    draft.change(
        "nccl-interface", f"Have NCCL reach other nodes on {chosen.name} ({chosen.address})"
    )
    return chosen.name


def _asked(node: Node) -> Interface | None:
    asked, interfaces = node.settings.training_interface or "", node.facts.fabric.network.interfaces
    if "/" in asked:
        return next((i for i in interfaces if ip_address(i.address) in ip_network(asked)), None)
    return next((each for each in interfaces if each.name == asked), None)


def _configured(node: Node) -> Interface | None:
    """What /etc/nccl.conf comes to, if that can reach another node."""
    network = node.facts.fabric.network
    found = picked(network) if network.nccl_interfaces else None
    return found if found in outward(network) or found == _asked(node) else None


def _is_ours(node: Node) -> bool:
    surveyed = "training" in node.facts.platforms
    return surveyed and node.platform_facts("training", Training).own_choice
