"""The end of a node's change: close its restore point, or take the node back to it."""

from collections.abc import Set

from provisioner.errors import ParseError
from provisioner.node.restore_points import REPLACED
from provisioner.outcome import Change, Finding, Outcome, Severity, State, error, has_error
from provisioner.planning.fleet.consent import disturbs, work_on
from provisioner.planning.model import REBOOT, Plan
from provisioner.planning.plan import plan_node
from provisioner.planning.platforms import lasting_changes
from provisioner.planning.rollback import restore_point
from provisioner.planning.rollback.plan import ROLLBACK, leaves_a_trace
from provisioner.stages import on_node, restore_points
from provisioner.stages.drain.session import ended_by_reboot
from provisioner.stages.outcomes import describe, end
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.survey.restore_points import RestorePoint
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


def conclude(record: Record, call: RemoteCall, stopping: bool) -> Record:
    """The record that comes back is no longer final if the node is to go back."""
    assert record.outcome is not None
    point, state = restore_points.history_in(record).points[-1], record.outcome.state
    if record.node().facts.rollback:
        return _finish_rollback(record, call, point)
    if state is State.UNREACHABLE or point.state == "returning":
        return record
    if state is State.FAILED and _is_to_blame(record, point):
        try:
            return _start_rollback(record, call, point, stopping)
        except (RemoteError, ParseError) as failure:
            return _stays(record, f"it could not be looked at: {failure}")
    return restore_points.seal(record, call, verified=state in (State.OK, State.CHANGED))


def _errors(outcome: Outcome) -> list[Finding]:
    return [each for each in outcome.findings if each.severity is Severity.ERROR]


def _is_to_blame(record: Record, point: RestorePoint) -> bool:
    assert record.outcome is not None
    settings, codes = record.settings, {each.code for each in _errors(record.outcome)}
    allowed = settings.rollback and not (record.cut_short or lasting_changes(record.node()))
    return allowed and point.before.worked and bool(point.tries) and not codes <= BLAMELESS


def _start_rollback(
    record: Record, call: RemoteCall, point: RestorePoint, stopping: bool
) -> Record:
    assert record.outcome is not None
    if stopping:
        return _stays(restore_points.seal(record, call, verified=False), "the run was stopped")
    cause = next(each.code for each in _errors(record.outcome) if each.code not in BLAMELESS)
    now = on_node.surveyed(record, on_node.raw_survey(record, call)).changed(dry_run=None)
    now = restore_points.compare(
        now, call, point.model_copy(update={"state": "returning", "cause": cause})
    )
    plan = plan_node(now.node())
    if hindrance := _hindrance(record, now, plan, call):
        return _stays(restore_points.seal(record, call, verified=False), *hindrance)
    rejects = leaves_a_trace(now.node()) and not (cause in CIRCUMSTANCES or _went_down(record, now))
    entry = restore_point.rolling_back(restore_points.history_in(now), cause, rejects)
    now = restore_points.begin_rollback(now, call, entry, State.FAILED)
    return now.start_rollback(plan, describe(State.PENDING, now.node().facts, plan))


def _went_down(record: Record, now: Record) -> bool:
    """Whether the node has booted, though the change was not to reboot it."""
    steps = record.consent.steps
    may_reboot = steps.reboot or (steps.reload and steps.reload.otherwise)
    return not may_reboot and now.node().facts.boot_id != record.node().facts.boot_id


def _hindrance(record: Record, now: Record, back: Plan, call: RemoteCall) -> tuple[str, str] | None:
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
        flags = "--yes --reboot" if reboots else "--yes"
        fix = f"Run `provision rollback {flags}` on it, which drains it first."
        return "that would disturb its work", fix
    return None


def _stays(record: Record, why: str, fix: str = "Run `provision rollback` on it.") -> Record:
    message = f"The node worked before the change, and was not rolled back: {why.rstrip('.')}."
    return end(record, State.FAILED, error("rollback-failed", message, fix))


def _finish_rollback(record: Record, call: RemoteCall, point: RestorePoint) -> Record:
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
        entry = restore_point.rolled_back(restore_points.history_in(record))
        entry = restore_point.forgiven(entry, point.tries.values() if same else ())
        try:
            record = restore_points.save(record, call, entry)
        except RemoteError as refused:
            record, works = end(record, refused.state, refused.finding), False
    if point.cause is None:
        return record
    assert record.outcome is not None
    told = _told(point, works, is_back, same, restore_points.history_in(record).rejected.keys())
    joined = _joined(failure or outcome, record.outcome, told, f"{REPLACED}/{point.id}")
    return record.finish_rollback(joined, works)


def _left(outcome: Outcome) -> list[Change]:
    return [change for change in outcome.changes if change.id not in outcome.applied]


def _told(
    point: RestorePoint, works: bool, is_back: bool, same: bool, rejected: Set[str]
) -> Finding:
    tried = listed(point.tries.values())
    failed = f"The node failed with {tried} ({point.cause})"
    if works:
        before = point.before
        has = f"driver {before.driver}" + (f", toolkit {before.toolkit}" if before.toolkit else "")
        barred = not rejected.isdisjoint(point.tries.values())
        return error(
            "rolled-back",
            f"{failed}. It was rolled back to {has} and kernel {before.kernel}, and is verified.",
            "See to that failure, and run again"
            + (" with --retry, or choose another version" if barred else "")
            + ".",
        )
    if is_back:
        doubt = " in the same way, so the change may not be the cause" if same else ""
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
