"""The visits that change the module in the kernel: unload, load, and the look before a reboot."""

import contextlib

from pydantic import Field

from provisioner.errors import ParseError
from provisioner.node import foreign, reload
from provisioner.outcome import Change, Disruption, Finding, State, error, warning
from provisioner.planning import foreign_modules
from provisioner.planning.model import REBOOT
from provisioner.planning.module_busy import RELOAD
from provisioner.planning.steps.module import ReloadStep
from provisioner.stages import visits
from provisioner.stages.call import Call, VisitFailed
from provisioner.stages.drain.turn import ended_by_reboot, fit_to_serve
from provisioner.stages.outcomes import end, end_in_step
from provisioner.stages.store import Record
from provisioner.survey.module import DAEMONS, Holder
from provisioner.survey.raw import Command, shaped
from provisioner.value import Value
from provisioner.wording import listed

NOT_UNLOADED = "module-not-unloaded"
LIMIT = 4 * reload.UNIT_DEADLINE + foreign.BUILD_DEADLINE


class Unloaded(Value):
    jobs: tuple[Holder, ...]
    failure: Command | None


class Loaded(Value):
    refusal: Command | None = None
    """Of nvidia itself."""
    modules: dict[str, Command] = Field(default_factory=dict)
    units: dict[str, Command] = Field(default_factory=dict)
    """Those that did not come back."""


class Refused(Exception):
    """The kernel did not take the new module. The cause is found as for any failed step."""


def unload(record: Record, call: Call) -> Record:
    """If that fails, the node is as it was, and either its run ends or a reboot is now planned."""
    step = _step(record)
    arguments = step.model_dump(include={"setup", "users", "mig"}) | {"daemons": list(DAEMONS)}
    answer = shaped(Unloaded, call("reload", "unload", arguments, LIMIT))
    if answer.jobs:
        jobs = listed((f"{job.name} (pid {job.pid})" for job in answer.jobs), most=5)
        cause = f"The loaded module is still held by {jobs}."
        fix = "End that and run provision again, or give --reboot --force to end it by a reboot."
    elif answer.failure:
        cause = f"The loaded module would not unload: {answer.failure.complaint.rstrip('.')}."
        fix = "Run again with --reboot, or reboot the node yourself first."
    else:
        return record
    is_busy = bool(answer.jobs)
    must_ask = step.otherwise and not (is_busy or record.settings.force)
    if must_ask and (spared := ended_by_reboot(record, call)):
        is_busy, cause = True, f"{cause} A reboot would end {listed(spared)}."
        fix = "Stop that and run provision again, or give --force."
    if step.otherwise and (record.settings.force or not is_busy):
        fix = "To spare the next change its reboot, see what keeps the GPUs open."
        return _by_reboot(record, warning(NOT_UNLOADED, f"{cause} The node reboots instead.", fix))
    state = State.PENDING if is_busy else State.REBOOT_NEEDED
    finding = warning(NOT_UNLOADED, cause + " Nothing was changed." * (not record.failure), fix)
    return end(fit_to_serve(record), state, finding)


def _by_reboot(record: Record, why: Finding) -> Record:
    plan, consent = record.plan, record.consent
    assert plan is not None
    steps = consent.steps.model_copy(update={"reload": None, "reboot": _step(record).otherwise})
    summary = "Reboot, since the module would not unload"
    reboot = Change(id=REBOOT, summary=summary, disruption=Disruption.REBOOT)
    changes = tuple(reboot if change.id == RELOAD else change for change in plan.changes)
    record = record.changed(
        plan=plan.model_copy(update={"changes": changes}),
        consent=consent.model_copy(update={"steps": steps}),
    )
    return _noting(record, why)


def load(record: Record, call: Call) -> Record:
    """Raises Refused."""
    answer = shaped(Loaded, call("reload", "load", {"more": _step(record).modules}, LIMIT))
    if answer.refusal:
        raise Refused(answer.refusal.stderr)
    if answer.modules:
        said = listed(f"{name} ({each.complaint})" for name, each in answer.modules.items())
        finding = error(
            "module-dependent-lost",
            f"The driver is loaded, but not what used it before: {said}.",
            "Build that against this driver, and run provision again. To do without it, delete "
            f"{reload.NOTE} on the node.",
        )
        raise VisitFailed(State.FAILED, finding)
    # The plan's own units are started once more, and explained, when the GPUs go into service.
    activate = record.consent.steps.activate
    if units := [unit for unit in answer.units if not (activate and unit in activate.start)]:
        finding = warning(
            "reload-incomplete",
            f"After the reload, {listed(units)} did not come back: "
            f"{answer.units[units[0]].complaint}",
            "See the node's journal for the cause, and start that again.",
        )
        return _noting(record, finding)
    return record


def restore(record: Record, call: Call) -> Record:
    """After a failure between the unload and the load: whatever module there is, is loaded."""
    with contextlib.suppress(VisitFailed, ParseError):  # the first failure is the one to tell
        call("reload", "load", {"more": (), "rebuild": False}, LIMIT)
    return record


def check_next_kernel(record: Record, call: Call) -> Record:
    """Only now is it known which kernel the packages brought, and what was built for it."""
    if not call("foreign", "modules", {}, record.settings.survey_timeout):
        return record
    facts = visits.facts_of(visits.raw_survey(record, call), record.settings)
    release = facts.kernels.next
    absent = foreign_modules.lacking(facts, release)
    if sources := sorted({module.dkms for module in absent.values() if module.dkms}):
        limit = len(sources) * foreign.BUILD_DEADLINE + record.settings.survey_timeout
        call("foreign", "build", {"sources": sources, "release": release}, limit)
        facts = visits.facts_of(visits.raw_survey(record, call), record.settings)
        absent = foreign_modules.lacking(facts, release)
    if not absent:
        return record
    unbuilt = dict.fromkeys(module.dkms for module in absent.values() if module.dkms)
    why = f" DKMS could not build {listed(unbuilt)} for it." if unbuilt else ""
    why += " The node was not rebooted."
    return end_in_step(record, foreign_modules.refusal(facts, release, list(absent), why))


def _step(record: Record) -> ReloadStep:
    assert record.consent.steps.reload is not None
    return record.consent.steps.reload


def _noting(record: Record, finding: Finding) -> Record:
    """The outcome is made from the plan once the node is verified."""
    plan = record.plan
    assert plan is not None
    return record.changed(plan=plan.model_copy(update={"findings": (*plan.findings, finding)}))
