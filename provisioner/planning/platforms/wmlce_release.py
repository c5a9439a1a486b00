"""What is to become of the Helm release."""

from collections.abc import Iterator

from provisioner.outcome import Disruption, Finding, error, warning
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms.kubernetes_offers import strategy_of
from provisioner.planning.platforms.wmlce_sight import Chart, Release, ReleaseSight, Team
from provisioner.planning.platforms.wmlce_values import (
    Values,
    all_values,
    differing,
    merged,
    values_of,
)
from provisioner.value import Value
from provisioner.wording import grouped, host_ranges, listed

KEYS = ("id_rsa", "id_rsa.pub")
BUSY = ("pending", "uninstalling", "deleting")
WHEN_IDLE = "once its GPUs are idle"


class Deployment(Value):
    version: str
    """The chart's."""
    values: Values


def check_release(node: Node, release: Release | None) -> Iterator[Finding]:
    """Whether it may be touched at all."""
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


def check_workers(node: Node, team: Team, release: Release | None) -> Iterator[Finding]:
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


def check_move(node: Node, team: Team, release: Release | None, draft: Draft) -> Iterator[Finding]:
    """A pod that needs RDMA starts only where the plugin offers it, so all nodes move together."""
    if not (release and team.leads and node.settings.wmlce_mode == "infiniband"):
        return
    moves = any(differing(release.values, {"paiDistributed": {"useInfiniBand": True}}))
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


def check_secret(node: Node, sight: ReleaseSight) -> Iterator[Finding]:
    has = KEYS if sight.secret_keys is None else sight.secret_keys
    if lacking := [key for key in KEYS if key not in has]:
        yield error(
            "wmlce-secret-unusable",
            f"The Secret {node.settings.wmlce_ssh_secret} has no {listed(lacking, 'or')}, and "
            "provision never replaces it.",
            "Name another in provision_wmlce_ssh_secret, or delete it if nothing needs it.",
        )


def plan_release(
    node: Node, team: Team, sight: ReleaseSight, gputype: str | None, draft: Draft
) -> Deployment | None:
    """Every worker gets the findings, and the leader the change."""
    settings, release, chart = node.settings, sight.release, sight.chart
    values, reasons = values_of(node, team, release), []
    if gputype:
        values = merged(values, {"resources": {"gputype": gputype}})
    if release:
        reasons += [f"as it is {release.status}"] * (release.status != "deployed")
        if isinstance(chart, Chart) and chart.title != release.chart:
            reasons.append(f"from {release.chart} to {chart.title}")
        if names := list(differing(release.values, all_values(settings, release, values))):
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
        how = f"{values['resources']['gpu']} GPUs, {settings.wmlce_mode}"
        draft.change("wmlce-install", f"Install {chart.title} as {settings.wmlce_release} ({how})")
    return Deployment(version=chart.version, values=values)
