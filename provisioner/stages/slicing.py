"""AWX's job slices run side by side, and none knows of the others' nodes."""

from collections.abc import Mapping
from typing import Any

from provisioner.outcome import Finding, error
from provisioner.stages.store import Record


def refusal(variables: Mapping[str, Any], record: Record) -> Finding | None:
    """Of a change that is safe only if one run sees the whole fleet."""
    # A playbook is not told of slices. AWX runs them as a workflow with the template's own name.
    workflow = variables.get("awx_workflow_job_name")
    if not (workflow and workflow == variables.get("awx_job_template_name") and record.plan):
        return None
    if not (record.turn or record.replaces_driver or record.plan.cluster_changes):
        return None
    return error(
        "job-sliced",
        "The job is one of several slices, so no canary, batch or cluster would span the fleet.",
        "Set the template's job slicing to 1. If it is 1, rename the workflow that has its name.",
    )
