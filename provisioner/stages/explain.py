"""After a step has failed: look at the node for the cause."""

import contextlib
from collections.abc import Mapping
from typing import Any

from provisioner.errors import ParseError
from provisioner.stages.call import Call, VisitFailed
from provisioner.stages.diagnosis import build_failure, build_log, step_failure
from provisioner.stages.outcomes import end_in_step
from provisioner.stages.store import Record


def explain(record: Record, task: str, result: Mapping[str, Any], call: Call) -> Record:
    finding = step_failure(task, result)
    log = build_log(result)
    if log:
        with contextlib.suppress(VisitFailed, ParseError):  # then the step's own words must do
            lines = call("collector", "build_errors", {"path": log}, record.settings.survey_timeout)
            if isinstance(lines, list):
                finding = build_failure(log, [str(line) for line in lines])
    return end_in_step(record, finding)
