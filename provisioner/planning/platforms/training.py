"""Jobs that span nodes. Locked memory and nvidia-peermem are planned with the fabric."""

from collections.abc import Mapping
from typing import Any, ClassVar

from provisioner.node.training import MARKER, NCCL_CONFIG
from provisioner.outcome import info, warning
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.platforms.base import Member, Phase, Platform
from provisioner.planning.platforms.training_network import Shared, plan_interface, shared_network
from provisioner.settings.model import Settings
from provisioner.survey.training import Training, parse_training
from provisioner.value import Value
from provisioner.wording import listed

PACKAGES = {
    "apt": ("rdma-core", "ibverbs-providers", "ibverbs-utils", "infiniband-diags"),
    "dnf": ("rdma-core", "libibverbs", "libibverbs-utils", "infiniband-diags"),
}


class TrainingStep(Value):
    """Tell NCCL which interface reaches the other nodes."""

    line: str
    """The assignment."""
    path: str = NCCL_CONFIG
    """NCCL's config file."""
    marker: str = MARKER
    """The comment before and after the assignment."""


class MultiNodeTraining(Platform):
    name = "training"
    steps: ClassVar[Mapping[Phase, type[Value]]] = {"main": TrainingStep}

    def survey(self, settings: Settings) -> dict[str, Any]:
        return {}

    def parse(self, collected: object) -> Training:
        return parse_training(collected)

    def advise(self, nodes: Mapping[str, Node], members: Mapping[str, Member]) -> dict[str, Value]:
        unseen = tuple(name for name in members if name not in nodes)
        shared = shared_network([node for node in nodes.values() if node.facts.gpus], unseen)
        limited = not all(each.in_run for each in members.values())
        return dict.fromkeys(nodes, shared.model_copy(update={"limited": limited}))

    def attends(self, node: Node) -> bool:
        return False

    def plan_node(self, node: Node, driver: str | None, draft: Draft) -> TrainingStep | None:
        if not node.facts.gpus:
            return None
        if node.system is None:
            draft.findings.append(
                warning(
                    "training-unmanaged",
                    "The node is only verified, so RDMA and NCCL are checked but not set up.",
                    "Set them up where its system comes from: its image, or a MachineConfig.",
                )
            )
            return None
        _plan_packages(node, node.system, draft)
        if not node.facts.fabric.rdma.adapters:
            draft.findings.append(
                info(
                    "rdma-adapter-missing",
                    "The node shows no RDMA adapter, so jobs will reach it over TCP.",
                    "If it has one, see that its driver loads: `ibv_devices` must list it.",
                )
            )
        shared = node.platform_advice(self.name, Shared) or shared_network([node])
        interface = plan_interface(node, shared, draft)
        return TrainingStep(line=f"NCCL_SOCKET_IFNAME=={interface}") if interface else None


def _plan_packages(node: Node, system: System, draft: Draft) -> None:
    own = node.platform_facts("training", Training)
    lacking = [name for name in PACKAGES[system.manager] if name not in own.installed]
    if not lacking:
        return
    if stack := node.facts.fabric.rdma.ofed or own.vendor_stack:
        draft.findings.append(
            info(
                "rdma-vendor-stack",
                f"The node has OFED or DOCA ({stack}), so it gets none of the distribution's RDMA "
                "packages.",
                "Install any that you miss from that stack.",
            )
        )
        return
    draft.needs.install |= dict.fromkeys(lacking)
    draft.change("rdma-install", f"Install {listed(lacking)}")


PLATFORM = MultiNodeTraining()
