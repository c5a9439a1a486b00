"""The framework checks, which change nothing."""

from provisioner.outcome import error
from provisioner.planning.containers.select import engine_in_use
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms import Platform
from provisioner.settings.model import Settings

ENGINES = ("docker", "podman")


class Frameworks(Platform):
    name = "frameworks"

    def images(self, settings: Settings) -> tuple[str, ...]:
        return tuple(settings.frameworks.values())

    def attends(self, node: Node) -> bool:
        return bool(node.facts.gpus) and engine_in_use(node) in ENGINES

    def plan_node(self, node: Node, driver: str | None, draft: Draft) -> None:
        if node.facts.gpus and not self.attends(node):
            draft.findings.append(
                error(
                    "framework-needs-engine",
                    "A framework check runs under Docker or Podman, and the node's engine is "
                    f"{engine_in_use(node)}.",
                    "Leave this node out of the check, or set provision_engine.",
                )
            )


PLATFORM = Frameworks()
