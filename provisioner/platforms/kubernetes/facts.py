"""What a cluster shows of a node, and which of its nodes a host is."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from provisioner.outcome import Finding, error
from provisioner.planning.model import Node, platform_value
from provisioner.value import Value
from provisioner.wording import host_ranges, listed

Object = dict[str, Any]
Right = tuple[str, str]
"""A verb and a resource."""
OTHER_CLUSTER = (
    "If that is the wrong cluster, set provision_kubernetes_kubeconfig or "
    "provision_kubernetes_context."
)


class ClusterNode(Value):
    """A Node object."""

    name: str
    labels: dict[str, str] = Field(default_factory=dict)
    addresses: tuple[str, ...] = ()
    boot_id: str = ""
    machine: str = ""
    """A digest of its machine id."""
    runtime: str = ""
    """Such as containerd or cri-o."""
    not_ready: str | None = None
    """Why it is not ready. None if it is."""
    cordoned: bool = False
    offers: dict[str, int] = Field(default_factory=dict)
    """Its allocatable resources of NVIDIA's, less those at 0."""

    @property
    def has_operator(self) -> bool:
        """Whether it has the GPU Operator's labels, and they do not turn the Operator off."""
        prefix = "nvidia.com/gpu.deploy."
        wanted = any(k.startswith(prefix) and v != "false" for k, v in self.labels.items())
        return wanted and self.labels.get(f"{prefix}operands") != "false"


class ObservedNode(Value):
    failure: Finding | None = None
    """Why there is no `node`."""
    server: str = ""
    node: ClusterNode | None = None
    handler: str | None = None
    """The handler of the RuntimeClass nvidia, if there is one."""
    daemon_sets: dict[str, Object] = Field(default_factory=dict)
    """provision's own DaemonSets, by name."""
    other_plugins: tuple[str, ...] = ()
    """The other DaemonSets that run NVIDIA's plugin on this node, as namespace/name."""
    other_is_ready: bool = False
    """Whether one of those has a ready pod on this node."""
    refused: tuple[Right, ...] = ()
    operator_trouble: str | None = None
    """Why the GPU Operator's pods do not run on a node whose driver is not loaded."""


class Identity(Value):
    hostname: str = ""
    addresses: tuple[str, ...] = ()
    machine: str = ""
    """A digest of its machine id."""


def find_node(
    node: Node, known_as: Sequence[str], cluster: Sequence[ClusterNode], server: str
) -> ClusterNode | Finding:
    """Two clusters can have nodes of one name. `known_as` has the inventory's name and address."""
    own, boot_id = platform_value(node.facts.platforms, Identity) or Identity(), node.facts.boot_id
    names = {name.lower() for name in (*known_as, own.hostname) if name}
    names |= {name.partition(".")[0] for name in names if not name[0].isdigit()}
    addresses = {*own.addresses, *known_as}

    booted = [each for each in cluster if each.boot_id == boot_id]
    reached = [each for each in cluster if not addresses.isdisjoint(each.addresses)]
    named = [each for each in cluster if {each.name, each.name.partition(".")[0]} & names]
    if given := node.settings.kubernetes_node_name:
        found = [each for each in cluster if each.name == given]
    else:
        found = booted or reached or named
        for narrower in (reached, named):  # nodes that are containers share their host's boot id
            found = [each for each in found if each in narrower] or found

    if not found:
        return _absent(given, cluster, server)
    if len(found) > 1:
        return error(
            "kubernetes-node-ambiguous",
            f"The nodes {listed(each.name for each in found)} at {server} could each be this host.",
            "Set provision_kubernetes_node_name for it, or delete the nodes that are left over.",
        )
    (match,) = found
    # A kubelet reports a new boot id only once it runs again.
    other_id = bool(own.machine and match.machine) and own.machine != match.machine
    elsewhere = match not in reached and not (match.not_ready and match.machine == own.machine)
    if match not in booted and (booted or other_id or elsewhere):
        return error(
            "kubernetes-wrong-cluster",
            f"The node {match.name} at {server} is another machine: it has another boot id and "
            f"{'machine id' if other_id else 'other addresses' if elsewhere else 'name'}."
            + (f" This host is the node {booted[0].name}." if booted else ""),
            f"{OTHER_CLUSTER} Otherwise correct provision_kubernetes_node_name, or join this "
            "host to the cluster.",
        )
    return match


def _absent(given: str | None, cluster: Sequence[ClusterNode], server: str) -> Finding:
    what = f"named {given}" if given else "with this host's boot id, name or address"
    has = host_ranges(each.name for each in cluster).split(", ") if cluster else ["no nodes"]
    return error(
        "kubernetes-node-absent",
        f"The cluster at {server} has no node {what}. It has {listed(has)}.",
        f"{OTHER_CLUSTER} Otherwise join the host to it, or set provision_kubernetes_node_name.",
    )


def observed_node(node: Node) -> tuple[ObservedNode, ClusterNode]:
    """For the stages after planning, which has ended the run for a node that was not found."""
    observed = node.cluster(ObservedNode)
    assert observed is not None
    assert observed.node is not None
    return observed, observed.node
