"""The chart's values, and the objects beside the release: placement and the RDMA device plugin."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from provisioner.outcome import error, info
from provisioner.planning.model import Draft, Node
from provisioner.platforms.kubernetes.facts import ClusterNode, Object
from provisioner.platforms.kubernetes.objects import NAMESPACE, OURS, SOCKETS, holds, image_on
from provisioner.platforms.wmlce.facts import ObservedRelease, Release, Team
from provisioner.settings.model import Settings
from provisioner.wording import host_ranges

Values = dict[str, Any]
# The chart's own default keeps its pods to nodes that are labelled as having V100s.
INITIAL_VALUES: Values = {"resources": {"gputype": ""}}
SET_BY = {
    "license": "provision_wmlce_accept_license",
    "image.repository": "provision_wmlce_image",
    "image.tag": "provision_wmlce_image",
    "resources.gpu": "provision_wmlce_gpus",
    "paiDistributed.mode": "provision_wmlce_mode",
    "paiDistributed.gpuPerHost": "the nodes' GPUs",
    "paiDistributed.sshKeySecret": "provision_wmlce_ssh_secret",
    "paiDistributed.sshPort": "provision_wmlce_ssh_port",
    "paiDistributed.useHostNetwork": "provision_wmlce_mode",
    "paiDistributed.useInfiniBand": "provision_wmlce_mode",
}
LABEL = "gputype"
VALUE = f"resources.{LABEL}"
PLUGIN = "provision-rdma-plugin"
PLUGIN_LABEL = {"provision/rdma-plugin": "true"}
"""On the plugin's pods, and on the nodes that are to have one."""
MELLANOX = "15b3"
SHARES = 63
HOST_PATHS = {"sockets": SOCKETS, "registry": "/var/lib/kubelet/plugins_registry", "dev": "/dev"}


def merged(base: Mapping[str, Any], more: Mapping[str, Any]) -> Values:
    result = dict(base)
    for key, value in more.items():
        below = result.get(key)
        nested = isinstance(below, dict) and isinstance(value, dict)
        result[key] = merged(result[key], value) if nested else value
    return result


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value, with the dotted name that `helm --set` would use."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def differing(has: Mapping[str, Any], wanted: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in wanted.items():
        below = has.get(key)
        if isinstance(value, dict):
            yield from differing(below if isinstance(below, dict) else {}, value, f"{prefix}{key}.")
        elif below != value:
            yield f"{prefix}{key}"


def all_values(settings: Settings, release: Release | None, own: Mapping[str, Any]) -> Values:
    """The release's present values are kept: without one, Helm could delete a volume's claim."""
    return merged(merged(release.values if release else INITIAL_VALUES, settings.wmlce_values), own)


def ssh_port(settings: Settings) -> int:
    return settings.wmlce_ssh_port or (2200 if settings.wmlce_mode == "host-network" else 22)


def values_of(node: Node, team: Team, release: Release | None) -> Values:
    """Only provision's own, which are logged. The operator's may hold a password."""
    settings, per_host = node.settings, len(node.facts.gpus)
    own: Values = {
        "paiDistributed": {
            "mode": True,
            "gpuPerHost": per_host,
            "sshKeySecret": settings.wmlce_ssh_secret,
            "sshPort": ssh_port(settings),
            "useHostNetwork": settings.wmlce_mode == "host-network",
            "useInfiniBand": settings.wmlce_mode == "infiniband",
        }
    }
    if settings.wmlce_accept_license:
        own["license"] = "accept"
    if settings.wmlce_gpus or not (release and team.unseen):
        own["resources"] = {"gpu": settings.wmlce_gpus or per_host * (len(team.gpus) + team.unseen)}
    if settings.wmlce_image:
        image = image_on(node, settings.wmlce_image)
        tagged = image if ":" in image.rpartition("/")[2] else f"{image}:latest"
        own["image"] = dict(zip(("repository", "tag"), tagged.rsplit(":", 1), strict=True))
        own["image"] |= {"pullPolicy": "IfNotPresent"} if node.bundle else {}
    return own


def selector(settings: Settings, team: Team, observed: ObservedRelease) -> str | None:
    """The value of the label `gputype`, the chart's only means to keep its pods to certain nodes.

    None leaves the release as it is.
    """
    given = dict(leaves(settings.wmlce_values))
    if VALUE in given:
        return str(given[VALUE]) if given[VALUE] else None
    if observed.release and (has := dict(leaves(observed.release.values)).get(VALUE)):
        return str(has)
    # The pods of nodes that get no label could not start again.
    if observed.release and team.unseen:
        return None
    digest = hashlib.sha256(f"{settings.wmlce_namespace}/{settings.wmlce_release}".encode())
    own = f"provision-{settings.wmlce_release[:40]}-{digest.hexdigest()[:8]}"
    existing = (observed.gputypes[name] for name in team.names if name in observed.gputypes)
    return min(existing, default=own)


def plan_label(
    name: str, value: str, team: Team, observed: ObservedRelease, draft: Draft
) -> dict[str, str]:
    """The labels for the cluster's node `name`. One that someone else has set is never changed."""
    others = [n for n in team.names if observed.gputypes.get(n, value) != value]
    labelled = (n for n, has in observed.gputypes.items() if has == value)
    outsiders = [n for n in labelled if n not in team.inventory]
    if others:
        problem = f"{host_ranges(others)} would get none, for a label of another value"
        how = f"Give the release's nodes one value of {LABEL}, or none"
    elif len(outsiders) > team.unseen:
        problem = f"{host_ranges(outsiders)} could get one from outside the inventory"
        how = f"Add that to the inventory, or run `kubectl label node {outsiders[0]} {LABEL}-`"
    elif name in observed.gputypes:
        return {}
    else:
        summary = f"Label the node {name} with {LABEL}={value}, by which the pods find their nodes"
        draft.change("wmlce-label", summary)
        return {LABEL: value}
    draft.findings.append(
        error(
            "wmlce-placement",
            f"The release's pods go to the nodes with {LABEL}={value}, so {problem}.",
            f'{how}. To let the pods go to any node, set {VALUE} to "" in provision_wmlce_values.',
        )
    )
    return {}


def plan_plugin(
    node: Node, seen: ClusterNode, observed: ObservedRelease, draft: Draft
) -> tuple[tuple[Object, ...], dict[str, str]]:
    """The objects to apply, and the labels for the node."""
    labelled, resource = holds(seen.labels, PLUGIN_LABEL), node.settings.wmlce_rdma_resource
    if seen.name in observed.with_rdma and not labelled:
        message = f"Another plugin offers {resource} on this node, so provision adds none."
        fix = "To use provision's plugin instead, take that one off the node."
        draft.findings.append(info("wmlce-rdma-theirs", message, fix))
        return (), {}
    # rdma-core is what loads an adapter's RDMA driver.
    if not (node.facts.fabric.rdma.adapters or draft.plans("rdma-install")):
        draft.findings.append(
            error(
                "wmlce-rdma-missing",
                "The release is to use InfiniBand, and the node shows no RDMA adapter.",
                "See that `ibv_devices` lists one, or set provision_wmlce_mode to tcp or "
                "host-network.",
            )
        )
    lacking = tuple(each for each in _objects(node) if not holds(list(observed.plugin), [each]))
    if lacking or not labelled:
        draft.change("wmlce-rdma-plugin", f"Run the RDMA device plugin on it, for {resource}")
    return lacking, {} if labelled else PLUGIN_LABEL


def _objects(node: Node) -> tuple[Object, Object]:
    prefix, name = node.settings.wmlce_rdma_resource.split("/")
    pool = {"resourcePrefix": prefix, "resourceName": name, "rdmaHcaMax": SHARES}
    config = json.dumps({"configList": [{**pool, "selectors": {"vendors": [MELLANOX]}}]})
    mounts = HOST_PATHS | {"config": "/k8s-rdma-shared-dev-plugin"}
    container = {
        "name": "plugin",
        "image": image_on(node, node.settings.wmlce_rdma_plugin_image),
        "imagePullPolicy": "IfNotPresent",
        "securityContext": {"privileged": True},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": each, "mountPath": path} for each, path in mounts.items()],
    }
    pod = {
        "nodeSelector": PLUGIN_LABEL,
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-node-critical",
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "containers": [container],
        "volumes": [
            *({"name": each, "hostPath": {"path": path}} for each, path in HOST_PATHS.items()),
            {"name": "config", "configMap": {"name": PLUGIN}},
        ],
    }
    # The plugin reads its config once, so a new one must make new pods.
    about = {"labels": PLUGIN_LABEL, "annotations": {"provision/config": config}}
    spec = {"selector": {"matchLabels": PLUGIN_LABEL}, "template": {"metadata": about, "spec": pod}}
    metadata = {"name": PLUGIN, "namespace": NAMESPACE, "labels": OURS}
    data = {"config.json": config}
    return (
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data},
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec},
    )
