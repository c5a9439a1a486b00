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
from provisioner.platforms.kubernetes import facts, objects, observe
from provisioner.platforms.kubernetes.facts import ClusterNode, Object, observed_node
from provisioner.platforms.kubernetes.kubectl import Kubectl, KubectlFailed
from provisioner.platforms.kubernetes.objects import FORMER, NAMESPACE, PLUGIN_LABEL, PREFIX
from provisioner.platforms.kubernetes.plan import runs_our_plugin
from provisioner.stages.platforms import Stage
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record, Store
from provisioner.value import Value

VERIFY_TIMEOUT = 15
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


class KubernetesStage(Stage):
    def look(
        self, records: Mapping[str, Record], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        observers: dict[Kubectl, observe.Observer] = {}
        observations: dict[str, Value] = {}
        for host, record in records.items():
            kubectl, known_as = Kubectl.of(record.settings), (host, members[host].address)
            observer = observers.setdefault(kubectl, observe.Observer(kubectl))
            observations[host] = observer.at(record.node(), known_as, record.mode != "verify")
        return observations

    def check(self, record: Record, call: RemoteCall) -> Iterator[Finding]:
        timeout = record.settings.kubernetes_timeout
        if record.mode == "verify":
            timeout = min(timeout, VERIFY_TIMEOUT)
        return _OffersCheck(record.node()).wait(timeout)


def polls(deadline: float) -> Iterator[None]:
    """Yield at once, then ever less often, and a last time at the monotonic `deadline`."""
    pause = 1.0
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, LONGEST_PAUSE)
        yield


def _retry(
    kubectl: Kubectl,
    attempt: Callable[[], Finding | None],
    timeout: int,
    is_hopeless: Callable[[], bool] = lambda: False,
) -> Finding | None:
    """Until it finds no error. An API server that is briefly away is waited for too."""
    for _ in polls(time.monotonic() + timeout):
        try:
            with kubectl.reading():
                found = attempt()
        except KubectlFailed as failed:
            found = failed.finding
        if not found or found.severity is not Severity.ERROR or is_hopeless():
            break
    return found


def _fetch(kubectl: Kubectl, name: str) -> ClusterNode:
    return observe.cluster_node(kubectl.get("nodes", name) or {"metadata": {"name": name}})


def _check_boot(node: Node, seen: ClusterNode) -> Finding | None:
    if seen.boot_id == node.facts.boot_id:
        return None
    why = "its kubelet has not reported since the host's last boot, or it is another machine"
    return _not_ready(seen, why, f" {facts.OTHER_CLUSTER}")


def _not_ready(seen: ClusterNode, why: str, more: str = "") -> Finding:
    return error(
        "kubernetes-node-not-ready",
        f"The cluster's node {seen.name} is not ready: {why.rstrip('.')}.",
        f"`journalctl -u kubelet` on the node says why.{more}",
    )


class _OffersCheck:
    """Whether the cluster offers all of a node's GPUs."""

    def __init__(self, node: Node) -> None:
        self.kubectl, self.node = Kubectl.of(node.settings), node
        self.observed, self.seen = observed_node(node)
        self.ours = runs_our_plugin(node, self.observed)

    def wait(self, timeout: int) -> Iterator[Finding]:
        if found := _retry(self.kubectl, self._compare, timeout, self._has_no_plugin):
            yield self._explained(found) if found.code == "kubernetes-gpus-missing" else found
        if self.seen.cordoned:
            yield warning(
                "kubernetes-node-cordoned",
                f"{self.seen.name} is cordoned, so no new pod gets its GPUs.",
                f"Run `kubectl uncordon {self.seen.name}` when it is to serve.",
            )

    def _has_no_plugin(self) -> bool:
        """Without a device plugin, waiting cannot help."""
        seen = self.seen
        served = PLUGIN_LABEL in seen.labels or seen.has_operator or self.observed.other_plugins
        return not (served or seen.offers)

    def _compare(self) -> Finding | None:
        name = self.seen.name
        seen = self.seen = _fetch(self.kubectl, name)
        # What a kubelet last reported stays, though the kubelet or the plugin be gone.
        if seen.not_ready:
            return _not_ready(seen, seen.not_ready)
        finding = _check_boot(self.node, seen) or objects.check_offers(self.node, seen, self.ours)
        if finding is None and self.ours and not any(map(observe.is_ready, self._our_pods())):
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
        return error(finding.code, f"{finding.message} {why}".strip(), fix)

    def _reason(self) -> str:
        kubectl, seen = self.kubectl, self.seen
        if seen.has_operator and (trouble := observe.operator_trouble(kubectl, seen.name)):
            return trouble
        own = f"{NAMESPACE}/{PREFIX}{seen.labels.get(PLUGIN_LABEL, '')}"
        for full_name in [own] if self.ours else self.observed.other_plugins:
            namespace, name = full_name.split("/")
            daemon_set = kubectl.get("daemonsets", name, namespace)
            if daemon_set is None:
                return f"The DaemonSet {full_name} does not exist."
            for pod in observe.pods_of(kubectl, daemon_set):
                if observe.node_of(pod) == seen.name:
                    return observe.why_stuck(kubectl, pod)
            event = observe.last_warning(kubectl, daemon_set)
            return f"The DaemonSet {full_name} has no pod on it. {event}"
        return ""


STAGE = KubernetesStage()


def change(
    node: Node,
    name: str | None = None,
    apply: Sequence[Object] = (),
    labels: Mapping[str, str | None] | None = None,
    retire: Sequence[str] = (),
    force: bool = False,
) -> None:
    """`name` is the node's in the cluster, by default as it was seen. Raises KubectlFailed."""
    kubectl, timeout = Kubectl.of(node.settings), node.settings.kubernetes_timeout
    name = name or observed_node(node)[1].name
    # A clone in another cluster has all that the host has, except for its boot id.
    if found := _retry(kubectl, lambda: _check_boot(node, _fetch(kubectl, name)), timeout):
        raise KubectlFailed(found)
    for wanted in apply:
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
    """A patch, since an apply would create a node that has just been deleted."""
    patch = json.dumps({"metadata": {"labels": labels}})
    kubectl.run("patch", "nodes", name, "--type=merge", f"--patch={patch}")


def relabel(store: Store, node: Node, name: str, labels: Mapping[str, str | None]) -> None:
    """A device plugin that replaces a working one is tried on one node first. Raises RemoteError.

    The first node to get here is the canary, and the others wait for its result.
    """
    observed, seen = observed_node(node)
    old, new = seen.labels.get(PLUGIN_LABEL), labels.get(PLUGIN_LABEL)
    if not (old and new and seen.offers):
        return change(node, name, labels=labels)
    key = hashlib.sha256(f"{observed.server} {new}".encode()).hexdigest()
    with store.beside(f"plugin-{key}").open("a+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (canary := file.read()):
            file.write(name)
            file.flush()
            change(node, name, labels=labels)
            _try_on_canary(node, name, old, new)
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


def _try_on_canary(node: Node, name: str, old: str, new: str) -> None:
    """If the new plugin fails, return to the old one, whose DaemonSet still exists."""
    for finding in _OffersCheck(node).wait(node.settings.kubernetes_timeout):
        if finding.severity is Severity.ERROR:
            change(node, name, labels={PLUGIN_LABEL: old, FORMER + old: None, FORMER + new: "true"})
            message = f"{finding.message} The node was given its former plugin again."
            raise KubectlFailed(finding.model_copy(update={"message": message}))
