"""What the controller has seen of a release, and what its nodes know of each other."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from provisioner.outcome import Finding
from provisioner.planning.model import Node
from provisioner.planning.platforms import Member
from provisioner.platforms.kubernetes.facts import ObservedNode
from provisioner.platforms.training.plan import interface_of, shared_network
from provisioner.settings.model import Settings
from provisioner.value import Value


class Release(Value):
    status: str
    """In Helm 3's words, such as pending-upgrade."""
    chart: str
    """Its name and version, with a hyphen between."""
    values: dict[str, Any] = Field(default_factory=dict)
    """The values that it was installed or upgraded with."""
    elsewhere: str | None = None
    """Its namespace, if that is another. Helm 2's names are the whole cluster's."""

    def number(self, section: str, name: str) -> int | None:
        within = self.values.get(section)
        value = within.get(name) if isinstance(within, dict) else None
        return int(str(value)) if str(value).isdecimal() else None


class Chart(Value):
    name: str
    version: str

    @property
    def title(self) -> str:
        return f"{self.name}-{self.version}"


class ObservedRelease(Value):
    failure: Finding | None = None
    release: Release | None = None
    chart: Chart | Finding | None = None
    """The wanted one, or why it cannot be had. None if it was not looked for."""
    has_namespace: bool = True
    secret_keys: tuple[str, ...] | None = None
    """The names of its entries, if the Secret exists."""
    lacks_runtime: bool = False
    """Whether the pods are not ready, and name no RuntimeClass."""
    plugin: tuple[dict[str, Any], ...] = ()
    """Those of the RDMA plugin's objects that exist."""
    with_rdma: tuple[str, ...] = ()
    """The cluster's nodes that offer the RDMA resource."""
    gputypes: dict[str, str] = Field(default_factory=dict)
    """The label `gputype` of each of the cluster's nodes that has one."""


class Team(Value):
    leader: str
    """The worker whose task changes the release."""
    leads: bool
    gpus: dict[str, int]
    """The number of GPUs of each surveyed worker."""
    unseen: int = 0
    """How many more workers there may be."""
    without_rdma: tuple[str, ...] = ()
    """The workers that show no adapter."""
    interfaces: tuple[str, ...] = ()
    """The interfaces on which the workers' hosts reach each other."""
    names: tuple[str, ...] = ()
    """The surveyed workers' names in the cluster."""
    inventory: tuple[str, ...] = ()
    """Those, and the names of the other releases' nodes."""


def cluster_of(settings: Settings) -> tuple[str | None, ...]:
    return settings.kubernetes_kubeconfig, settings.kubernetes_context


def release_of(settings: Settings) -> tuple[str | None, ...]:
    return *cluster_of(settings), settings.wmlce_namespace, settings.wmlce_release


def _names(nodes: Mapping[str, Node]) -> list[str]:
    observations = (node.cluster(ObservedNode) for node in nodes.values())
    return [observed.node.name for observed in observations if observed and observed.node]


def teams(
    hosts: Sequence[str], nodes: Mapping[str, Node], members: Mapping[str, Member]
) -> dict[str, Team]:
    """What each surveyed worker of one release is told."""

    def may_work(name: str) -> bool:
        """A node that is away or has lost its GPUs must not shrink the release."""
        has_driver = name not in nodes or bool(nodes[name].facts.driver.libraries)
        return has_driver and members[name].settings.gpu_count != 0

    workers = {name: nodes[name] for name in hosts if name in nodes and nodes[name].facts.gpus}
    shared = shared_network(list(workers.values()))
    chosen = [interface_of(node, shared) for node in workers.values()]
    common: dict[str, Any] = {
        "gpus": {name: len(node.facts.gpus) for name, node in workers.items()},
        "unseen": sum(may_work(name) for name in hosts if name not in workers),
        "without_rdma": [n for n, each in workers.items() if not each.facts.fabric.rdma.adapters],
        "interfaces": sorted({each.name for each in chosen if each}),
        "names": _names(workers),
        "inventory": _names(nodes),
    }
    leader = min(workers, default="")
    return {name: Team(leader=leader, leads=name == leader, **common) for name in workers}
