"""Keep a verification's result on the node, so that a later plan does not call it well."""

from provisioner.errors import ParseError
from provisioner.node.journal import path_of
from provisioner.node.verification import SUBJECT
from provisioner.outcome import Finding, Severity, State, warning
from provisioner.planning.faults import DEEP, FRAMEWORKS, PROBE, failed_before
from provisioner.stages import lock
from provisioner.stages.call import Call, VisitFailed
from provisioner.stages.outcomes import end
from provisioner.stages.store import Record
from provisioner.survey.facts import Facts
from provisioner.survey.raw import shaped
from provisioner.survey.verification import last_verification
from provisioner.value import Value


class _Answer(Value):
    failure: str | None = None


def remember(record: Record, after: Facts, call: Call) -> Record:
    """`record` has been through its last check. `after` is from a survey after its last change."""
    outcome = record.outcome
    assert outcome is not None
    if outcome.state not in (State.OK, State.CHANGED, State.FAILED):
        return record
    if lock.is_anothers(record):  # whose own verification is the one to keep
        return record
    last = last_verification(after.journal)
    if last is None and after.gpus and not (after.driver.libraries or after.driver.loaded):
        return record  # it has yet to get a driver, as any plan will say
    # A plan's refusal, which `verify` repeats, is no failed check: the next plan sees it or not.
    planned = record.plan.findings if record.plan else ()
    new = [f for f in outcome.findings if f.severity is Severity.ERROR and f not in planned]
    earlier = last.errors if last else ()
    standing = tuple(each for each in earlier if not _was_repeated(each, record))
    errors = {(each.code, _gpus_of(each, record)): each for each in (*standing, *new)}
    if standing and not new:
        record = end(record, State.FAILED, failed_before(standing))
    if not errors and (last is None or outcome.state is State.FAILED):
        return record
    arguments = {"errors": [each.model_dump(mode="json") for each in errors.values()]}
    try:
        answer = call("verification", "settle", arguments, record.settings.survey_timeout)
        failure = shaped(_Answer, answer).failure
    except (VisitFailed, ParseError) as lost:
        failure = str(lost)
    if failure is None:
        return record
    assert record.outcome is not None
    note = warning(
        "journal-unwritable",
        f"This result cannot be kept in {path_of(SUBJECT)} on the node, so `plan` will not know "
        f"of it: {failure.rstrip('.')}.",
        "Make room in /var/lib, or mount it for writing, and run `provision verify`.",
    )
    return end(record, record.outcome.state, note)


def still_fails(record: Record, after: Facts) -> bool:
    """Before its platforms' checks: whether the node's own leave an earlier failure standing."""
    last = last_verification(after.journal)
    own = (each for each in (last.errors if last else ()) if each.code not in FRAMEWORKS)
    return not all(_was_repeated(each, record) for each in own)


def _gpus_of(failure: Finding, record: Record) -> tuple[str, ...]:
    return tuple(gpu.address for gpu in record.node().facts.gpus if gpu.address in failure.message)


def _was_repeated(failure: Finding, record: Record) -> bool:
    """Whether this verification made the check that the node had failed.

    One that has failed may have stopped short of the active checks.
    """
    assert record.outcome is not None
    has_failed = record.outcome.state is State.FAILED
    said = {each.code for each in record.outcome.findings}
    if failure.code in PROBE:
        busy = " ".join(f.message for f in record.outcome.findings if f.code == "gpu-not-exercised")
        return not (has_failed or any(each in busy for each in _gpus_of(failure, record)))
    if failure.code in DEEP:
        left_out = failure.code == "dcgm-diag-failed" and "dcgm-diag-left-out" in said
        return record.settings.deep and not (has_failed or left_out)
    if failure.code in FRAMEWORKS:
        has_run = record.verified and record.settings.frameworks
        return bool(has_run) and not (has_failed or "framework-skipped" in said)
    return True
