"""The rules that span nodes: peers, one version for the run, and one CDSW config."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

from provisioner.planning.cdsw import check_master, deployment_driver
from provisioner.planning.cluster import platform_advice
from provisioner.planning.driver_choice import (
    Refusal,
    choose_driver,
    installed_driver,
    offered_versions,
    source_of,
)
from provisioner.planning.model import Node, Plan
from provisioner.planning.node import plan_node
from provisioner.planning.peers import compare_peers
from provisioner.planning.platforms.base import Member
from provisioner.planning.platforms.bright_image import with_hardware
from provisioner.planning.toolkit import offered_toolkits, wants_newest_toolkit
from provisioner.versions import is_exact, newest, numbers, satisfies, upstream

# A group of nodes that should agree, and the versions that one of them could take.
Options = tuple[Hashable, set[str]]


def plan_fleet(
    fleet: Mapping[str, Node],
    members: Mapping[str, Member] | None = None,
    outside: Mapping[str, Node] | None = None,
    peers: Mapping[str, Node] | None = None,
) -> dict[str, tuple[Node, Plan]]:
    """Each node with the fleet's advice to it, and its plan.

    `outside` are CDSW's nodes that --limit leaves out. They are looked at, and not planned.
    So are `peers`, which have a say only in a new node's driver.
    """
    nodes, outside = with_hardware(fleet), dict(outside or {})

    def advise(name: str, **advice: object) -> None:
        nodes[name] = replace(nodes[name], advice=nodes[name].advice.model_copy(update=advice))

    for name, version in peer_drivers({**(peers or {}), **nodes, **outside}).items():
        if name in nodes:
            advise(name, peer_driver=version)
    for name, version in _newest_for_all(nodes, _driver_options).items():
        advise(name, driver=version)
    for name, version in _newest_for_all(nodes, _toolkit_options).items():
        advise(name, toolkit=version)
    for name, differences in compare_peers(nodes).items():
        advise(name, peer_findings=differences)
    for name, told in platform_advice(nodes, members).items():
        advise(name, platforms=told)
    plans = {name: plan_node(node) for name, node in nodes.items()}

    deployment = {name: node for name, node in nodes.items() if "cdsw" in node.settings.platforms}
    driver, findings = deployment_driver(deployment, plans, outside)
    seen = deployment | outside
    everyone = (name for name, each in (members or {}).items() if "cdsw" in each.settings.platforms)
    findings += check_master(seen, all_seen=all(name in seen for name in everyone))
    for name, node in deployment.items():
        if findings or not node.facts.gpus:
            advise(name, cdsw_driver=driver, cdsw_findings=findings)
            plans[name] = plan_node(nodes[name])
    return {name: (nodes[name], plans[name]) for name in nodes}


def takes_peer_driver(node: Node) -> bool:
    """Whether its settings leave the version open, and it has none of its own to keep."""
    settings, installed, source = node.settings, installed_driver(node.facts), source_of(node)
    if not (node.facts.gpus and source) or node.facts.windows or is_exact(settings.driver_version):
        return False
    if installed is None or installed.source != source:
        return True
    asked = settings.driver_version
    return asked != "auto" and not satisfies(installed.version, asked) and not settings.upgrade


def peer_drivers(nodes: Mapping[str, Node]) -> dict[str, str]:
    """For each node, the version that most of its kind have."""

    def kind(node: Node) -> Hashable:
        if "cdsw" in node.settings.platforms:
            return "cdsw"  # a deployment has one driver, whatever its nodes run
        os = node.facts.os
        models = frozenset(gpu.device_id for gpu in node.facts.gpus)
        return os.id, os.version, os.machine, models, source_of(node)

    votes: dict[Hashable, Counter[str]] = {}
    for node in nodes.values():
        installed = installed_driver(node.facts)
        if installed and node.facts.gpus and installed.source == source_of(node):
            votes.setdefault(kind(node), Counter())[installed.version] += 1
    winners = {
        group: max((count, numbers(version), version) for version, count in tally.items())[2]
        for group, tally in votes.items()
    }
    return {name: winners[kind(node)] for name, node in nodes.items() if kind(node) in winners}


def _newest_for_all(
    nodes: Mapping[str, Node], options_of: Callable[[Node], Options | None]
) -> dict[str, str]:
    """Mirrors can differ, so a group takes the newest version that all of it is offered."""
    options = {name: found for name, node in nodes.items() if (found := options_of(node))}
    common: dict[Hashable, set[str]] = {}
    for group, versions in options.values():
        if versions:
            common[group] = common.get(group, versions) & versions
    best = {group: newest(versions) for group, versions in common.items()}
    return {name: version for name, (group, _) in options.items() if (version := best.get(group))}


def _driver_options(node: Node) -> Options | None:
    system, source = node.system, source_of(node)
    if not (node.offers and node.facts.gpus and system and source):
        return None
    try:
        choice = choose_driver(node, system, source)
    except Refusal:
        return None
    if not choice.is_open:
        return None
    offered = map(upstream, offered_versions(node, system, choice))
    installed = installed_driver(node.facts)
    have = {installed.version} if installed and installed.source == source else set()
    versions = {version for version in (*offered, *have) if satisfies(version, choice.wish)}
    # An upgrade never goes backwards.
    floor = max(map(numbers, versions & have), default=())
    return (source, choice.wish), {version for version in versions if numbers(version) >= floor}


def _toolkit_options(node: Node) -> Options | None:
    return ("toolkit", offered_toolkits(node)) if wants_newest_toolkit(node) else None
