"""What planning asks of a platform, and how platforms are found. None of it does any I/O.

A platform is the package `provisioner.platforms.NAME`, whose `plan` module has its PLATFORM.

Its work has two parts. The node's part runs with the other roles, before the node is verified. The
cluster's part runs once every node has been: first `lead`, then `join`. It is planned at the start,
for the operator to see, and again when it is due, from what the nodes have become.
"""

import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Literal, get_args

from provisioner.errors import Problem
from provisioner.outcome import Change, Finding, error
from provisioner.planning.model import Draft, Node, Plan
from provisioner.settings import model
from provisioner.settings.model import Settings
from provisioner.steps import DrainStep
from provisioner.survey.facts import Facts
from provisioner.survey.journal import Scheduler
from provisioner.survey.raw import Survey
from provisioner.value import Value

Phase = Literal["main", "lead", "join"]
# These are no value of provision_platforms: a setting of their own turns each on.
BY_SETTING = ("training", "frameworks")


class Member(Value):
    """A host of the inventory that has a platform, whether --limit leaves it in the run or not."""

    address: str
    """Its ansible_host, else its name."""
    settings: Settings
    in_run: bool = True


@dataclass(frozen=True)
class ClusterSteps:
    """A node's steps in the cluster's part."""

    lead: Value | None = None
    join: Value | None = None
    drains: Mapping[Phase, DrainStep] = field(default_factory=dict)
    """For a step that would interrupt work. Nodes that drain to join do so in batches."""
    last: bool = False
    """Whether the node joins only after those batches."""


class Platform:
    name: ClassVar[str]
    """Also that of its package, its role and its script in `provisioner.node.platforms`."""
    steps: ClassVar[Mapping[Phase, type[Value]]] = {}
    """The type of the step that each entry point of its role receives."""
    needs_survey: ClassVar[bool] = True
    """False if it can plan from a survey that was taken without its part."""
    is_one_deployment: ClassVar[bool] = False
    """Whether all its nodes share one driver. Those outside --limit are then surveyed too."""

    def check_members(self, members: Mapping[str, Member]) -> Iterator[Problem]:
        """Find bad input, such as two masters. Called before any connection is made."""
        return iter(())

    def survey(self, settings: Settings) -> dict[str, Any] | None:
        """The arguments of its node script's `collect`. None if it has no evidence to collect."""
        return None

    def parse(self, collected: object) -> Value:
        """Its facts, which `Node.platform_facts` gives back. Raises ParseError."""
        raise NotImplementedError

    def facts(self, survey: Survey) -> Value | None:
        """Override this in place of `parse` to read the rest of the survey too."""
        return self.parse(survey.platforms[self.name]) if self.name in survey.platforms else None

    def revise(self, facts: Facts) -> Facts:
        """Correct the node's general facts with what the platform's facts show."""
        return facts

    def revise_fleet(self, nodes: Mapping[str, Node]) -> Mapping[str, Node]:
        """Correct each node with what the others show. Called before any is planned."""
        return nodes

    def constrain(
        self, nodes: Mapping[str, Node], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        """What each surveyed node must know of the others, for `Node.platform_constraints`."""
        return {}

    def agree(
        self,
        nodes: Mapping[str, Node],
        plans: Mapping[str, Plan],
        outside: Mapping[str, Node],
        all_seen: bool,
    ) -> dict[str, Value]:
        """For one deployment: the nodes to plan again, each with its `Node.agreement`."""
        return {}

    def images(self, settings: Settings) -> tuple[str, ...]:
        """The container images that a bundle must bring to the node."""
        return ()

    def files(self, settings: Settings) -> tuple[str, ...]:
        """The paths and URLs that a bundle must bring, as its `files`."""
        return ()

    def plan_node(self, node: Node, driver: str | None, draft: Draft) -> Value | None:
        """The node's part, with `draft.needs`. `driver` is the version that the node will have."""
        return None

    def plan_last(self, node: Node, draft: Draft) -> None:
        """Called after all other planning, to put changes before or after the rest."""

    def owns_pods(self, node: Node) -> bool:
        """Whether the node's kubelet and pods are the platform's, which restarts them itself."""
        return False

    def schedulers(self, node: Node) -> tuple[Scheduler, ...]:
        """The platform's schedulers that must drain the node, if no running daemon shows them."""
        return ()

    def rolls_back(self, node: Node) -> bool:
        """Whether a restore point keeps the files of the node's part."""
        return False

    def lasting_changes(self, node: Node) -> tuple[str, ...]:
        """The ids of changes that a rollback leaves. With any, no node rolls back by itself."""
        return ()

    def attends(self, node: Node) -> bool:
        """Whether the node has a cluster's part, or a check to pass."""
        return True

    def cluster_of(self, node: Node) -> str:
        """Which of several clusters the node is in. A leader's failure stops only its own."""
        return ""

    def plan_cluster(self, node: Node, draft: Draft) -> ClusterSteps:
        """Plan the cluster's part.

        The first call may see a node without a driver, and only its changes and findings count.
        A later call must add no change that the first did not name, and the last none at all.
        """
        return ClusterSteps()


@cache
def platform(name: str) -> Platform:
    """Imported only for a run that uses it."""
    found: Platform = importlib.import_module(f"provisioner.platforms.{name}.plan").PLATFORM
    return found


def platforms_of(settings: Settings) -> list[Platform]:
    if settings.bright_image:  # the others need a running node
        return [platform("bright")]
    turned_on = (name for name in BY_SETTING if getattr(settings, name))
    names = dict.fromkeys((*settings.platforms, *turned_on))
    return [platform(name) for name in names]


def every_platform() -> list[Platform]:
    return [platform(name) for name in (*get_args(model.Platform), *BY_SETTING)]


@dataclass
class ClusterPlan:
    changes: list[Change] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    repairs: list[Finding] = field(default_factory=list)
    steps: dict[Phase, dict[str, Any]] = field(default_factory=lambda: {"lead": {}, "join": {}})
    """By phase, then by platform."""
    drains: dict[Phase, DrainStep] = field(default_factory=dict)
    last: bool = False


def _is_surveyed(node: Node, each: Platform) -> bool:
    if each.name in node.facts.platforms or not each.needs_survey:
        return True
    return each.survey(node.settings) is None


def attending(node: Node) -> list[Platform]:
    """The node's platforms that have a cluster's part for it, or a check that it must pass."""
    surveyed = (each for each in platforms_of(node.settings) if _is_surveyed(node, each))
    return [each for each in surveyed if each.attends(node)]


def plan_platforms(node: Node, driver: str | None, draft: Draft) -> None:
    for each in platforms_of(node.settings):
        if not _is_surveyed(node, each):
            message = f"The survey was taken without {each.name}, and shows nothing of it."
            fix = "Save the node's survey again, with these settings."
            draft.findings.append(error("survey-lacks-platform", message, fix))
        elif step := each.plan_node(node, driver, draft):
            draft.platform_steps[each.name] = step.model_dump(mode="json")


def plan_cluster(node: Node, so_far: Draft | None = None) -> ClusterPlan:
    """Plan the cluster's part. Platforms see the changes of `so_far`; the result omits them."""
    before = list(so_far.changes) if so_far else []
    settled = dict(so_far.settled) if so_far else {}
    draft, plan = Draft(changes=list(before), settled=settled), ClusterPlan()
    for each in attending(node):
        steps = each.plan_cluster(node, draft)
        plan.drains.update(steps.drains)
        plan.last |= steps.last
        for phase, step in zip(plan.steps, (steps.lead, steps.join), strict=True):
            if step:
                plan.steps[phase][each.name] = step.model_dump(mode="json")
    plan.changes, plan.findings = draft.changes[len(before) :], draft.findings
    plan.repairs = draft.repairs
    return plan


def platform_constraints(
    nodes: Mapping[str, Node], members: Mapping[str, Member] | None
) -> dict[str, dict[str, Any]]:
    """By node, then by platform. With no `members`, the nodes are all there is."""
    everyone = members or {
        name: Member(address=name, settings=n.settings) for name, n in nodes.items()
    }
    constraints: dict[str, dict[str, Any]] = {}
    for name, own in by_platform(everyone).items():
        each = platform(name)
        surveyed = {n: nodes[n] for n in own if n in nodes and _is_surveyed(nodes[n], each)}
        for host, value in (each.constrain(surveyed, own) if surveyed else {}).items():
            constraints.setdefault(host, {})[name] = value.model_dump(mode="json")
    return constraints


def by_platform(members: Mapping[str, Member]) -> dict[str, dict[str, Member]]:
    """Only the platforms that some node of the run has."""
    found: dict[str, dict[str, Member]] = {}
    for name, member in members.items():
        for each in platforms_of(member.settings):
            found.setdefault(each.name, {})[name] = member
    return {name: own for name, own in found.items() if any(m.in_run for m in own.values())}


def owns_pods(node: Node) -> bool:
    return any(each.owns_pods(node) for each in platforms_of(node.settings))


def lasting_changes(node: Node) -> set[str]:
    return {id for each in platforms_of(node.settings) for id in each.lasting_changes(node)}


def deployment_of(settings: Settings) -> Platform | None:
    """The node's platform whose nodes must all have the same driver, if it has one."""
    return next((each for each in platforms_of(settings) if each.is_one_deployment), None)
