"""The visit before a node is drained, which brings it all that its install needs."""

import contextlib
from collections.abc import Mapping
from typing import Any

from provisioner.errors import ParseError
from provisioner.node import lists
from provisioner.node.scratch import DOWNLOAD_DEADLINE, UPDATE_DEADLINE
from provisioner.node.transfer import STALLED
from provisioner.outcome import State, error
from provisioner.planning import fetching
from provisioner.stages import downloads, preflight
from provisioner.stages.call import Call, Carry, VisitFailed
from provisioner.stages.delivery import deliver
from provisioner.stages.diagnosis import step_failure
from provisioner.stages.store import Record
from provisioner.survey.raw import Command, RawPreflight, shaped
from provisioner.value import Value

VARIABLE = "__provision_lists"
"""Set for a plan that a question and a run will follow. It names the lists that they share."""


class _Answer(Value):
    first: RawPreflight | None
    downloads: dict[str, Command]


def will_change(record: Record, variables: Mapping[str, Any]) -> bool:
    return record.mode not in ("plan", "verify") or VARIABLE in variables


def lists_of(record: Record, variables: Mapping[str, Any]) -> str | None:
    """The node's folder for this run's package lists. None if the run may leave nothing there."""
    if record.bundle or not (record.holder and will_change(record, variables)):
        return None
    return f"{lists.PREFIX}{variables.get(VARIABLE) or record.holder.run}"


def is_due(record: Record) -> bool:
    step = record.consent.steps.packages
    return bool(step and not step.fetched and (step.parcels or step.preflight or step.fetch))


def fetch(record: Record, call: Carry) -> Record:
    """To be called until it is no longer due. Raises VisitFailed, with the node as it was."""
    step = record.consent.steps.packages
    assert step is not None
    if step.parcels and record.received is None:
        deliver(record, call, step.parcels, refused=State.BLOCKED, configure=True)
    first, packages = fetching.first(step), fetching.packages(step)
    if first or packages:
        limit = record.settings.survey_timeout + 2 * (step.lock_timeout + UPDATE_DEADLINE)
        limit += DOWNLOAD_DEADLINE * (2 + len(packages.commands if packages else ()))
        arguments = {
            "first": first and first.model_dump(),
            "packages": packages and packages.model_dump(),
            "kept": record.lists,
        }
        record, said = downloads.follow(record, call, ("fetch", "fetch"), arguments, limit)
        if said is None:
            return record
        answer = shaped(_Answer, said)
        if first and answer.first:
            preflight.check(record, first, answer.first)
        _check(answer.downloads)
    steps = record.consent.steps.model_copy(
        update={"packages": fetching.fetched(step, record.lists)}
    )
    return record.changed(consent=record.consent.model_copy(update={"steps": steps}))


def _check(results: Mapping[str, Command]) -> None:
    for name, result in results.items():
        if STALLED in result.stderr:
            finding = error(
                "repo-unreachable",
                f"The node cannot get its packages: {result.complaint}.",
                "Check the node's mirrors and its proxy, and run provision again: what has "
                "arrived is kept.",
            )
            raise VisitFailed(State.BLOCKED, finding)
        if name == "python" and not result.ok:
            raise VisitFailed(State.BLOCKED, preflight.no_python(result))
        if not result.ok:
            raise VisitFailed(State.BLOCKED, step_failure("Fetch the packages", dict(result)))


def tidy(record: Record, call: Call, kept: str) -> None:
    """A node that cannot be reached keeps its lists, which a later run removes."""
    step, state = record.consent.steps.packages, record.outcome and record.outcome.state
    settled = step and step.lists and state is State.CHANGED
    if not settled and state is not State.UNREACHABLE:
        arguments = {"folder": kept, "alone": record.locked}
        with contextlib.suppress(VisitFailed, ParseError):
            call("lists", "tidy", arguments, record.settings.survey_timeout)
