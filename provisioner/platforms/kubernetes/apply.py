"""Change a cluster for its nodes, and wait until it offers their GPUs."""

import contextlib
import fcntl
import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from provisioner.outcome import Finding, Severity, State, error, warning
from provisioner.planning.model import Node
from provisioner.planning.platforms import Member
from provisioner.platforms.kubernetes.facts import OTHER_CLUSTER, ClusterNode, ObservedNode
from provisioner.platforms.kubernetes.kubectl import Kubectl, KubectlFailed, Object
from provisioner.platforms.kubernetes.objects import (
    FORMER,
    NAMESPACE,
    PLUGIN_LABEL,
    PREFIX,
    check_offers,
)
from provisioner.platforms.kubernetes.observe import (
    Observer,
    cluster_node,
    is_ready,
    last_warning,
    node_of,
    operator_trouble,
    pods_of,
    why_stuck,
)
from provisioner.platforms.kubernetes.plan import runs_our_plugin
from provisioner.stages.platforms import Stage
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record, Store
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
PASSED = "\n"


# Kubernetes: the controller's look at the cluster, and the wait until it offers a node's GPUs.


class KubernetesStage(Stage):
    def look(
        self, records: Mapping[str, Record], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        looks: dict[Kubectl, Observer] = {}
        observations: dict[str, Value] = {}
        for host, record in records.items():
            kubectl, known_as = Kubectl.of(record.settings), (host, members[host].address)
            look = looks.setdefault(kubectl, Observer(kubectl))
            observations[host] = look.at(record.node(), known_as, record.mode != "verify")
        return observations

    def check(self, record: Record, call: RemoteCall) -> Iterator[Finding]:
        timeout = record.settings.kubernetes_timeout
        if record.mode == "verify":
            timeout = min(timeout, VERIFY_PATIENCE)
        return await_offers(record.node(), timeout)


def await_offers(node: Node, timeout: int) -> Iterator[Finding]:
    observed = node.cluster(ObservedNode)
    assert observed is not None
    assert observed.node is not None  # or planning would have ended the run
    yield from _Check(Kubectl.of(node.settings), node, observed, observed.node).wait(timeout)


def await_host(kubectl: Kubectl, node: Node, name: str) -> None:
    """Before a change. A clone in another cluster has all that the host has, but its boot id."""

    def attempt() -> Finding | None:
        return _check_boot(node, _fetch(kubectl, name))

    if found := _patiently(kubectl, attempt, node.settings.kubernetes_timeout):
        raise KubectlFailed(found)


def _patiently(
    kubectl: Kubectl,
    attempt: Callable[[], Finding | None],
    timeout: int,
    is_hopeless: Callable[[], bool] = lambda: False,
) -> Finding | None:
    """Until it finds no error. An API server that is briefly away is waited for too."""
    deadline, pause = time.monotonic() + timeout, 1.0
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
    def __init__(
        self, kubectl: Kubectl, node: Node, observed: ObservedNode, seen: ClusterNode
    ) -> None:
        self.kubectl, self.node, self.observed, self.seen = kubectl, node, observed, seen
        self.ours = runs_our_plugin(node, observed)

    def wait(self, timeout: int) -> Iterator[Finding]:
        if found := _patiently(self.kubectl, self._compare, timeout, self._has_no_plugin):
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
        served = PLUGIN_LABEL in seen.labels or seen.has_operator or self.observed.other_plugins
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
        for full_name in [own] if self.ours else self.observed.other_plugins:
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


def change(
    node: Node,
    name: str | None = None,
    objects: Sequence[Object] = (),
    labels: Mapping[str, str | None] | None = None,
    retire: Sequence[str] = (),
    force: bool = False,
) -> None:
    """`name` is the node's in the cluster, by default as it was seen. Raises KubectlFailed."""
    kubectl, observed = Kubectl.of(node.settings), node.cluster(ObservedNode)
    name = name or (observed.node.name if observed and observed.node else None)
    assert name is not None
    await_host(kubectl, node, name)
    for wanted in objects:
        kubectl.apply(wanted, force=force)
    if labels:
        _label(kubectl, name, labels)
    for old in retire:
        with kubectl.reading():
            in_use = kubectl.items("nodes", labels=f"{PLUGIN_LABEL}={old}")
        if not in_use:
            kubectl.delete("daemonsets", PREFIX + old, NAMESPACE)
        _label(kubectl, name, {FORMER + old: None})


def _label(kubectl: Kubectl, name: str, labels: Mapping[str, str | None]) -> None:
    """Not applied, which would make a node that has just been deleted."""
    patch = json.dumps({"metadata": {"labels": labels}})
    kubectl.run("patch", "nodes", name, "--type=merge", f"--patch={patch}")


# A device plugin that replaces a working one proves itself on one node first.


def relabel(store: Store, node: Node, name: str, labels: Mapping[str, str | None]) -> None:
    """The first node to get here is the canary, and the others wait. Raises VisitFailed."""
    observed = node.cluster(ObservedNode)
    assert observed is not None
    assert observed.node is not None
    old, new = observed.node.labels.get(PLUGIN_LABEL), labels.get(PLUGIN_LABEL)
    if not (old and new and observed.node.offers):
        return change(node, name, labels=labels)
    key = hashlib.sha256(f"{observed.server} {new}".encode()).hexdigest()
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
    raise RemoteError(State.SKIPPED, finding)


def _prove(node: Node, name: str, old: str, new: str) -> None:
    """The former plugin's DaemonSet is deleted only later, so the node can go back to it."""
    for finding in await_offers(node, node.settings.kubernetes_timeout):
        if finding.severity is Severity.ERROR:
            change(node, name, labels={PLUGIN_LABEL: old, FORMER + old: None, FORMER + new: "true"})
            message = f"{finding.message} The node was given its former plugin again."
            raise KubectlFailed(finding.model_copy(update={"message": message}))
