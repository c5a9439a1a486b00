"""A device plugin that replaces a working one proves itself on one node first."""

import fcntl
import hashlib
from collections.abc import Mapping

from provisioner.outcome import Severity, State, error
from provisioner.planning.model import Node
from provisioner.planning.platforms.kubernetes import NAME
from provisioner.planning.platforms.kubernetes_objects import FORMER, PLUGIN_LABEL
from provisioner.planning.platforms.kubernetes_sight import Sight
from provisioner.stages.call import VisitFailed
from provisioner.stages.platforms.kubectl import KubectlFailed
from provisioner.stages.platforms.kubernetes import await_offers
from provisioner.stages.platforms.kubernetes_changes import change
from provisioner.stages.store import Store

PASSED = "\n"


def relabel(store: Store, node: Node, name: str, labels: Mapping[str, str | None]) -> None:
    """The first node to get here is the canary, and the others wait. Raises VisitFailed."""
    sight = node.cluster(NAME, Sight)
    assert sight is not None
    assert sight.node is not None
    old, new = sight.node.labels.get(PLUGIN_LABEL), labels.get(PLUGIN_LABEL)
    if not (old and new and sight.node.offers):
        return change(node, name, labels=labels)
    key = hashlib.sha256(f"{sight.server} {new}".encode()).hexdigest()
    with store.beside(f"plugin-{key}").open("a+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (canary := file.read()):
            file.write(name)
            file.flush()
            change(node, name, labels=labels)
            _prove(node, name, old, new)
            file.write(PASSED)
            return None
    if canary.endswith(PASSED):
        return change(node, name, labels=labels)
    finding = error(
        "kubernetes-plugin-stopped",
        f"The new device plugin failed on {canary}, so this node keeps the one that it has.",
        "See to that node's finding, and run provision again.",
    )
    raise VisitFailed(State.SKIPPED, finding)


def _prove(node: Node, name: str, old: str, new: str) -> None:
    """The former plugin's DaemonSet is deleted only later, so the node can go back to it."""
    for finding in await_offers(node, node.settings.kubernetes_timeout):
        if finding.severity is Severity.ERROR:
            change(node, name, labels={PLUGIN_LABEL: old, FORMER + old: None, FORMER + new: "true"})
            message = f"{finding.message} The node was given its former plugin again."
            raise KubectlFailed(finding.model_copy(update={"message": message}))
