"""Read a cluster, once for all of its nodes."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from provisioner.node.platforms.kubernetes import machine_digest
from provisioner.node.system import redact
from provisioner.outcome import Finding
from provisioner.planning.model import Node
from provisioner.platforms.kubernetes import facts
from provisioner.platforms.kubernetes.facts import ClusterNode, Object, ObservedNode
from provisioner.platforms.kubernetes.kubectl import Kubectl, KubectlFailed
from provisioner.platforms.kubernetes.objects import NAMESPACE, PREFIX, RUNTIME
from provisioner.platforms.kubernetes.plan import RIGHTS
from provisioner.wording import excerpt

STARTING = ("ContainerCreating", "PodInitializing")
# The GPU Operator's pods, in the order in which they wait for each other.
OPERANDS = ("driver", "container-toolkit", "operator-validator", "device-plugin")


def is_ready(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions") or ()
    ready = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
    return ready and "deletionTimestamp" not in pod["metadata"]


def node_of(pod: Object) -> str | None:
    """The pod's node, or for a DaemonSet's pending pod, the node that it is meant for."""
    spec = pod["spec"]
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    meant = (
        field["values"][0]
        for term in terms.get("nodeSelectorTerms", ())
        for field in term.get("matchFields", ())
        if field["operator"] == "In"
    )
    return spec.get("nodeName") or next(meant, None)


def why_stuck(kubectl: Kubectl, pod: Object) -> str:
    """A sentence that names the pod. What the login may not read is left out of it."""
    metadata, reason = pod["metadata"], None
    with contextlib.suppress(KubectlFailed):
        reason = next(filter(None, _reasons(kubectl, pod)), None)
    state = "runs" if is_ready(pod) else "is not ready"
    said = f": {redact(reason).rstrip('.')}" if reason else ""
    return f"The pod {metadata['namespace']}/{metadata['name']} {state}{said}."


def last_warning(kubectl: Kubectl, about: Object) -> str:
    """The newest warning event of a pod, or of a workload that fails to make one."""
    metadata = about["metadata"]
    fields = f"involvedObject.uid={metadata['uid']},type=Warning"
    events = kubectl.items("events", metadata["namespace"], fields=fields)
    events.sort(key=lambda each: each.get("lastTimestamp") or each["metadata"]["creationTimestamp"])
    return excerpt(f"{events[-1].get('reason')}: {events[-1].get('message')}") if events else ""


def _reasons(kubectl: Kubectl, pod: Object) -> Iterator[str]:
    """Why a pod may be stuck, the most useful reason first."""
    status = pod.get("status", {})
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    for each in (each for each in containers if not each.get("ready")):
        waiting = each["state"].get("waiting", {})
        ended = each["state"].get("terminated") or each.get("lastState", {}).get("terminated")
        if ended and waiting.get("reason") in (None, "CrashLoopBackOff"):
            words = _last_lines(ended.get("message", "")) or _log(kubectl, pod, each["name"])
            how = waiting.get("reason") or ended.get("reason")
            yield f"{how}, exit status {ended.get('exitCode')}{words and ': '}{words}"
        elif waiting and waiting.get("reason") not in STARTING:
            yield excerpt(f"{waiting.get('reason')}: {waiting.get('message', '')}")
    if not is_ready(pod):
        yield excerpt(status.get("message", ""))
        unmet = (c for c in status.get("conditions", ()) if c.get("reason") == "Unschedulable")
        yield from (excerpt(f"Unschedulable: {each.get('message')}") for each in unmet)
        yield last_warning(kubectl, pod)
    for each in containers:
        if "running" in each["state"]:
            yield _log(kubectl, pod, each["name"])
    yield from (each["state"].get("waiting", {}).get("reason", "") for each in containers)


def _log(kubectl: Kubectl, pod: Object, container: str) -> str:
    try:
        log = kubectl.logs(pod["metadata"]["name"], pod["metadata"]["namespace"], container)
    except KubectlFailed:
        return ""
    return _last_lines(log)


def _last_lines(log: str) -> str:
    return excerpt("\n".join(log.strip().splitlines()[-3:]))


def cluster_node(found: Object) -> ClusterNode:
    status = found.get("status", {})
    about, addresses = status.get("nodeInfo", {}), status.get("addresses", ())
    ready: Object = next((c for c in status.get("conditions", ()) if c["type"] == "Ready"), {})
    why_not = ready.get("message") or ready.get("reason") or "its kubelet has not reported"
    counts = {
        name: int(count.replace("k", "000"))
        for name, count in status.get("allocatable", {}).items()
        if re.match(r"nvidia\.com/(gpu(\.shared)?$|mig-)", name) and re.fullmatch(r"\d+k?", count)
    }
    return ClusterNode(
        name=found["metadata"]["name"],
        labels=found["metadata"].get("labels", {}),
        addresses=tuple(each["address"] for each in addresses if each["type"].endswith("IP")),
        boot_id=about.get("bootID", ""),
        machine=machine_digest(about.get("machineID", "")),
        runtime=about.get("containerRuntimeVersion", "").partition(":")[0],
        not_ready=None if ready.get("status") == "True" else why_not,
        cordoned=found.get("spec", {}).get("unschedulable", False),
        offers={name: count for name, count in counts.items() if count},
    )


def is_gpu_plugin(daemon_set: Object) -> bool:
    """Other vendors' plugins have the same image name, and NVIDIA's other plugins its registry."""
    pod = daemon_set["spec"]["template"]["spec"]
    paths = (volume.get("hostPath", {}).get("path", "") for volume in pod.get("volumes", ()))
    words = [daemon_set["metadata"]["name"]]
    words += (w for c in pod["containers"] for w in (c.get("image", ""), *c.get("command", ())))
    is_nvidias = re.search(r"nvidia[-/](k8s-|gpu-)?device-plugin", " ".join(words))
    return bool(is_nvidias) and any("device-plugin" in path for path in paths)


def selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def pods_of(kubectl: Kubectl, workload: Object) -> list[Object]:
    """The pods that a DaemonSet or StatefulSet owns, and not others with the same labels."""
    metadata, labels = workload["metadata"], workload["spec"]["selector"].get("matchLabels", {})
    return [
        pod
        for pod in kubectl.items("pods", metadata["namespace"], selector(labels))
        for owner in pod["metadata"].get("ownerReferences", ())
        if owner["uid"] == metadata["uid"]
    ]


def operator_trouble(kubectl: Kubectl, name: str) -> str | None:
    pods = kubectl.items("pods", fields=f"spec.nodeName={name},status.phase!=Succeeded")
    for operand in OPERANDS:
        for pod in pods:
            if re.match(f"nvidia-(gpu-)?{operand}-", pod["metadata"]["name"]) and not is_ready(pod):
                return why_stuck(kubectl, pod)
    return None


class Observer:
    def __init__(self, kubectl: Kubectl) -> None:
        self.kubectl = kubectl
        self.failure: Finding | None = None

    def at(self, node: Node, known_as: Sequence[str], may_change: bool) -> ObservedNode:
        """A cluster that has failed once is not asked again for each node."""
        if self.failure is None:
            try:
                with self.kubectl.reading():
                    return self._at(node, known_as, may_change)
            except KubectlFailed as failed:
                self.failure = failed.finding
        return ObservedNode(failure=self.failure)

    def _at(self, node: Node, known_as: Sequence[str], may_change: bool) -> ObservedNode:
        server = self.kubectl.server
        seen = facts.find_node(node, known_as, self.nodes, server)
        if isinstance(seen, Finding):
            return ObservedNode(failure=seen, server=server)
        others = {name: on[seen.name] for name, on in self.others.items() if seen.name in on}
        trouble = None
        if seen.has_operator and not node.facts.driver.loaded:
            with contextlib.suppress(KubectlFailed):
                trouble = operator_trouble(self.kubectl, seen.name)
        return ObservedNode(
            server=server,
            node=seen,
            handler=self.handler,
            daemon_sets={name: _comparable(each) for name, each in self.ours.items()},
            other_plugins=tuple(others),
            other_is_ready=any(others.values()),
            refused=self.refused if may_change and node.system and not seen.has_operator else (),
            operator_trouble=trouble,
        )

    @cached_property
    def nodes(self) -> list[ClusterNode]:
        return [cluster_node(each) for each in self.kubectl.items("nodes")]

    @cached_property
    def handler(self) -> str | None:
        return (self.kubectl.get("runtimeclasses", RUNTIME) or {}).get("handler")

    @cached_property
    def daemon_sets(self) -> dict[str, Object]:
        return {
            "{namespace}/{name}".format(**each["metadata"]): each
            for each in self.kubectl.items("daemonsets")
        }

    @property
    def ours(self) -> dict[str, Object]:
        own = (each for name, each in self.daemon_sets.items() if _is_ours(name))
        return {each["metadata"]["name"]: each for each in own}

    @cached_property
    def others(self) -> dict[str, dict[str | None, bool]]:
        """Third-party GPU plugins by name, each with whether its pod on each node is ready."""
        return {
            name: {node_of(pod): is_ready(pod) for pod in pods_of(self.kubectl, each)}
            for name, each in self.daemon_sets.items()
            if is_gpu_plugin(each) and not _is_ours(name)
        }

    @cached_property
    def refused(self) -> tuple[facts.Right, ...]:
        rights = dict.fromkeys(right for each in RIGHTS.values() for right in each)
        return tuple(
            (verb, resource)
            for verb, resource in rights
            if not self.kubectl.may(verb, resource, NAMESPACE if resource == "daemonsets" else None)
        )


def _is_ours(name: str) -> bool:
    return name.startswith(f"{NAMESPACE}/{PREFIX}")


def _comparable(found: Object) -> Object:
    metadata = {key: found["metadata"].get(key) for key in ("name", "namespace", "labels")}
    return {key: found.get(key) for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
