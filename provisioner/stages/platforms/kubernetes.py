"""Kubernetes: the controller's look at the cluster, and the wait until it offers a node's GPUs."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Mapping

from provisioner.outcome import Finding, Severity, error, warning
from provisioner.planning.model import Node
from provisioner.planning.platforms.base import Member
from provisioner.planning.platforms.kubernetes import NAME, runs_our_plugin
from provisioner.planning.platforms.kubernetes_identity import OTHER_CLUSTER
from provisioner.planning.platforms.kubernetes_objects import NAMESPACE, PLUGIN_LABEL, PREFIX
from provisioner.planning.platforms.kubernetes_offers import check_offers
from provisioner.planning.platforms.kubernetes_sight import ClusterNode, Sight
from provisioner.stages.call import Carry
from provisioner.stages.platforms import Stage
from provisioner.stages.platforms.kubectl import Kubectl, KubectlFailed, Object
from provisioner.stages.platforms.kubernetes_look import (
    Look,
    cluster_node,
    operator_trouble,
    pods_of,
)
from provisioner.stages.platforms.kubernetes_pods import is_ready, last_warning, node_of, why_stuck
from provisioner.stages.store import Record
from provisioner.value import Value

VERIFY_PATIENCE = 15
"""In seconds. `verify` has changed nothing that it would have to wait for."""
LONGEST_PAUSE = 10
HINTS = {
    "ErrImageNeverPull": "Run provision with the bundle, which loads the image.",
    "ImagePull": "Let the node reach that registry, or name a mirror in "
    "provision_kubernetes_plugin_image.",
    "no runtime for": "Have the kubelet's engine load the nvidia runtime: see provision_engine.",
    "did you configure|invalid device discovery": "The plugin sees no GPU. Its pods need "
    "`runtimeClassName: nvidia`, and that runtime must be NVIDIA's.",
}


class KubernetesStage(Stage):
    def look(
        self, records: Mapping[str, Record], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        looks: dict[Kubectl, Look] = {}
        sights: dict[str, Value] = {}
        for host, record in records.items():
            kubectl, known_as = Kubectl.of(record.settings), (host, members[host].address)
            look = looks.setdefault(kubectl, Look(kubectl))
            sights[host] = look.at(record.node(), known_as, record.mode != "verify")
        return sights

    def check(self, record: Record, call: Carry) -> Iterator[Finding]:
        patience = record.settings.kubernetes_timeout
        if record.mode == "verify":
            patience = min(patience, VERIFY_PATIENCE)
        return await_offers(record.node(), patience)


def await_offers(node: Node, patience: int) -> Iterator[Finding]:
    sight = node.cluster(NAME, Sight)
    assert sight is not None
    assert sight.node is not None  # or planning would have ended the run
    yield from _Check(Kubectl.of(node.settings), node, sight, sight.node).wait(patience)


def await_host(kubectl: Kubectl, node: Node, name: str) -> None:
    """Before a change. A clone in another cluster has all that the host has, but its boot id."""

    def attempt() -> Finding | None:
        return _check_boot(node, _fetch(kubectl, name))

    if found := _patiently(kubectl, attempt, node.settings.kubernetes_timeout):
        raise KubectlFailed(found)


def _patiently(
    kubectl: Kubectl,
    attempt: Callable[[], Finding | None],
    patience: int,
    is_hopeless: Callable[[], bool] = lambda: False,
) -> Finding | None:
    """Until it finds no error. An API server that is briefly away is waited for too."""
    deadline, pause = time.monotonic() + patience, 1.0
    while True:
        try:
            with kubectl.reading():
                found = attempt()
        except KubectlFailed as failed:
            found = failed.finding
        left = deadline - time.monotonic()
        if not found or found.severity is not Severity.ERROR or left <= 0 or is_hopeless():
            return found
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, LONGEST_PAUSE)


def _fetch(kubectl: Kubectl, name: str) -> ClusterNode:
    return cluster_node(kubectl.get("nodes", name) or {"metadata": {"name": name}})


def _check_boot(node: Node, seen: ClusterNode) -> Finding | None:
    if seen.boot_id == node.facts.boot_id:
        return None
    why = "its kubelet has not reported since the host's last boot, or it is another machine"
    return _not_ready(seen, why, f" {OTHER_CLUSTER}")


def _not_ready(seen: ClusterNode, why: str, more: str = "") -> Finding:
    return error(
        "kubernetes-node-not-ready",
        f"The cluster's node {seen.name} is not ready: {why.rstrip('.')}.",
        f"`journalctl -u kubelet` on the node says why.{more}",
    )


class _Check:
    def __init__(self, kubectl: Kubectl, node: Node, sight: Sight, seen: ClusterNode) -> None:
        self.kubectl, self.node, self.sight, self.seen = kubectl, node, sight, seen
        self.ours = runs_our_plugin(node, sight)

    def wait(self, patience: int) -> Iterator[Finding]:
        if found := _patiently(self.kubectl, self._compare, patience, self._has_no_plugin):
            yield self._explained(found) if found.code == "kubernetes-gpus-missing" else found
        if self.seen.cordoned:
            yield warning(
                "kubernetes-node-cordoned",
                f"{self.seen.name} is cordoned, so no new pod gets its GPUs.",
                f"Run `kubectl uncordon {self.seen.name}` when it is to serve.",
            )

    def _has_no_plugin(self) -> bool:
        """Then no wait can help."""
        seen = self.seen
        served = PLUGIN_LABEL in seen.labels or seen.has_operator or self.sight.other_plugins
        return not (served or seen.offers)

    def _compare(self) -> Finding | None:
        name = self.seen.name
        seen = self.seen = _fetch(self.kubectl, name)
        # What a kubelet last reported stays, though the kubelet or the plugin be gone.
        if seen.not_ready:
            return _not_ready(seen, seen.not_ready)
        finding = _check_boot(self.node, seen) or check_offers(self.node, seen, self.ours)
        if finding is None and self.ours and not any(map(is_ready, self._our_pods())):
            message = f"The GPUs that {name} offers are not those of a running device plugin."
            return error("kubernetes-gpus-missing", message, "Run provision again.")
        return finding

    def _our_pods(self) -> list[Object]:
        own = f"{PLUGIN_LABEL}={self.seen.labels.get(PLUGIN_LABEL, '')}"
        return self.kubectl.items("pods", NAMESPACE, own, f"spec.nodeName={self.seen.name}")

    def _explained(self, finding: Finding) -> Finding:
        why, fix = "", finding.fix
        if self._has_no_plugin():
            why = "No device plugin runs on it."
            fix = "Run provision." if self.ours else "Install NVIDIA's GPU Operator in the cluster."
        else:
            with contextlib.suppress(KubectlFailed), self.kubectl.reading():
                why = self._reason()
            fix = next((hint for sign, hint in HINTS.items() if re.search(sign, why)), fix)
        return finding.model_copy(
            update={"message": f"{finding.message} {why}".strip(), "fix": fix}
        )

    def _reason(self) -> str:
        kubectl, seen = self.kubectl, self.seen
        if seen.has_operator and (trouble := operator_trouble(kubectl, seen.name)):
            return trouble
        own = f"{NAMESPACE}/{PREFIX}{seen.labels.get(PLUGIN_LABEL, '')}"
        for full_name in [own] if self.ours else self.sight.other_plugins:
            namespace, name = full_name.split("/")
            daemon_set = kubectl.get("daemonsets", name, namespace)
            if daemon_set is None:
                return f"The DaemonSet {full_name} does not exist."
            for pod in pods_of(kubectl, daemon_set):
                if node_of(pod) == seen.name:
                    return why_stuck(kubectl, pod)
            return (
                f"The DaemonSet {full_name} has no pod on it. {last_warning(kubectl, daemon_set)}"
            )
        return ""


STAGE = KubernetesStage()
