"""What big machines need beside the driver."""

from provisioner.outcome import warning
from provisioner.planning.driver_packages import Target
from provisioner.planning.model import Draft, Node, System
from provisioner.survey.pci import BRIDGE_CLASS


def plan_fabric(node: Node, system: System | None, target: Target | None, draft: Draft) -> None:
    """`target` is None for a driver that is managed elsewhere, and `system` for such a node."""
    facts = node.facts
    switches = [
        each
        for each in facts.pci or ()
        if each.device_class == BRIDGE_CLASS and node.catalog.gpus.is_nvswitch(each.device_id)
    ]
    if switches and not facts.unit("nvidia-fabricmanager.service").active:
        draft.findings.append(
            warning(
                "fabric-manager-unfit",
                "This node has NVSwitches, and CUDA programs will not start on it until the fabric "
                "manager runs. This release does not install it.",
                "Install nvidia-fabricmanager at the driver's exact version.",
            )
        )
