"""What the survey says of the GPUs' health, and what verification will ask of them."""

from provisioner.planning.model import Draft, Node
from provisioner.planning.steps.gpus import GpuTest
from provisioner.verify.gpus import check_driver


def plan_health(node: Node, wanted: str | None, settled: bool, draft: Draft) -> GpuTest:
    """`settled` says that the plan leaves the loaded driver as it is, so it must work already."""
    if settled:
        draft.findings.extend(check_driver(node.facts, node.catalog, wanted))
    return GpuTest(deep=node.settings.deep)
