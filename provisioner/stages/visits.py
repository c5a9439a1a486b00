"""The visits to a node: survey, rehearsal, verification, and a look at what failed."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from provisioner.errors import ParseError
from provisioner.node import docker, rehearsal
from provisioner.outcome import Finding, State, error
from provisioner.planning.model import Offers
from provisioner.stages.diagnosis import build_failure, build_log, step_failure
from provisioner.stages.outcomes import end_in_step
from provisioner.stages.store import Record
from provisioner.stages.verdict import verdict
from provisioner.survey.facts import Facts, parse_survey
from provisioner.survey.raw import RawRehearsal, Survey, Verification, shaped
from provisioner.survey.rehearsal import parse_rehearsal

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Call(Protocol):
    def __call__(
        self, module: str, function: str, arguments: Mapping[str, object], limit: int
    ) -> object:
        """Run a function of `provisioner.node` on the node, for at most `limit` seconds."""


class VisitFailed(Exception):
    def __init__(self, state: State, finding: Finding) -> None:
        super().__init__(finding.message)
        self.state = state
        self.finding = finding


def survey(record: Record, call: Call) -> Record:
    raw = shaped(Survey, call("collector", "survey", {}, record.settings.survey_timeout))
    if raw.uid != 0:
        finding = error(
            "not-root",
            "The login user is not root, and did not become root.",
            "Log in as root, or install sudo, allow it for this user and leave ansible_become on.",
        )
        raise VisitFailed(State.BLOCKED, finding)
    return record.changed(facts=_facts(raw), python=raw.python)


def rehearse(record: Record, call: Call) -> Record:
    question = record.plan.question if record.plan else None
    assert question is not None
    limit = (
        record.settings.survey_timeout + rehearsal.UPDATE_DEADLINE + 3 * rehearsal.SOLVE_DEADLINE
    )
    raw = shaped(RawRehearsal, call("rehearsal", "rehearse", question.model_dump(), limit))
    return record.changed(offers=Offers(question=question, answer=parse_rehearsal(raw)))


def verify(record: Record, call: Call) -> Record:
    step = record.consent.steps.verify
    assert step is not None
    tests = {} if record.consent.ends else step.tests
    limit = record.settings.survey_timeout
    if tests:
        limit += docker.PULL_DEADLINE + len(tests) * docker.CONTAINER_DEADLINE
    arguments = {"image": step.image, "tests": tests}
    raw = shaped(Verification, call("collector", "verify", arguments, limit))
    after = replace(record.node(), facts=_facts(raw.survey), offers=None)
    return record.changed(outcome=verdict(record, after, raw.containers), final=True)


def explain(record: Record, task: str, result: Mapping[str, Any], call: Call) -> Record:
    finding = step_failure(task, result)
    log = build_log(result)
    if log:
        with contextlib.suppress(VisitFailed, ParseError):  # then the step's own words must do
            lines = call("collector", "build_errors", {"path": log}, record.settings.survey_timeout)
            if isinstance(lines, list):
                finding = build_failure(log, [str(line) for line in lines])
    return end_in_step(record, finding)


def _facts(raw: Survey) -> Facts:
    return parse_survey(raw, BOOT_ID.read_text().strip() if BOOT_ID.exists() else None)
