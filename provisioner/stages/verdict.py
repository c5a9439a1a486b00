"""Where a node stands, from the survey that follows its changes."""

from collections.abc import Iterator
from dataclasses import replace

from provisioner.outcome import Finding, Outcome, Severity, State, error
from provisioner.planning.consent import reboot_withheld
from provisioner.planning.model import Node, Plan
from provisioner.planning.node import REBOOT, plan_node
from provisioner.stages.outcomes import describe
from provisioner.stages.store import Record
from provisioner.survey.raw import ContainerRuns
from provisioner.survey.sections.health import RawExercise
from provisioner.verify.container import check_containers
from provisioner.verify.gpus import check_count, check_devices, check_driver
from provisioner.wording import listed


def verdict(
    record: Record, after: Node, runs: ContainerRuns | None, exercise: RawExercise | None = None
) -> Outcome:
    plan, facts = record.plan, after.facts
    assert plan is not None
    assert record.facts is not None
    # A GPU can leave the bus in a reboot.
    failures = list(check_count(facts, len(record.facts.gpus), "the survey at the start found"))
    if record.mode == "verify":
        failures += _checks(after, plan, runs)
        state = State.FAILED if failures or plan.blocked else State.OK
        return describe(state, facts, plan, *failures)

    plan = plan.model_copy(update={"repairs": ()})  # what is not repaired fails a check below
    again = plan_node(replace(after, settings=plan.settled))
    left = {change.id for change in again.changes}
    failures += [finding for finding in again.findings if finding.severity is Severity.ERROR]
    notes: tuple[Finding, ...] = ()
    if REBOOT in left and record.consent.steps.reboot is None:
        state, notes = State.REBOOT_NEEDED, (reboot_withheld(facts),)
    else:
        state = State.CHANGED if plan.changes else State.OK
        failures = failures or list(_checks(after, plan, runs)) or list(_unfinished(again))
    outcome = describe(State.FAILED if failures else state, facts, plan, *failures, *notes)
    applied = tuple(change.id for change in plan.changes if change.id not in left)
    return outcome.model_copy(update={"applied": applied})


def _checks(node: Node, plan: Plan, runs: ContainerRuns | None) -> Iterator[Finding]:
    facts, step = node.facts, plan.steps.verify
    if not facts.gpus or step is None:
        return
    driver = [*check_driver(facts, node.catalog, plan.wanted_driver), *check_devices(facts)]
    # A container can only repeat what is wrong on the host.
    yield from driver or check_containers(facts, step.image, step.tests, runs, step.engine)


def _unfinished(again: Plan) -> Iterator[Finding]:
    if again.changes:
        summaries = listed(f'"{change.summary}"' for change in again.changes)
        yield error(
            "not-converged",
            f"Every step ran, yet the node still needs {summaries}.",
            "Something on the node undoes or refuses this. The log has each step's output.",
        )
