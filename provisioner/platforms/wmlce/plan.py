"""IBM's WML CE on Kubernetes or OpenShift: one Helm release, with a pod on each of its nodes."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import ClassVar

from pydantic import Field

from provisioner.errors import Problem
from provisioner.outcome import Disruption, Finding, error, info, warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms import ClusterSteps, Member, Phase, Platform
from provisioner.platforms.kubernetes.facts import Object, ObservedNode
from provisioner.platforms.kubernetes.objects import RUNTIME, strategy_of
from provisioner.platforms.wmlce import facts, values
from provisioner.platforms.wmlce.facts import Chart, ObservedRelease, Release, Team
from provisioner.platforms.wmlce.values import Values
from provisioner.settings.model import PREFIX, Settings
from provisioner.settings.platforms.wmlce import WmlceSettings
from provisioner.value import Value
from provisioner.wording import grouped, host_ranges, listed

OF_A_CLUSTER = ("wmlce_rdma_plugin_image", "wmlce_rdma_resource")
OF_A_RELEASE = tuple(name for name in WmlceSettings.model_fields if name not in OF_A_CLUSTER)
KEYS = ("id_rsa", "id_rsa.pub")
BUSY = ("pending", "uninstalling", "deleting")
WHEN_IDLE = "once its GPUs are idle"


def packed_chart(settings: Settings) -> str | None:
    """The path or URL of its archive, where the settings tell."""
    chart, version = settings.wmlce_chart or "", settings.wmlce_chart_version
    if settings.wmlce_repo_url:
        return version and f"{settings.wmlce_repo_url.rstrip('/')}/{chart}-{version}.tgz"
    return chart if re.search(r"\.(tgz|tar\.gz)(\?|$)", chart) else None


def _disagreements(
    settings: Mapping[str, Settings],
    in_run: set[str],
    key: Callable[[Settings], Hashable],
    names: Iterable[str],
    what: str,
) -> Iterator[Problem]:
    groups = grouped((host, key(own)) for host, own in settings.items()).values()
    for hosts in (each for each in groups if in_run.intersection(each)):
        for name in names:
            given = [getattr(settings[host], name) for host in hosts]
            sides = grouped(zip(hosts, map(given.index, given), strict=True)).values()
            if len(sides) > 1:
                fix = "Set it once, for their group."
                if name in OF_A_RELEASE:
                    fix += " Or give them different provision_wmlce_release."
                split = " against ".join(map(host_ranges, sides))
                yield Problem(f"{PREFIX}{name} differs between the nodes of {what}: {split}.", fix)


def _problems(settings: Settings) -> Iterator[Problem]:
    if settings.wmlce_state == "absent":
        return
    if not settings.wmlce_accept_license:
        yield Problem(
            "WML CE's licence has not been accepted, and provision does not accept it for you.",
            "Read the licence that comes with the chart. If you accept it, set "
            "provision_wmlce_accept_license: true.",
        )
    if settings.wmlce_chart is None:
        yield Problem(
            "wmlce has no chart.",
            "Set provision_wmlce_chart to its path, or to its name in provision_wmlce_repo_url.",
        )
    elif re.match(r"\w+://[^/]*@", settings.wmlce_chart):
        yield Problem(
            "provision_wmlce_chart holds a login, which Helm's arguments would show.",
            "Give it to `helm repo add` or `helm registry login`, and name the chart without it.",
        )
    elif settings.bundle and not (packed_chart(settings) and settings.wmlce_image):
        yield Problem(
            "With a bundle, the settings must name the chart's archive and the pods' image.",
            "Set provision_wmlce_image. Set provision_wmlce_chart to what `helm package` or "
            "`helm pull` makes, or give provision_wmlce_repo_url a provision_wmlce_chart_version.",
        )
    if settings.wmlce_mode == "host-network" and values.ssh_port(settings) == 22:
        yield Problem(
            "On the host's network, port 22 is the node's own SSH.",
            "Remove provision_wmlce_ssh_port to get 2200, or name another port.",
        )
    given = [f"{name}." for name, _ in values.leaves(settings.wmlce_values)]
    if taken := [name for name in values.SET_BY if f"{name}.".startswith(tuple(given))]:
        yield Problem(
            f"provision_wmlce_values sets {listed(taken)}.",
            f"Leave that to {listed(dict.fromkeys(values.SET_BY[name] for name in taken))}.",
        )


class Deployment(Value):
    version: str
    """The chart's version."""
    values: Values


def _check_release(node: Node, release: Release | None) -> Iterator[Finding]:
    """Whether provision may touch the release at all."""
    name, namespace = node.settings.wmlce_release, node.settings.wmlce_namespace
    if release and (release.elsewhere or "paiDistributed" not in release.values):
        what = "no distributed WML CE"
        if release.elsewhere:
            what = f"in the namespace {release.elsewhere}, not in {namespace}"
        yield error(
            "wmlce-release-foreign",
            f"The release {name}, of {release.chart}, is {what}. It is left alone.",
            "Name another in provision_wmlce_release, or remove that one with Helm.",
        )
    elif release and release.status.startswith(BUSY) and node.settings.wmlce_state != "absent":
        yield error(
            "wmlce-release-busy",
            f"The release {name} is {release.status}: Helm is at work on it, or was cut off.",
            f"Wait. If it stays so, use `helm rollback {name}` in the namespace {namespace}, or "
            "remove it with provision_wmlce_state: absent.",
        )


def _check_workers(node: Node, team: Team, release: Release | None) -> Iterator[Finding]:
    counts, asked = grouped(team.gpus.items()), node.settings.wmlce_gpus
    per_host, workers = len(node.facts.gpus), len(team.gpus) + team.unseen
    so_far = release.number("paiDistributed", "gpuPerHost") if release else None
    if len(counts) > 1:
        each = listed(f"{count} on {host_ranges(hosts)}" for count, hosts in counts.items())
        yield error(
            "wmlce-gpus-differ",
            f"Each pod takes all of a node's GPUs and as many as any other, but there are {each}.",
            "Find the missing GPUs, or give each kind of node its own provision_wmlce_release.",
        )
    elif team.unseen and so_far not in (None, per_host):
        yield error(
            "wmlce-gpus-differ",
            f"The release's pods take {so_far} GPUs each, and the node has {per_host}.",
            "Find the missing GPUs. If all its nodes have changed, run provision on all of them.",
        )
    elif asked and (asked % per_host or asked > per_host * workers):
        yield error(
            "wmlce-gpus-differ",
            f"{asked} GPUs cannot be taken in whole nodes from {workers} with {per_host} each.",
            f"Set provision_wmlce_gpus to a multiple of {per_host} up to {per_host * workers}.",
        )
    if strategy_of(node) != "none":
        yield error(
            "wmlce-gpus-differ",
            "The node has GPUs in MIG mode, and DDL takes whole GPUs.",
            "Set provision_mig: off, or take wmlce off the node.",
        )


def _check_move(node: Node, team: Team, release: Release | None, draft: Draft) -> Iterator[Finding]:
    """A pod that needs RDMA starts only where the plugin offers it, so all nodes move together."""
    if not (release and team.leads and node.settings.wmlce_mode == "infiniband"):
        return
    moves = any(values.differing(release.values, {"paiDistributed": {"useInfiniBand": True}}))
    # rdma-core is what loads an adapter's RDMA driver, and the plan is made again after it.
    lacking = () if draft.plans("rdma-install") else team.without_rdma
    if moves and (lacking or team.unseen):
        why = "not all of its nodes were surveyed"
        if lacking:
            why = f"there is no RDMA adapter on {host_ranges(lacking)}"
        yield error(
            "wmlce-rdma-missing",
            f"The release is not moved to InfiniBand, as {why}.",
            "Run provision on all of its nodes, once `ibv_devices` lists an adapter on each.",
        )


def _check_secret(node: Node, observed: ObservedRelease) -> Iterator[Finding]:
    has = KEYS if observed.secret_keys is None else observed.secret_keys
    if lacking := [key for key in KEYS if key not in has]:
        yield error(
            "wmlce-secret-unusable",
            f"The Secret {node.settings.wmlce_ssh_secret} has no {listed(lacking, 'or')}, and "
            "provision never replaces it.",
            "Name another in provision_wmlce_ssh_secret, or delete it if nothing needs it.",
        )


def _plan_release(
    node: Node, team: Team, observed: ObservedRelease, gputype: str | None, draft: Draft
) -> Deployment | None:
    """Every worker gets the findings, and the leader the change."""
    settings, release, chart = node.settings, observed.release, observed.chart
    own, reasons = values.values_of(node, team, release), []
    if gputype:
        own = values.merged(own, {"resources": {"gputype": gputype}})
    if release:
        reasons += [f"as it is {release.status}"] if release.status != "deployed" else []
        if isinstance(chart, Chart) and chart.title != release.chart:
            reasons.append(f"from {release.chart} to {chart.title}")
        wanted = values.all_values(settings, release, own)
        if names := list(values.differing(release.values, wanted)):
            reasons.append(f"for {listed(names, most=4)}")
    due = bool(reasons) or release is None
    if isinstance(chart, Finding):
        stays = warning(chart.code, f"{chart.message} The release stays as it is.", chart.fix)
        draft.findings.append(chart if due else stays)
    if not (due and team.leads and isinstance(chart, Chart)):
        return None
    if release:
        summary = (
            f"Upgrade the release {settings.wmlce_release} {', '.join(reasons)}, {WHEN_IDLE}. "
            "Pods that start anew keep only what is on a volume claim"
        )
        draft.change("wmlce-upgrade", summary, Disruption.RESTART)
    else:
        how = f"{own['resources']['gpu']} GPUs, {settings.wmlce_mode}"
        draft.change("wmlce-install", f"Install {chart.title} as {settings.wmlce_release} ({how})")
    return Deployment(version=chart.version, values=own)


class LeadStep(Value):
    """Create what the release needs before it, or remove the release."""

    namespace: bool = False
    """Whether to create the namespace."""
    secret: bool = False
    """Whether to create the Secret, with a new SSH key."""
    remove: bool = False
    """Whether to remove the release."""


class JoinStep(Value):
    """Give the node its labels and the RDMA plugin. One node also installs the release."""

    node: str
    """The node's name in the cluster."""
    objects: tuple[Object, ...] = ()
    """The RDMA plugin's objects, to apply."""
    labels: dict[str, str] = Field(default_factory=dict)
    """The labels to give the node."""
    deploy: Deployment | None = None
    """The chart's version and values, to install or upgrade to."""
    runtime_class: str | None = None
    """The RuntimeClass for pods that name none."""


class Wmlce(Platform):
    name = "wmlce"
    steps: ClassVar[Mapping[Phase, type[Value]]] = {"lead": LeadStep, "join": JoinStep}

    def check_members(self, members: Mapping[str, Member]) -> Iterator[Problem]:
        settings = {name: member.settings for name, member in members.items()}
        in_run = {name for name, member in members.items() if member.in_run}
        with_rdma = {name: own for name, own in settings.items() if own.wmlce_mode == "infiniband"}
        yield from _disagreements(settings, in_run, facts.release_of, OF_A_RELEASE, "one release")
        yield from _disagreements(with_rdma, in_run, facts.cluster_of, OF_A_CLUSTER, "one cluster")
        found = ((name, each) for name in sorted(in_run) for each in _problems(settings[name]))
        for problem, hosts in grouped(found).items():
            yield Problem(f"{host_ranges(hosts)}: {problem.cause}", problem.fix)

    def constrain(
        self, nodes: Mapping[str, Node], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        releases = grouped((name, facts.release_of(m.settings)) for name, m in members.items())
        teams = (facts.teams(hosts, nodes, members) for hosts in releases.values())
        return {name: team for each in teams for name, team in each.items()}

    def images(self, settings: Settings) -> tuple[str, ...]:
        plugin = settings.wmlce_mode == "infiniband" and settings.wmlce_rdma_plugin_image
        names = (settings.wmlce_image, plugin) if settings.wmlce_state == "present" else ()
        return tuple(name for name in names if name)

    def files(self, settings: Settings) -> tuple[str, ...]:
        chart = packed_chart(settings)
        return (chart,) if chart and settings.wmlce_state == "present" else ()

    def attends(self, node: Node) -> bool:
        return bool(node.facts.gpus)

    def plan_cluster(self, node: Node, draft: Draft) -> ClusterSteps:
        observed, team = node.cluster(ObservedRelease), node.platform_constraints(Team)
        if observed is None or team is None:
            message = "The cluster was not seen, so the changes to the release are not listed."
            draft.findings.append(info("wmlce-unseen", message, "Plan on the site for those."))
            return ClusterSteps()
        if observed.failure:
            if observed.failure not in draft.findings:
                draft.findings.append(observed.failure)
            return ClusterSteps()
        if refusals := list(_check_release(node, observed.release)):
            draft.findings += refusals
            return ClusterSteps()
        if node.settings.wmlce_state == "absent":
            return ClusterSteps(lead=_plan_removal(node, observed, draft) if team.leads else None)
        draft.findings += _check_workers(node, team, observed.release)
        draft.findings += _check_move(node, team, observed.release, draft)
        draft.findings += _check_secret(node, observed)
        lead = _plan_secret(node, observed, draft) if team.leads else None
        return ClusterSteps(lead=lead, join=_plan_join(node, team, observed, draft))


def _plan_removal(node: Node, observed: ObservedRelease, draft: Draft) -> LeadStep | None:
    if observed.release is None:
        return None
    summary = f"Remove the release {node.settings.wmlce_release}, with its pods and volume claims"
    draft.change("wmlce-remove", f"{summary}, {WHEN_IDLE}", Disruption.RESTART)
    return LeadStep(remove=True)


def _plan_secret(node: Node, observed: ObservedRelease, draft: Draft) -> LeadStep | None:
    if observed.secret_keys is not None:
        return None
    namespace, secret = node.settings.wmlce_namespace, node.settings.wmlce_ssh_secret
    if not observed.has_namespace:
        draft.change("wmlce-namespace", f"Create the namespace {namespace}")
    draft.change("wmlce-secret", f"Create the Secret {namespace}/{secret}, with a new SSH key")
    return LeadStep(namespace=not observed.has_namespace, secret=True)


def _plan_join(node: Node, team: Team, observed: ObservedRelease, draft: Draft) -> JoinStep | None:
    cluster = node.cluster(ObservedNode)
    if cluster is None or cluster.node is None:
        return None  # the kubernetes platform says why
    step = idle = JoinStep(node=cluster.node.name)
    if node.settings.wmlce_mode == "infiniband":
        objects, labels = values.plan_plugin(node, cluster.node, observed, draft)
        step = step.model_copy(update={"objects": objects, "labels": labels})
    if gputype := values.selector(node.settings, team, observed):
        labels = values.plan_label(step.node, gputype, team, observed, draft)
        step = step.model_copy(update={"labels": step.labels | labels})
    deploy = _plan_release(node, team, observed, gputype, draft)
    # IBM's chart counts on NVIDIA's runtime being the default. Docker knows no RuntimeClass.
    exists = cluster.handler is not None or draft.plans("kubernetes-runtime-class")
    routes = team.leads and exists and cluster.node.runtime != "docker"
    if routes and observed.lacks_runtime:
        summary = f"Start the release's pods anew with the RuntimeClass {RUNTIME}"
        draft.change("wmlce-runtime-class", summary, Disruption.RESTART)
    runtime = RUNTIME if routes and (deploy or observed.lacks_runtime) else None
    step = step.model_copy(update={"deploy": deploy, "runtime_class": runtime})
    return None if step == idle else step


PLATFORM = Wmlce()
