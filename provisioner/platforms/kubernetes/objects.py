"""The objects and labels that provision gives a cluster."""

import hashlib
import json
import re
from collections import Counter
from typing import Literal

from provisioner.node.containers.daemons import loaded_name
from provisioner.outcome import Finding, error, warning
from provisioner.planning.containers.select import engine_in_use
from provisioner.planning.gpu.mig import declared_layout, reported
from provisioner.planning.model import Node
from provisioner.platforms.kubernetes.facts import ClusterNode, Object
from provisioner.versions import numbers
from provisioner.wording import listed

GPU = "nvidia.com/gpu"
Strategy = Literal["none", "single", "mixed"]
Offers = dict[str, int]
Release = tuple[int, ...]
NAMESPACE = "kube-system"
PREFIX = "provision-nvidia-plugin-"
PLUGIN_LABEL = "provision/device-plugin"
"""On a node and on the plugin's pods. Its value is the rest of their DaemonSet's name."""
FORMER = "former.provision/"
"""The prefix of a label that names a node's previous plugin, until that is deleted."""
SOCKETS = "/var/lib/kubelet/device-plugins"
RUNTIME = "nvidia"
OURS = {"app.kubernetes.io/managed-by": "provision"}
RUNTIME_CLASS: Object = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": RUNTIME, "labels": OURS},
    "handler": RUNTIME,
}


def instances(node: Node) -> list[tuple[str, ...] | None]:
    """Each GPU's MIG profiles once the plan is carried out. None for a whole GPU."""
    declared, made = declared_layout(node) if node.system else {}, node.facts.fabric.mig_instances

    def of(index: int) -> tuple[str, ...] | None:
        if index in declared:
            return declared[index] or None
        gpu = reported(node, index)
        return (made or {}).get(gpu.index, ()) if gpu and gpu.mig else None

    return [of(index) for index in range(len(node.facts.gpus))]


def is_uniform(node: Node) -> bool:
    """Whether every GPU has instances of one profile, as the strategy `single` demands."""
    gpus = instances(node)
    return all(gpus) and len({profile for gpu in gpus for profile in gpu or ()}) == 1


def strategy_of(node: Node) -> Strategy:
    if all(gpu is None for gpu in instances(node)):
        return "none"
    asked = node.settings.kubernetes_mig_strategy
    return asked if asked != "auto" else "single" if is_uniform(node) else "mixed"


def offers_of(node: Node, strategy: Strategy) -> Offers:
    offers: Counter[str] = Counter()
    for gpu in instances(node):
        if gpu is None or strategy == "none":
            offers[GPU] += 1
        elif strategy == "single":
            offers[GPU] += len(gpu)
        else:
            offers.update(f"nvidia.com/mig-{profile.replace('+', '.')}" for profile in gpu)
    return dict(sorted((+offers).items()))


def check_offers(node: Node, seen: ClusterNode, ours: bool) -> Finding | None:
    """Someone else's plugin may have either strategy, and may share each GPU out several times."""
    wanted = offers_of(node, strategy_of(node))
    if not wanted:
        message = "Every GPU is in MIG mode and has no instance, so there is nothing to offer."
        return error("kubernetes-gpus-missing", message, "Set provision_mig to a layout, or off.")
    if seen.offers == wanted:
        return None
    if not ours:
        offered = {name.removesuffix(".shared"): count for name, count in seen.offers.items()}
        replicas = seen.labels.get("nvidia.com/gpu.replicas", "")
        for expected in (offers_of(node, "single"), offers_of(node, "mixed")):
            times = sum(offered.values()) // sum(expected.values())
            if offered != {name: count * times for name, count in expected.items()}:
                continue
            if replicas == str(times) or (times == 1 and replicas in ("", "0")):
                return None
            if not replicas:
                return warning(
                    "kubernetes-gpus-shared",
                    f"The cluster offers {_counts(seen.offers)}, {times} times what the node has. "
                    "If its plugin shares GPUs out, a missing one may not show in that count.",
                    "Run GPU Feature Discovery, whose label nvidia.com/gpu.replicas settles it.",
                )
    return error(
        "kubernetes-gpus-missing",
        f"The cluster offers {_counts(seen.offers)} on {seen.name}, which has {_counts(wanted)}.",
        f"`kubectl describe node {seen.name}` lists the node's pods; see the device plugin's log.",
    )


def _counts(offers: Offers) -> str:
    return listed(f"{count} {name}" for name, count in offers.items()) or f"no {GPU}"


def node_labels(node: Node) -> dict[str, str]:
    """Not nvidia.com/gpu.present, which would draw in the plugin of NVIDIA's Helm chart."""
    names = {node.catalog.gpus.name(gpu.device_id) for gpu in node.facts.gpus}
    model = re.sub(r"[^A-Za-z0-9.]+", "-", names.pop())[:63] if len(names) == 1 else "mixed"
    return {
        "provision/gpu-model": model.strip("-."),
        "provision/gpu-count": str(len(node.facts.gpus)),
    }


def image_on(node: Node, image: str) -> str:
    """The name under which the node's engine has the image."""
    return loaded_name(image, engine_in_use(node)) if node.bundle else image


def variant(node: Node, toolkit: Release) -> str:
    """The DaemonSet's suffix: one for each config, so that a change reaches only the run's nodes.

    The plugin reads a MIG layout once, so a new layout counts as a difference.
    """
    strategy = strategy_of(node)
    layout = None if strategy == "none" else offers_of(node, "mixed")
    container = _container(node, strategy, toolkit)
    digest = hashlib.sha256(json.dumps([container, layout]).encode()).hexdigest()
    return f"{'gpu' if strategy == 'none' else f'mig-{strategy}'}-{digest[:8]}"


def daemon_set(node: Node, toolkit: Release) -> Object:
    """`toolkit` is the release that the node will have."""
    own = {PLUGIN_LABEL: variant(node, toolkit)}
    any_of_ours = {"matchExpressions": [{"key": PLUGIN_LABEL, "operator": "Exists"}]}
    # Two plugins on a node would fight over one socket, so the new one waits for the old.
    apart = [{"labelSelector": any_of_ours, "topologyKey": "kubernetes.io/hostname"}]
    pod = {
        "nodeSelector": own,
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
        # The label alone chooses the nodes, whatever keeps other pods off them.
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-node-critical",
        "runtimeClassName": RUNTIME,
        "automountServiceAccountToken": False,
        "containers": [_container(node, strategy_of(node), toolkit)],
        "volumes": [{"name": "sockets", "hostPath": {"path": SOCKETS, "type": "Directory"}}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": PREFIX + own[PLUGIN_LABEL], "namespace": NAMESPACE, "labels": OURS},
        "spec": {
            "selector": {"matchLabels": own},
            "template": {"metadata": {"labels": own}, "spec": pod},
        },
    }


def _container(node: Node, strategy: Strategy, toolkit: Release) -> Object:
    variables = {"MIG_STRATEGY": strategy, "NVIDIA_VISIBLE_DEVICES": "all"}
    security: Object = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    if strategy != "none":
        variables["NVIDIA_MIG_MONITOR_DEVICES"] = "all"
        security = {"capabilities": {"add": ["SYS_ADMIN"]}}
        if not _grants_mig_monitor(node, toolkit):
            security["privileged"] = True  # then the engine gives it all the node's devices
    return {
        "name": "plugin",
        "image": image_on(node, node.settings.kubernetes_plugin_image),
        "imagePullPolicy": "Never" if node.bundle else "IfNotPresent",
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        # SELinux keeps an ordinary container from the kubelet's socket.
        "securityContext": security | {"seLinuxOptions": {"type": "spc_t"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "sockets", "mountPath": SOCKETS}],
    }


def _grants_mig_monitor(node: Node, toolkit: Release) -> bool:
    """Whether the runtime gives a container the device through which MIG profiles are read."""
    mode, catalog = node.facts.engines.runtime_mode, node.catalog.toolkit
    if mode == "legacy" or (mode == "auto" and () < toolkit < numbers(catalog.first_without_hook)):
        return True
    return mode in ("auto", "jit-cdi") and toolkit >= numbers(catalog.first_with_mig_monitor)


def holds(found: object, wanted: object) -> bool:
    """Whether an object has all that is wanted. The server and others add to it."""
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(holds(found.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list):
        return isinstance(found, list) and all(any(holds(f, w) for f in found) for w in wanted)
    return found == wanted
