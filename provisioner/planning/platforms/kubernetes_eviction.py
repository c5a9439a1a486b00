"""Which of a node's pods may be evicted, and which have to end by themselves."""

from collections.abc import Callable, Collection, Iterator

from provisioner.planning.platforms.kubernetes_sight import Object
from provisioner.survey.facts import Facts

MIRROR = "kubernetes.io/config.mirror"
# The cluster autoscaler's and Karpenter's, which workloads carry already.
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_VOLUMES = f"{SAFE}-local-volumes"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
# By API version: an operator's own kind of the same name promises nothing.
REPLACING = {
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ReplicationController"),
}
# The changes that leave a pod running, unless Docker is what runs it.
RESTARTS = {"containerd-restart", "crio-restart", "docker-restart", "memlock-restart"}


def harms_pods(facts: Facts, ids: Collection[str]) -> bool:
    """Whether any of these disturbing changes could end a pod, or take its GPUs."""
    return not RESTARTS.issuperset(ids) or _docker_has_pods(facts)


def _docker_has_pods(facts: Facts) -> bool:
    """Unless that can be ruled out."""
    endpoint, containers = facts.kubelet_endpoint, facts.engines.docker.containers
    if endpoint is not None and (not endpoint or "docker" in endpoint):
        return facts.docker.running
    if containers is None:
        return facts.docker.running and endpoint is None
    return any(each.name.startswith("k8s_") for each in containers)


def title(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def owner_of(pod: Object) -> Object:
    """Empty for a pod without one."""
    owners = pod["metadata"].get("ownerReferences", ())
    return next((each for each in owners if each.get("controller")), {})


def must_leave(pod: Object) -> bool:
    """A DaemonSet's pod, or a static one, would only come back."""
    is_static = MIRROR in pod["metadata"].get("annotations", {})
    has_ended = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return not (is_static or has_ended or owner_of(pod).get("kind") == "DaemonSet")


def is_job(pod: Object) -> bool:
    """Whether an owner runs it to completion. Such a pod is never evicted."""
    return bool(owner_of(pod)) and pod["spec"].get("restartPolicy", "Always") != "Always"


def comes_back(pod: Object) -> bool:
    """Whether its owner is known to start another in its place."""
    owner = owner_of(pod)
    return (owner.get("apiVersion"), owner.get("kind")) in REPLACING


def loss(
    pod: Object, is_local: Callable[[str], bool | None], gpu_users: Callable[[], set[str | None]]
) -> str:
    """Why the pod is waited for. Empty if its owner replaces it without loss.

    `is_local` tells whether a claim's volume is tied to the node, or None if that is not known.
    `gpu_users` gives the ids of the node's containers that are using a GPU.
    """
    notes, kind = pod["metadata"].get("annotations", {}), owner_of(pod).get("kind")
    if not kind:
        return "it has no controller"
    if is_job(pod):
        return f"its {kind} runs it to completion"
    if notes.get(SAFE) == "false" or notes.get(DO_NOT_DISRUPT) == "true":
        return "it is marked as not to be evicted"
    if notes.get(SAFE) == "true":
        return ""
    if not comes_back(pod):
        return f"its {kind} may not replace it"
    if data := next(_local_data(pod, is_local), None):
        return data
    # Notebooks and training workers are StatefulSets, and their work is in their processes.
    statuses = pod.get("status", {}).get("containerStatuses", ())
    own = {each["containerID"].rpartition("/")[2] for each in statuses if "containerID" in each}
    if kind == "StatefulSet" and own and own & gpu_users():
        return "it is evicted only once its GPUs are idle"
    return ""


def _local_data(pod: Object, is_local: Callable[[str], bool | None]) -> Iterator[str]:
    spec, spared = pod["spec"], pod["metadata"].get("annotations", {}).get(SAFE_VOLUMES, "")
    containers = (*spec.get("initContainers", ()), *spec["containers"])
    written = {
        mount["name"]
        for each in containers
        for mount in each.get("volumeMounts", ())
        if not mount.get("readOnly") and mount["mountPath"].rstrip("/") != "/dev/shm"
    }
    mounted = {mount["name"] for each in containers for mount in each.get("volumeMounts", ())}
    for volume in spec.get("volumes", ()):
        name = volume["name"]
        if name in spared.split(",") or name in mounted - written:
            continue
        for kind in {"emptyDir", "hostPath", "ephemeral"}.intersection(volume):
            yield f"it has local data in the {kind} volume {name}"
        if claim := volume.get("persistentVolumeClaim", {}).get("claimName"):
            local = is_local(claim)
            if local is None:
                yield f"this login cannot see whether the claim {claim} is local"
            elif local:
                yield f"it has local data in the claim {claim}"


def is_tied_to(volume: Object, node: Object) -> bool:
    """Whether a PersistentVolume's data is on the node. A zone's disk follows its pod."""
    spec, metadata = volume["spec"], node["metadata"]
    names = {metadata["name"], metadata.get("labels", {}).get("kubernetes.io/hostname")}
    terms = spec.get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", ())
    rules = (
        rule
        for term in terms
        for rule in (*term.get("matchExpressions", ()), *term.get("matchFields", ()))
    )
    is_pinned = any(names.intersection(rule.get("values", ())) for rule in rules)
    return "local" in spec or "hostPath" in spec or is_pinned
