"""A CDSW deployment's one window for a change, its commands, and its checks."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from provisioner.errors import ParseError
from provisioner.node import journal
from provisioner.node.containers import daemons, docker
from provisioner.node.platforms import cdsw
from provisioner.node.platforms.cdsw import CONFIG, SUBJECT
from provisioner.outcome import Finding, State, error, warning
from provisioner.planning.containers.verify import pull_failure
from provisioner.planning.fleet.consent import Consent
from provisioner.planning.fleet.drain import still_drained
from provisioner.planning.model import DRIVER_INSTALL, platform_value
from provisioner.planning.platforms import Member
from provisioner.platforms.cdsw import drain
from provisioner.platforms.cdsw.facts import Install, Journal, Status, last_words, parse_status
from provisioner.platforms.cdsw.plan import (
    CONFIG_CHANGE,
    REJOIN,
    RESTART,
    Agreed,
    CdswStep,
    Peer,
    Verified,
    install_of,
    left_behind,
    library_path,
    manager_restart,
    not_running,
    volume_of,
)
from provisioner.settings.types import share_of
from provisioner.stages.drain.base import DrainContext
from provisioner.stages.drain.guard import Wait
from provisioner.stages.outcomes import end
from provisioner.stages.platforms import Stage
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.survey.journal import Hold
from provisioner.survey.raw import ContainerRuns, shaped
from provisioner.survey.sections import Command
from provisioner.survey.smi import parse_listing
from provisioner.value import Value
from provisioner.versions import is_exact
from provisioner.wording import counted, grouped, host_ranges, listed

WINDOW = {CONFIG_CHANGE, DRIVER_INSTALL, RESTART, REJOIN}
STATUS_DEADLINE = 120
POLL_SECONDS = 3
MOUNT = "/usr/local/nvidia"


def _hold_back(
    own: Mapping[str, Record], others: Mapping[str, Record], path: str | None
) -> dict[str, Record]:
    """Where the master has to restart, no node changes unless all that must can."""
    everyone = {**own, **others}
    installs = {
        name: each for name, record in everyone.items() if (each := _surveyed_install(record))
    }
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


def _surveyed_install(record: Record) -> Install | None:
    return install_of(record.node()) if record.facts else None


def _wanted_path(record: Record) -> str | None:
    agreed = record.node().agreement(Agreed) or Agreed()
    version = agreed.driver or record.known_plan.wanted_driver
    if version and is_exact(version):
        return volume_of(version)
    step = platform_value(record.known_plan.steps.platforms or {}, CdswStep)
    assigned = step.assignments.get("NVIDIA_LIBRARY_PATH") if step else None
    return assigned or library_path(record.node())


def _has_path(record: Record, path: str | None) -> bool:
    return record.facts is not None and library_path(record.node()) == path


def _changes(record: Record) -> set[str]:
    return {change.id for change in record.outcome.changes} if record.outcome else set()


def _is_left_out(record: Record) -> bool:
    if record.outcome is None or record.plan is None or record.plan.blocked:
        return True
    return record.mode == "apply" and record.final and CONFIG_CHANGE in _changes(record)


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


class CdswStage(Stage):
    def look(
        self, records: Mapping[str, Record], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        peers = {name: peer for name, r in records.items() if r.verified and (peer := _peer(r))}
        plans = (records[name].plan for name in peers)
        changed = any(plan and plan.changes for plan in plans)
        return dict.fromkeys(peers, Verified(peers=peers, changed=changed))

    def conclude(
        self, records: Mapping[str, Record], outside: Mapping[str, Record], more_outside: bool
    ) -> dict[str, Record]:
        """Revise each node's outcome by what the deployment's other nodes can and cannot do."""
        own = {name: each for name, each in records.items() if "cdsw" in each.settings.platforms}
        paths = (_wanted_path(each) for each in own.values() if each.plan and not each.plan.blocked)
        path = next(filter(None, paths), None)
        own |= _hold_back(own, outside, path)

        warnings = list(_unseen(outside))
        left_out = [name for name, each in own.items() if _is_left_out(each)]
        left_out += [name for name, each in outside.items() if not _has_path(each, path)]
        split = [left_behind(left_out, more_outside)] if left_out or more_outside else []
        for name, record in own.items():
            changing = name not in left_out and CONFIG_CHANGE in _changes(record)
            own[name] = _warned(record, *warnings, *(split if changing else ()))
        return own

    def in_window(self, record: Record) -> bool:
        """An installed CDSW takes these changes on all of its nodes at once."""
        ids = {change.id for change in record.plan.changes} if record.plan else set()
        return bool(ids & WINDOW and _surveyed_install(record))

    def sessions(self, record: Record, call: RemoteCall) -> list[str]:
        limit = record.settings.survey_timeout
        return drain.sessions(call, limit) if install_of(record.node()) else []

    def check(self, record: Record, call: RemoteCall) -> Iterator[Finding]:
        install = _install(record)
        if install.parcel and install.stale:
            yield error("cdsw-manager-restart", *manager_restart())
        elif install.owes_restart:
            yield error(
                "cdsw-config-not-in-effect",
                f"CDSW has not been restarted in full since {CONFIG} changed.",
                "Run provision with --yes when CDSW may stop.",
            )
        elif install.running or _has_rebooted(record):
            yield from _check_status(record, call)
        else:
            yield error("cdsw-not-running", *not_running(install))
        yield from _check_volume(record, call)


def await_restart(
    master: Record, node: Record, context: DrainContext, once: bool
) -> tuple[Record, str]:
    """Before the master restarts, wait for the sessions on `node`. Returns as `Wait.until_idle`."""

    def work() -> list[str]:
        try:
            found = drain.sessions(context.call, node.settings.survey_timeout)
        except (RemoteError, ParseError):
            found = ["sessions that could not be listed"]
        return [f"{each} on {node.name}" for each in found]

    return Wait(context.store, context.stopping, "`cdsw restart`").until_idle(master, work, once)


def await_rejoin(record: Record, context: DrainContext) -> tuple[Record, str]:
    """Before a worker leaves the cluster, wait for its sessions. Returns as `Wait.until_idle`."""
    install = _install(record)
    if install.is_master or not install.running:
        return record, ""
    workers = [each for each in context.store if "cdsw" in each.cluster_steps.get("join", ())]
    failed = [each.name for each in workers if each.state in (State.FAILED, State.UNREACHABLE)]
    if len(failed) >= share_of(record.settings.max_failures, len(workers)):
        finding = error(
            "cdsw-rejoin-stopped",
            f"The node has its new cdsw.conf, but did not leave CDSW's cluster to take it: "
            f"{host_ranges(failed)} failed to join again.",
            "See to that, and run provision again: it carries on from here.",
        )
        return end(record, State.SKIPPED, finding), ""
    wait = Wait(context.store, context.stopping, "Leaving CDSW's cluster")
    call, limit = context.call, record.settings.survey_timeout
    drain.cordon(record, call)
    record, waiting = wait.until_idle(record, lambda: drain.sessions(call, limit))
    return record if waiting else uncordon(record, record, call), waiting


def uncordon(reporter: Record, node: Record, call: RemoteCall) -> Record:
    """Uncordon `node`. Returns `reporter`, with a warning if that fails."""
    try:
        left = drain.uncordon(node, call)
    except (RemoteError, ParseError):
        left = [Hold(scheduler="cdsw", name=node.name)]
    warnings = still_drained(f"{node.name} could not be uncordoned", left)
    return reporter.with_findings((*warnings, *reporter.findings))


def restart(record: Record, call: RemoteCall, verbs: Sequence[str]) -> None:
    """Run the `cdsw` commands, and turn the journal's `begun` into `done`."""
    for verb in verbs:
        done = _cdsw(record, call, verb, record.settings.cdsw_timeout)
        if not done.ok:
            finding = error(
                "cdsw-command-failed",
                f"`cdsw {verb}` failed, and CDSW may be down on the node: {last_words(done)}",
                "Remove the cause, which `cdsw validate` may name, and run provision again: it "
                "carries on from here. provision_cdsw_timeout allows a slow command more time.",
            )
            raise RemoteError(State.FAILED, finding)
    if _install(record).is_master:
        _await_master(record, call)
    entry = {"subject": SUBJECT, "entry": Journal(format=1, restart="done").model_dump()}
    call(journal.save, entry, record.settings.survey_timeout)


def _await_master(record: Record, call: RemoteCall) -> None:
    """Workers can join once the master lists itself. The rest may need them to be ready."""
    hostname = _install(record).hostname

    def faults(status: Status) -> list[Finding]:
        row = status.node(hostname)
        return [] if row and row.ready else [_not_ready(status)]

    if found := _poll(record, call, faults, record.settings.cdsw_timeout):
        raise RemoteError(State.FAILED, found[0])


def _install(record: Record) -> Install:
    install = install_of(record.node())
    assert install is not None
    return install


def _peer(record: Record) -> Peer | None:
    node = record.node()
    install = install_of(node)
    if install is None:
        return None
    return Peer(hostname=install.hostname, gpus=len(node.facts.gpus), is_master=install.is_master)


def _has_rebooted(record: Record) -> bool:
    """After a reboot by this run, CDSW may still be starting."""
    warned = record.plan and any(each.code == "cdsw-not-running" for each in record.plan.findings)
    return record.consent.steps.reboot is not None and not warned


def _cdsw(record: Record, call: RemoteCall, verb: str, deadline: int) -> Command:
    limit = deadline + record.settings.survey_timeout
    return shaped(Command, call(cdsw.command, {"verb": verb, "deadline": deadline}, limit))


def _poll(
    record: Record, call: RemoteCall, faults: Callable[[Status], list[Finding]], seconds: int
) -> list[Finding]:
    deadline = time.monotonic() + seconds
    while True:
        found = faults(parse_status(_cdsw(record, call, "status", STATUS_DEADLINE)))
        if not found or time.monotonic() + POLL_SECONDS > deadline:
            return found
        time.sleep(POLL_SECONDS)


def _check_status(record: Record, call: RemoteCall) -> list[Finding]:
    """The master answers for all, since a worker's `cdsw status` may not reach the cluster."""
    me, verified = _peer(record), record.node().cluster(Verified)
    assert me is not None
    peers = verified.peers if verified else {record.name: me}
    has_master = any(peer.is_master for peer in peers.values())

    def faults(status: Status) -> list[Finding]:
        if not status.nodes:
            return [] if has_master and not me.is_master else [_not_ready(status)]
        own = peers.values() if me.is_master else [me]
        found = [fault for peer in own if (fault := _check_row(peer, status))]
        return found or ([] if status.ready or not me.is_master else [_not_ready(status)])

    waits = verified and verified.changed
    return _poll(record, call, faults, record.settings.cdsw_timeout if waits else 0)


def _not_ready(status: Status) -> Finding:
    return error(
        "cdsw-not-ready",
        f"`cdsw status` does not show CDSW ready: {status.last_words}",
        "`cdsw status` and `cdsw validate` on the master say what is missing. If only a worker "
        "says this, include the master in the run. For a slow start, raise provision_cdsw_timeout.",
    )


def _check_row(peer: Peer, status: Status) -> Finding | None:
    row = status.node(peer.hostname)
    if not (row and row.ready):
        return error(
            "cdsw-node-not-ready",
            f"`cdsw status` {'has no' if row is None else 'shows a fault on the'} node "
            f"{peer.hostname}.",
            "On that node, `cdsw validate` and `journalctl -u kubelet` say why.",
        )
    if (row.gpus or 0) == peer.gpus:
        return None
    return error(
        "cdsw-gpus-differ",
        f"`cdsw status` shows {counted(row.gpus or 0, 'GPU')} on {peer.hostname}, which has "
        f"{peer.gpus}.",
        "Restart CDSW on that node. If the count stays, `journalctl -u kubelet` there says why.",
    )


def _check_volume(record: Record, call: RemoteCall) -> Iterator[Finding]:
    """As CDSW gives an engine a GPU: device nodes and the volume, with no toolkit."""
    node, step = record.node(), record.known_plan.steps.verify
    facts, volume = node.facts, library_path(node)
    if not (facts.gpus and step):
        return
    if not volume:
        message = f"{CONFIG} does not turn the GPUs on with a driver volume."
        yield error("cdsw-volume-broken", message, "Run provision.")
        return
    if not facts.docker.daemon:
        message = "CDSW's driver volume was not tried in a container: Docker is not running."
        fix = "Start Docker, and run `provision verify`."
        yield warning("test-container-skipped", message, fix)
        return
    gpu = next(iter(_install(record).gpu_devices), "/dev/nvidia0")
    devices = ("/dev/nvidiactl", "/dev/nvidia-uvm", gpu)
    options = [
        *(f"--device={each}" for each in devices),
        # Unlike --volume, it does not make a folder that is missing.
        f"--mount=type=bind,source={volume},target={MOUNT},readonly",
        f"--env=LD_LIBRARY_PATH={MOUNT}/lib64",
        "--env=NVIDIA_VISIBLE_DEVICES=void",
        f"--entrypoint={MOUNT}/bin/nvidia-smi",
    ]
    login = step.engine.login and step.engine.login.model_dump()
    asked = {"image": step.image, "tests": {"cdsw": options}, "login": login}
    limit = record.settings.survey_timeout + daemons.PULL_DEADLINE + daemons.CONTAINER_DEADLINE
    answer = call(docker.run_containers, asked | {"pulls": step.engine.pulls}, limit)
    ran = shaped(ContainerRuns, answer)
    if not ran.pull.ok:
        yield pull_failure(facts, step.engine, step.image, ran.pull)
        return
    run = ran.tests.get("cdsw", Command(status=None, stderr="it was not started"))
    inside = parse_listing(run.stdout)
    if not (run.ok and len(inside) == 1 and inside <= {gpu.uuid for gpu in facts.smi_gpus}):
        yield error(
            "cdsw-volume-broken",
            f"A container with {devices[-1]} and {volume} does not see that one GPU: "
            f"{run.complaint}",
            "Remove that folder and run provision, which builds it again. To see it on the node: "
            f"`docker run --rm {' '.join(options)} {step.image} -L`.",
        )


STAGE = CdswStage()
