"""The end of a node's change: close its restore point, or take the node back to it."""

from collections.abc import Set

from provisioner.errors import ParseError
from provisioner.node.points import REPLACED
from provisioner.outcome import Change, Finding, Outcome, Severity, State, error, has_error
from provisioner.planning import history
from provisioner.planning.back import ROLLBACK
from provisioner.planning.back_checks import leaves_a_trace
from provisioner.planning.consent import Consent, disturbs, work_on
from provisioner.planning.keep import runs_cdsw
from provisioner.planning.model import Plan
from provisioner.planning.node import REBOOT, plan_node
from provisioner.stages import points, visits
from provisioner.stages.call import Call, VisitFailed
from provisioner.stages.drain.turn import ended_by_reboot
from provisioner.stages.outcomes import describe, end
from provisioner.stages.store import Record
from provisioner.survey.history import Point
from provisioner.wording import listed

# These say nothing about the change.
BLAMELESS = {
    "container-driver-stale",
    "clock-wrong",
    "image-digest-lost",
    "interrupted",
    "proxy-missing",
    "survey-unreadable",
    "test-image-unavailable",
    "verification-failed",
    "verification-unfinished",
}
# After these the node goes back, but they are not held against the version.
CIRCUMSTANCES = {"disk-full", "package-manager-busy", "repo-key-rotated", "repo-unreachable"}
DKMS = "/var/lib/dkms/"


def conclude(record: Record, call: Call, stopping: bool) -> Record:
    """The record that comes back is no longer final if the node is to go back."""
    assert record.outcome is not None
    point, state = points.history_in(record).points[-1], record.outcome.state
    if record.node().facts.way_back:
        return _back(record, call, point)
    if state is State.UNREACHABLE or point.state == "returning":
        return record
    if state is State.FAILED and _is_to_blame(record, point):
        try:
            return _turn_back(record, call, point, stopping)
        except (VisitFailed, ParseError) as failure:
            return _stays(record, f"it could not be looked at: {failure}")
    return points.seal(record, call, verified=state in (State.OK, State.CHANGED))


def _errors(outcome: Outcome) -> list[Finding]:
    return [each for each in outcome.findings if each.severity is Severity.ERROR]


def _is_to_blame(record: Record, point: Point) -> bool:
    assert record.outcome is not None
    settings, codes = record.settings, {each.code for each in _errors(record.outcome)}
    allowed = settings.rollback and not (record.cut_short or runs_cdsw(record.node()))
    return allowed and point.before.worked and bool(point.tries) and not codes <= BLAMELESS


def _turn_back(record: Record, call: Call, point: Point, stopping: bool) -> Record:
    assert record.outcome is not None
    if stopping:
        return _stays(points.seal(record, call, verified=False), "the run was stopped")
    cause = next(each.code for each in _errors(record.outcome) if each.code not in BLAMELESS)
    now = visits.surveyed(record, visits.raw_survey(record, call)).changed(offers=None)
    now = points.look(now, call, point.model_copy(update={"state": "returning", "cause": cause}))
    plan = plan_node(now.node())
    if hindrance := _hindrance(record, now, plan, call):
        return _stays(points.seal(record, call, verified=False), *hindrance)
    rejects = leaves_a_trace(now.node()) and not (cause in CIRCUMSTANCES or _went_down(record, now))
    entry = history.returning(points.history_in(now), cause, rejects)
    now = points.begin_return(now, call, entry, State.FAILED)
    return now.changed(
        plan=plan,
        consent=Consent(steps=plan.steps),
        outcome=describe(State.PENDING, now.node().facts, plan),
        failure=record.outcome,
        final=False,
    )


def _went_down(record: Record, now: Record) -> bool:
    """Whether the node has booted, though the change was not to reboot it."""
    steps = record.consent.steps
    may_reboot = steps.reboot or (steps.reload and steps.reload.otherwise)
    return not may_reboot and now.node().facts.boot_id != record.node().facts.boot_id


def _hindrance(record: Record, now: Record, back: Plan, call: Call) -> tuple[str, str] | None:
    """The way back may do no more than was allowed, and drained, for the way there."""
    assert record.plan is not None
    facts, settings = now.node().facts, record.settings
    if has_error(back.findings):
        refusal = next(each for each in back.findings if each.severity is Severity.ERROR)
        return f"it cannot be. {refusal.message.rstrip('.')}", refusal.fix
    reboots, rebooted = (any(c.id == REBOOT for c in p.changes) for p in (back, record.plan))
    if reboots and (facts.is_controller or not (settings.reboot or REBOOT in (record.shown or ()))):
        return "that takes a reboot", "Run `provision rollback --reboot` on it."
    undrained = disturbs(back) and not (disturbs(record.plan) or record.drained)
    # A scheduler's drain leaves the containers that are not its own.
    runs_on = (reboots and not (rebooted or settings.force)) and (
        ended_by_reboot(record, call) if facts.schedulers else facts.runs_containers
    )
    if (undrained and work_on(facts)) or runs_on:
        fix = f"Run `provision rollback --yes{' --reboot' * reboots}` on it, which drains it first."
        return "that would disturb its work", fix
    return None


def _stays(record: Record, why: str, fix: str = "Run `provision rollback` on it.") -> Record:
    message = f"The node worked before the change, and was not rolled back: {why.rstrip('.')}."
    return end(record, State.FAILED, error("rollback-failed", message, fix))


def _back(record: Record, call: Call, point: Point) -> Record:
    """After the steps of a rollback."""
    outcome, failure = record.outcome, record.failure
    assert outcome is not None
    if point.state != "returning":
        return record
    works = outcome.state in (State.OK, State.CHANGED)
    # Verification has then seen every package and file in place, whatever else it found.
    is_back = ROLLBACK in outcome.applied and outcome.state is not State.REBOOT_NEEDED
    is_back = is_back and all(each.code != "not-converged" for each in outcome.findings)
    is_back = is_back and not any(c.id.startswith(ROLLBACK) for c in _left(outcome))
    same = point.cause in {each.code for each in _errors(outcome)}
    if is_back:
        entry = history.returned(points.history_in(record))
        entry = history.forgiven(entry, point.tries.values() if same else ())
        try:
            record = points.save(record, call, entry)
        except VisitFailed as refused:
            record, works = end(record, refused.state, refused.finding), False
    if point.cause is None:
        return record
    assert record.outcome is not None
    told = _told(point, works, is_back, same, points.history_in(record).rejected.keys())
    return record.changed(
        outcome=_joined(failure or outcome, record.outcome, told, f"{REPLACED}/{point.id}"),
        failure=None,
        final=True,
        rolled_back=True,
        serviceable=works,
    )


def _left(outcome: Outcome) -> list[Change]:
    return [change for change in outcome.changes if change.id not in outcome.applied]


def _told(point: Point, works: bool, is_back: bool, same: bool, rejected: Set[str]) -> Finding:
    tried = listed(point.tries.values())
    failed = f"The node failed with {tried} ({point.cause})"
    if works:
        before = point.before
        has = f"driver {before.driver}" + f", toolkit {before.toolkit}" * bool(before.toolkit)
        barred = not rejected.isdisjoint(point.tries.values())
        return error(
            "rolled-back",
            f"{failed}. It was rolled back to {has} and kernel {before.kernel}, and is verified.",
            "See to that failure, and run again"
            + " with --retry, or choose another version" * barred
            + ".",
        )
    if is_back:
        doubt = " in the same way, so the change may not be the cause" * same
        message = f"{failed}. It was rolled back, and still fails{doubt}."
        return error("rollback-failed", message, "See to its other findings, and run provision.")
    message = f"{failed}, and its rollback is not finished."
    return error(
        "rollback-failed", message, "See to its other findings, and run `provision rollback`."
    )


def _joined(failure: Outcome, back: Outcome, told: Finding, aside: str) -> Outcome:
    """The change that failed and why, with the node as the rollback has left it.

    `aside` is the folder that now has the log of a build that failed.
    """
    earlier = (
        each.model_copy(update={"fix": each.fix.replace(DKMS, f"{aside}{DKMS}")})
        for each in failure.findings
        if each.severity is Severity.ERROR
        or (each.severity is Severity.WARNING and each.code != "driver-library-mismatch")
    )
    return back.model_copy(
        update={
            "state": State.UNREACHABLE if back.state is State.UNREACHABLE else State.FAILED,
            "driver": back.driver.model_copy(update={"wanted": failure.driver.wanted}),
            "changes": failure.changes,
            "applied": (),
            "findings": tuple(dict.fromkeys((*earlier, *back.findings, told))),
        }
    )
