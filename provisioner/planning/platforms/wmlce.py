"""IBM's WML CE on Kubernetes or OpenShift: one Helm release, with a pod on each of its nodes."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from pydantic import Field

from provisioner.errors import Problem
from provisioner.outcome import Disruption, info
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms import wmlce_placement as placement
from provisioner.planning.platforms import wmlce_release as releasing
from provisioner.planning.platforms.base import Member, Orders, Phase, Platform
from provisioner.planning.platforms.kubernetes_objects import RUNTIME
from provisioner.planning.platforms.kubernetes_sight import Object, Sight
from provisioner.planning.platforms.wmlce_input import check_input, packed_chart
from provisioner.planning.platforms.wmlce_rdma import plan_plugin
from provisioner.planning.platforms.wmlce_sight import NAME, ReleaseSight, Team, releases, teams
from provisioner.settings.model import Settings
from provisioner.value import Value


class LeadStep(Value):
    """Create what the release needs before it, or remove the release."""

    namespace: bool = False
    """Whether to create the namespace."""
    secret: bool = False
    """Whether to create the Secret, with a new SSH key."""
    remove: bool = False
    """Whether to remove the release."""


class JoinStep(Value):
    """Give the node its labels and the RDMA plugin, and on one node bring the release about."""

    node: str
    """Its name in the cluster."""
    objects: tuple[Object, ...] = ()
    """The plugin's, to apply."""
    labels: dict[str, str] = Field(default_factory=dict)
    """To give the node."""
    deploy: releasing.Deployment | None = None
    """The chart's version and values, to install or upgrade to."""
    runtime_class: str | None = None
    """The RuntimeClass for pods that name none."""


class Wmlce(Platform):
    name = NAME
    steps: ClassVar[Mapping[Phase, type[Value]]] = {"lead": LeadStep, "join": JoinStep}

    def check_members(self, members: Mapping[str, Member]) -> Iterator[Problem]:
        return check_input(members)

    def advise(self, nodes: Mapping[str, Node], members: Mapping[str, Member]) -> dict[str, Value]:
        told = (teams(hosts, nodes, members) for hosts in releases(members))
        return {name: team for each in told for name, team in each.items()}

    def images(self, settings: Settings) -> tuple[str, ...]:
        plugin = settings.wmlce_mode == "infiniband" and settings.wmlce_rdma_plugin_image
        names = (settings.wmlce_image, plugin) if settings.wmlce_state == "present" else ()
        return tuple(name for name in names if name)

    def files(self, settings: Settings) -> tuple[str, ...]:
        chart = packed_chart(settings)
        return (chart,) if chart and settings.wmlce_state == "present" else ()

    def attends(self, node: Node) -> bool:
        return bool(node.facts.gpus)

    def plan_cluster(self, node: Node, draft: Draft) -> Orders:
        sight, team = node.cluster(NAME, ReleaseSight), node.platform_advice(NAME, Team)
        if sight is None or team is None:
            message = "The cluster was not seen, so the changes to the release are not listed."
            draft.findings.append(info("wmlce-unseen", message, "Plan on the site for those."))
            return Orders()
        if sight.failure:
            draft.findings += [sight.failure] * (sight.failure not in draft.findings)
            return Orders()
        if refusals := list(releasing.check_release(node, sight.release)):
            draft.findings += refusals
            return Orders()
        if node.settings.wmlce_state == "absent":
            return Orders(lead=_plan_removal(node, sight, draft) if team.leads else None)
        draft.findings += releasing.check_workers(node, team, sight.release)
        draft.findings += releasing.check_move(node, team, sight.release, draft)
        draft.findings += releasing.check_secret(node, sight)
        lead = _plan_secret(node, sight, draft) if team.leads else None
        return Orders(lead=lead, join=_plan_join(node, team, sight, draft))


def _plan_removal(node: Node, sight: ReleaseSight, draft: Draft) -> LeadStep | None:
    if sight.release is None:
        return None
    summary = f"Remove the release {node.settings.wmlce_release}, with its pods and volume claims"
    draft.change("wmlce-remove", f"{summary}, {releasing.WHEN_IDLE}", Disruption.RESTART)
    return LeadStep(remove=True)


def _plan_secret(node: Node, sight: ReleaseSight, draft: Draft) -> LeadStep | None:
    if sight.secret_keys is not None:
        return None
    namespace, secret = node.settings.wmlce_namespace, node.settings.wmlce_ssh_secret
    if not sight.has_namespace:
        draft.change("wmlce-namespace", f"Create the namespace {namespace}")
    draft.change("wmlce-secret", f"Create the Secret {namespace}/{secret}, with a new SSH key")
    return LeadStep(namespace=not sight.has_namespace, secret=True)


def _plan_join(node: Node, team: Team, sight: ReleaseSight, draft: Draft) -> JoinStep | None:
    cluster = node.cluster("kubernetes", Sight)
    if cluster is None or cluster.node is None:
        return None  # which that platform explains
    step = idle = JoinStep(node=cluster.node.name)
    if node.settings.wmlce_mode == "infiniband":
        objects, labels = plan_plugin(node, cluster.node, sight, draft)
        step = step.model_copy(update={"objects": objects, "labels": labels})
    if gputype := placement.selector(node.settings, team, sight):
        labels = placement.plan_label(step.node, gputype, team, sight, draft)
        step = step.model_copy(update={"labels": step.labels | labels})
    deploy = releasing.plan_release(node, team, sight, gputype, draft)
    # IBM's chart counts on NVIDIA's runtime being the default. Docker knows no RuntimeClass.
    exists = cluster.handler is not None or draft.plans("kubernetes-runtime-class")
    routes = team.leads and exists and cluster.node.runtime != "docker"
    if routes and sight.lacks_runtime:
        summary = f"Start the release's pods anew with the RuntimeClass {RUNTIME}"
        draft.change("wmlce-runtime-class", summary, Disruption.RESTART)
    runtime = RUNTIME if routes and (deploy or sight.lacks_runtime) else None
    step = step.model_copy(update={"deploy": deploy, "runtime_class": runtime})
    return None if step == idle else step


PLATFORM = Wmlce()
