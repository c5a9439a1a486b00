"""What planning asks of a platform. None of it does any I/O.

A platform's work has two parts. The node's part runs with the other roles, before the node is
verified. The cluster's part runs once every node has been: first `lead`, then `join`. It is planned
at the start, for the operator to see, and again in its turn, from what the nodes have become.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from provisioner.errors import Problem
from provisioner.planning.model import Draft, Node
from provisioner.planning.steps.drain import DrainStep
from provisioner.settings.model import Settings
from provisioner.survey.facts import Facts
from provisioner.value import Value

Phase = Literal["main", "lead", "join"]


class Member(Value):
    """A host of the inventory that has a platform, whether --limit leaves it in the run or not."""

    address: str
    """Its ansible_host, else its name."""
    settings: Settings
    in_run: bool = True


@dataclass(frozen=True)
class Orders:
    """A node's steps in the cluster's part."""

    lead: Value | None = None
    join: Value | None = None
    drains: Mapping[Phase, DrainStep] = field(default_factory=dict)
    """For a step that would end work. Nodes that drain to join do so in batches."""
    last: bool = False
    """Whether the node joins only after those batches."""


class Platform:
    name: ClassVar[str]
    """Also that of its role, and of its files in `provisioner.node` and `stages.platforms`."""
    steps: ClassVar[Mapping[Phase, type[Value]]] = {}
    """What each entry point of its role is told."""
    needs_survey: ClassVar[bool] = True
    """False if it can plan from a survey that was taken without its part."""

    def check_members(self, members: Mapping[str, Member]) -> Iterator[Problem]:
        """Bad input, such as two masters. Asked before any connection."""
        return iter(())

    def survey(self, settings: Settings) -> dict[str, Any] | None:
        """The arguments of its node script's `collect`. None if it has no evidence to collect."""
        return None

    def parse(self, collected: object) -> Value:
        """Its facts, which `Node.platform_facts` gives back. Raises ParseError."""
        raise NotImplementedError

    def revise(self, facts: Facts) -> Facts:
        """The node's other facts, in the light of its own."""
        return facts

    def advise(self, nodes: Mapping[str, Node], members: Mapping[str, Member]) -> dict[str, Value]:
        """What each surveyed node must know of the others, for `Node.platform_advice`."""
        return {}

    def images(self, settings: Settings) -> tuple[str, ...]:
        """Those that a bundle must bring to the node."""
        return ()

    def files(self, settings: Settings) -> tuple[str, ...]:
        """The paths and URLs that a bundle must bring, as its `files`."""
        return ()

    def plan_node(self, node: Node, driver: str | None, draft: Draft) -> Value | None:
        """The node's part, with `draft.needs`. `driver` is the version that the node will have."""
        return None

    def attends(self, node: Node) -> bool:
        """Whether the node has a cluster's part, or a check to pass."""
        return True

    def cluster_of(self, node: Node) -> str:
        """Which of several clusters the node is in. A leader's failure stops only its own."""
        return ""

    def plan_cluster(self, node: Node, draft: Draft) -> Orders:
        """At the start the node may have no driver, and only the changes and findings count.

        Later it may add no change that it did not name then, and at the end none at all.
        """
        return Orders()
