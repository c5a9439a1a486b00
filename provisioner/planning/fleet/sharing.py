"""Which nodes share their downloads, and from which of the others each takes them."""

from collections.abc import Mapping
from ipaddress import ip_network

from provisioner.outcome import info
from provisioner.planning.gpu.rdma import outward_ipv4
from provisioner.planning.model import Node, Plan
from provisioner.survey.facts import Facts
from provisioner.wording import grouped

LEAST_BYTES = 20_000_000
"""Less than this is not worth a port."""
TAKERS_A_SENDER = 8
SITE_PREFIX = 16
SHARED = info(
    "download-shared",
    "Nodes that need the same packages download them once, and pass them to each other. During the "
    "run each listens on a TLS port that admits only the run's own nodes.",
    "To have each node download for itself, set provision_share_downloads: false.",
)


def address_of(facts: Facts) -> str | None:
    """Where the other nodes find it."""
    usable = outward_ipv4(facts.fabric.network)
    return usable[0].address if usable else None


def download_bytes(node: Node, plan: Plan) -> int:
    step = plan.steps.packages
    if not (step and node.dry_run):
        return 0
    answer, runfile = node.dry_run.answer, step.preflight and step.preflight.runfile
    size = sum(each.download_bytes for each in answer.simulations.values())
    return size + (answer.sizes.get(runfile.url, 0) if runfile else 0)


def group_of(node: Node, plan: Plan, batch: int) -> str | None:
    """What nodes have in common that are near each other, and need the same files at one time."""
    settings, system, address = node.settings, node.facts.os, address_of(node.facts)
    is_apart = node.bundle or settings.bright_image or not settings.share_downloads
    if is_apart or not address or download_bytes(node, plan) < LEAST_BYTES:
        return None
    site = ip_network((address, SITE_PREFIX), strict=False)
    moment = "ahead" if batch and settings.prepare_ahead else batch
    return f"{site} {system.id} {system.version} {system.machine} {plan.wanted_driver} {moment}"


def with_company(groups: Mapping[str, str | None]) -> dict[str, str]:
    """Those nodes whose group has others."""
    members = grouped((name, group) for name, group in groups.items() if group)
    return {name: group for group, names in members.items() if names[1:] for name in names}


def senders_of(place: int) -> list[int]:
    """The places in a group of the nodes to take from, best first: the way to a tree's root.

    A node passes a file on while it arrives, so the tree's depth costs next to no time.
    """
    if not place:
        return []
    parent = (place - 1) // TAKERS_A_SENDER
    return [parent, *senders_of(parent)]
