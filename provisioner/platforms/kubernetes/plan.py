"""Kubernetes and OpenShift: the RuntimeClass, the device plugin and the labels of a GPU node."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from provisioner.errors import Problem
from provisioner.outcome import Finding, error, info, warning
from provisioner.planning.containers.select import TITLES, engine_in_use
from provisioner.planning.containers.toolkit import installed_toolkit, toolkit_release
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms import ClusterSteps, Member, Phase, Platform
from provisioner.platforms.kubernetes import facts, objects
from provisioner.platforms.kubernetes.facts import ClusterNode, Object, ObservedNode
from provisioner.platforms.kubernetes.objects import FORMER, NAMESPACE, PLUGIN_LABEL, PREFIX
from provisioner.settings.model import Settings
from provisioner.survey.raw import shaped
from provisioner.value import Value
from provisioner.versions import numbers
from provisioner.wording import grouped, listed

ENGINES = {"containerd": "containerd", "cri-o": "crio", "docker": "docker"}
"""provision's name of each engine, by the kubelet's."""
RIGHTS: dict[str, tuple[facts.Right, ...]] = {
    "kubernetes-runtime-class": (("create", "runtimeclasses"), ("patch", "runtimeclasses")),
    "kubernetes-plugin": (("create", "daemonsets"), ("patch", "daemonsets")),
    "kubernetes-labels": (("patch", "nodes"),),
    "kubernetes-plugin-retire": (("patch", "nodes"), ("delete", "daemonsets")),
}
"""The verbs and resources that each change needs the right to."""


class JoinStep(Value):
    """Have the node's cluster hand out its GPUs."""

    node: str
    """The node's name in the cluster."""
    objects: tuple[Object, ...]
    """The objects to apply."""
    labels: dict[str, str | None]
    """The labels to give the node. Null takes one away."""
    retire: tuple[str, ...]
    """The plugins that it leaves, by their label. Each is deleted once no node has it."""


class Kubernetes(Platform):
    name = "kubernetes"
    steps: ClassVar[Mapping[Phase, type[Value]]] = {"join": JoinStep}

    def check_members(self, members: Mapping[str, Member]) -> Iterator[Problem]:
        named = (
            (host, (own.kubernetes_kubeconfig, own.kubernetes_context, own.kubernetes_node_name))
            for host, own in ((host, member.settings) for host, member in members.items())
            if own.kubernetes_node_name
        )
        for (*_, name), hosts in grouped(named).items():
            if len(hosts) > 1:
                yield Problem(
                    f"{listed(hosts)} all have provision_kubernetes_node_name: {name}.",
                    "Set it for each host, not for a group, or leave it unset.",
                )

    def survey(self, settings: Settings) -> dict[str, Any]:
        return {}

    def parse(self, collected: object) -> Value:
        return shaped(facts.Identity, collected)

    def images(self, settings: Settings) -> tuple[str, ...]:
        return (settings.kubernetes_plugin_image,)

    def attends(self, node: Node) -> bool:
        return bool(node.facts.gpus)

    def plan_cluster(self, node: Node, draft: Draft) -> ClusterSteps:
        observed = node.cluster(ObservedNode)
        if observed is None:
            message = "A saved survey shows nothing of the cluster, so its changes are not listed."
            draft.findings.append(info("kubernetes-unseen", message, "Plan on the site for those."))
        elif observed.node is None:
            draft.findings += filter(None, [observed.failure])
        elif node.system is None or observed.node.has_operator:
            draft.findings += _check_untouched(node, observed, observed.node, draft)
        else:
            return ClusterSteps(join=_plan(node, observed, observed.node, draft))
        return ClusterSteps()


def runs_our_plugin(node: Node, observed: ObservedNode) -> bool:
    """Whether the node should. If it offers GPUs without our label, another plugin does that."""
    seen = observed.node
    if seen is None or node.system is None or seen.has_operator:
        return False
    if PLUGIN_LABEL in seen.labels:
        return not observed.other_is_ready
    return not (observed.other_plugins or seen.offers)


def _check_untouched(
    node: Node, observed: ObservedNode, seen: ClusterNode, draft: Draft
) -> Iterator[Finding]:
    if observed.operator_trouble:
        yield error(
            "gpu-operator-failing",
            f"The GPU Operator has not brought up the driver. {observed.operator_trouble}",
            "Put that right in the Operator's ClusterPolicy. provision installs nothing here.",
        )
    elif node.system and draft.changes:
        yield error(
            "gpu-operator-failing",
            f"The GPU Operator has labelled {seen.name} as its own, but none of its pods has run "
            "there. provision installs nothing on such a node.",
            "See to the Operator's pods. To have provision manage the node, label it "
            "nvidia.com/gpu.deploy.operands=false.",
        )
    if PLUGIN_LABEL in seen.labels and seen.has_operator:
        yield warning(
            "kubernetes-plugin-doubled",
            "provision's device plugin is still on this node, which the GPU Operator now manages.",
            f"Run `kubectl label node {seen.name} {PLUGIN_LABEL}-`.",
        )


def _plan(node: Node, observed: ObservedNode, seen: ClusterNode, draft: Draft) -> JoinStep | None:
    ours, start = runs_our_plugin(node, observed), len(draft.changes)
    labels: dict[str, str | None] = {**objects.node_labels(node)}
    wanted: list[Object] = []
    if observed.handler is None:
        wanted.append(objects.RUNTIME_CLASS)
        draft.change("kubernetes-runtime-class", f"Create the RuntimeClass {objects.RUNTIME}")
    if ours:
        draft.findings += _check_plugin(node, observed, seen)
        toolkit = toolkit_release(node, draft) or numbers(installed_toolkit(node) or "")
        plugin = objects.daemon_set(node, toolkit)
        labels[PLUGIN_LABEL] = objects.variant(node, toolkit)
        if not objects.holds(observed.daemon_sets.get(plugin["metadata"]["name"]), plugin):
            wanted.append(plugin)
            image = objects.image_on(node, node.settings.kubernetes_plugin_image)
            draft.change("kubernetes-plugin", f"Deploy the device plugin {image} in {NAMESPACE}")
    else:
        whose = listed(observed.other_plugins) or "A plugin that is no DaemonSet"
        message = f"{whose} serves this node's GPUs, so provision adds no device plugin."
        fix = "To use provision's plugin instead, take that one off the node."
        draft.findings.append(info("kubernetes-plugin-theirs", message, fix))

    labels = {key: value for key, value in labels.items() if seen.labels.get(key) != value}
    if labels:
        pairs = listed(f"{key}={value}" for key, value in labels.items())
        draft.change("kubernetes-labels", f"Label the node {seen.name} with {pairs}")
    left = {key.removeprefix(FORMER) for key in seen.labels if key.startswith(FORMER)}
    if (old := seen.labels.get(PLUGIN_LABEL)) and (PLUGIN_LABEL in labels or not ours):
        labels = {PLUGIN_LABEL: None, FORMER + old: "true"} | labels
        left.add(old)
    if retire := tuple(sorted(left)):
        draft.change(
            "kubernetes-plugin-retire",
            f"Take the device plugin {listed(PREFIX + each for each in retire)} off {seen.name}, "
            "and delete it if no other node has it",
        )

    needed = dict.fromkeys(each for change in draft.changes[start:] for each in RIGHTS[change.id])
    if refused := [" ".join(right) for right in needed if right in observed.refused]:
        finding = error(
            "cluster-right-refused",
            f"The cluster at {observed.server} does not let this login {listed(refused, 'or')}.",
            f"Have its administrator grant that (daemonsets in {NAMESPACE} alone), or choose "
            "another login with provision_kubernetes_context.",
        )
        draft.findings.append(finding)
    step = JoinStep(node=seen.name, objects=tuple(wanted), labels=labels, retire=retire)
    return step if needed else None


def _check_plugin(node: Node, observed: ObservedNode, seen: ClusterNode) -> Iterator[Finding]:
    """What would keep our plugin from starting."""
    engine, kubelets = engine_in_use(node), ENGINES.get(seen.runtime)
    if engine in TITLES and kubelets and engine != kubelets:
        yield error(
            "kubernetes-engine-differs",
            f"The node's kubelet uses {TITLES[kubelets]}, but the GPUs would go to "
            f"{TITLES[engine]}.",
            f"Set provision_engine: {kubelets}, or start the kubelet so that it is found.",
        )
    if observed.other_plugins:
        yield warning(
            "kubernetes-plugin-doubled",
            f"{listed(observed.other_plugins)} has a pod on this node too. It is not ready, so "
            "provision's device plugin stays.",
            "Keep that DaemonSet off the node, or put it right and run provision again.",
        )
    if observed.handler not in (None, objects.RUNTIME):
        yield error(
            "kubernetes-runtime-class-differs",
            f"The RuntimeClass nvidia has the handler {observed.handler}, and the node's runtime "
            "is nvidia. provision never replaces it.",
            "If nothing needs it as it is, run `kubectl delete runtimeclass nvidia`.",
        )
    if objects.strategy_of(node) == "single" and not objects.is_uniform(node):
        yield error(
            "kubernetes-mig-strategy",
            "The MIG strategy single needs instances of one profile on every GPU of the node.",
            "Set provision_kubernetes_mig_strategy: mixed, or change provision_mig.",
        )


PLATFORM = Kubernetes()
