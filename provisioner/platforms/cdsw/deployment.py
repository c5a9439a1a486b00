"""A CDSW deployment as a whole: its nodes outside --limit, and its one window for a change."""

from collections.abc import Iterator, Mapping

from provisioner.outcome import Finding, State, error, warning
from provisioner.planning.fleet.consent import Consent
from provisioner.planning.model import DRIVER_INSTALL, platform_value
from provisioner.platforms.cdsw import config
from provisioner.platforms.cdsw.facts import Install
from provisioner.platforms.cdsw.plan import REJOIN, RESTART
from provisioner.stages.state import Record
from provisioner.versions import is_exact
from provisioner.wording import grouped, host_ranges, listed

WINDOW = {config.CONFIG_CHANGE, DRIVER_INSTALL, RESTART, REJOIN}


def in_window(record: Record) -> bool:
    """Whether the node's change is one that an installed CDSW takes on all of its nodes at once."""
    ids = {change.id for change in record.plan.changes} if record.plan else set()
    return bool(ids & WINDOW and _install(record))


def conclude(
    records: Mapping[str, Record], others: Mapping[str, Record], more_outside: bool
) -> dict[str, Record]:
    """Revise the outcomes of the deployment's nodes by what its other nodes can and cannot do."""
    own = {name: each for name, each in records.items() if "cdsw" in each.settings.platforms}
    paths = (_wanted_path(each) for each in own.values() if each.plan and not each.plan.blocked)
    path = next(filter(None, paths), None)
    own |= _hold_back(own, others, path)

    warnings = list(_unseen(others))
    left_out = [name for name, each in own.items() if _is_left_out(each)]
    left_out += [name for name, each in others.items() if not _has_path(each, path)]
    split = [config.left_behind(left_out, more_outside)] if left_out or more_outside else []
    for name, record in own.items():
        changing = name not in left_out and config.CONFIG_CHANGE in _changes(record)
        own[name] = _warned(record, *warnings, *(split if changing else ()))
    return own


def _hold_back(
    own: Mapping[str, Record], others: Mapping[str, Record], path: str | None
) -> dict[str, Record]:
    """Where the master has to restart, no node changes unless all that must can."""
    everyone = {**own, **others}
    installs = {name: each for name, record in everyone.items() if (each := _install(record))}
    live = {name for name, each in installs.items() if each.running or each.is_interrupted}
    master = next((name for name, each in installs.items() if each.is_master), None)

    def is_due(name: str) -> bool:
        owed = name in installs and installs[name].owes_restart
        return owed or not _has_path(everyone[name], path)

    if master and master not in live:
        leaving = (name for name in live & set(own) if REJOIN in _changes(own[name]))
        down = error(
            "cdsw-master-down",
            "The node would have to leave CDSW's cluster, and could not join it again: CDSW is not "
            f"running on the master, {master}.",
            "Start CDSW on the master, and run provision again.",
        )
        return {name: _blocked(own[name], down) for name in leaving if installs[name].running}
    # A master that was not seen may be due.
    if not (path and live) or (master and not is_due(master)):
        return {}
    unable = {name: "outside --limit" for name in others if is_due(name)}
    for name, record in own.items():
        if not (record.facts and record.plan):
            unable[name] = "not surveyed"
        elif record.plan.blocked and is_due(name):
            unable[name] = "blocked"
    changing = {name: record for name, record in own.items() if _changes(record) & WINDOW}
    unapproved = [name for name, each in changing.items() if each.consent.ends]
    if not (unable or unapproved):
        return {}
    return {
        name: _blocked(record, _window_blocked(unable)) if unable else _waiting(record, unapproved)
        for name, record in changing.items()
    }


def _window_blocked(unable: Mapping[str, str]) -> Finding:
    reasons = (f"{host_ranges(names)} ({why})" for why, names in grouped(unable.items()).items())
    return error(
        "cdsw-window-blocked",
        f"CDSW takes a driver on all of its nodes at once, and this run cannot change "
        f"{listed(reasons)}.",
        "Run on the whole deployment, without --limit, once every node can change. For a node "
        "that has left it, take cdsw out of its provision_platforms.",
    )


def _blocked(record: Record, finding: Finding) -> Record:
    findings = (finding, *(each for each in record.findings if each.severity != "info"))
    blocked = {"changes": (), "findings": findings}
    plan = record.known_plan.model_copy(update=blocked)
    outcome = record.known_outcome.model_copy(update=blocked | {"state": State.BLOCKED})
    return record.changed(plan=plan, consent=Consent()).finish(outcome)


def _waiting(record: Record, unapproved: list[str]) -> Record:
    if record.final:
        return record
    finding = warning(
        "cdsw-window-waits",
        "CDSW takes a driver on all of its nodes at once, and a reboot or restart of "
        f"{host_ranges(unapproved)} was not allowed. Nothing was changed.",
        "Run again with --yes --reboot when the whole deployment may stop.",
    )
    outcome = record.known_outcome.ended_by(State.PENDING, finding)
    return record.changed(consent=Consent()).finish(outcome)


def _install(record: Record) -> Install | None:
    return config.install_of(record.node()) if record.facts else None


def _wanted_path(record: Record) -> str | None:
    agreed = record.node().agreement(config.Agreed) or config.Agreed()
    version = agreed.driver or record.known_plan.wanted_driver
    if version and is_exact(version):
        return config.volume_of(version)
    step = platform_value(record.known_plan.steps.platforms or {}, config.CdswStep)
    assigned = step.assignments.get("NVIDIA_LIBRARY_PATH") if step else None
    return assigned or config.library_path(record.node())


def _has_path(record: Record, path: str | None) -> bool:
    return record.facts is not None and config.library_path(record.node()) == path


def _changes(record: Record) -> set[str]:
    return {change.id for change in record.outcome.changes} if record.outcome else set()


def _is_left_out(record: Record) -> bool:
    if record.outcome is None or record.plan is None or record.plan.blocked:
        return True
    return record.mode == "apply" and record.final and config.CONFIG_CHANGE in _changes(record)


def _unseen(others: Mapping[str, Record]) -> Iterator[Finding]:
    def why(record: Record) -> str:
        findings = record.findings
        return findings[0].message if findings else "Ansible could not start the survey."

    unseen = grouped((name, why(each)) for name, each in others.items() if not each.facts)
    for cause, names in unseen.items():
        yield warning(
            "cdsw-node-unseen",
            f"The GPU model, driver and cdsw.conf of {host_ranges(names)}, outside --limit, could "
            f"not be seen. {cause}",
            "Run `provision plan` on the whole deployment once that is put right.",
        )


def _warned(record: Record, *findings: Finding) -> Record:
    if not (findings and record.plan and record.outcome):
        return record
    plan = record.plan.model_copy(update={"findings": (*record.plan.findings, *findings)})
    return record.changed(plan=plan).with_findings((*findings, *record.findings))
