"""What the survey says of the GPUs' health, and what verification will ask of them."""

from provisioner.planning.model import Draft, Node
from provisioner.planning.steps.gpus import GpuTest, patience
from provisioner.verify.gpus import check_driver
from provisioner.verify.hardware import check_hardware


def plan_health(node: Node, wanted: str | None, settled: bool, draft: Draft) -> GpuTest:
    """`settled` says that the plan leaves the loaded driver as it is, so it must work already."""
    facts, settings = node.facts, node.settings
    if settled:
        draft.findings.extend(check_driver(facts, node.catalog, wanted))
    else:
        draft.findings.extend(check_hardware(facts, node.catalog))
    replaced = wanted not in (None, facts.driver.libraries)
    draft.findings += (
        finding
        for finding in node.advice.peer_findings
        if not (replaced and finding.code == "peer-driver-differs")
    )
    return GpuTest(deep=settings.deep, patience=patience(settings.survey_timeout))
