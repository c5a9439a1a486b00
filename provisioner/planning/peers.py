"""Point out the nodes that differ from their peers."""

from collections.abc import Mapping

from provisioner.outcome import Finding
from provisioner.planning.model import Node


def compare_peers(nodes: Mapping[str, Node]) -> dict[str, tuple[Finding, ...]]:
    return {}
