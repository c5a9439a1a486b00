"""The remote calls that start Determined's containers."""

from collections.abc import Iterable
from typing import TypeVar

from provisioner.node.containers import daemons
from provisioner.node.platforms import determined_start
from provisioner.node.platforms.determined import MASTER
from provisioner.node.platforms.determined_api import LOCAL, RECONNECT_SECONDS
from provisioner.outcome import Finding, State, error
from provisioner.planning.model import platform_value
from provisioner.platforms.determined import model
from provisioner.platforms.determined.model import Exchange, JoinStep, LeadStep, facts_of
from provisioner.settings.secrets import DETERMINED_ADMIN
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.survey.raw import shaped
from provisioner.value import Value
from provisioner.wording import excerpt

CONTAINER_LIMIT = daemons.PULL_DEADLINE + 4 * determined_start.DEADLINE
# By what the node says has failed: the finding's code, message and fix.
FAILURES = {
    "version": (
        "determined-version-differs",
        "The master runs Determined {said}, so no agent of {subject} was started.",
        "Run provision on the master too, and see to its findings first.",
    ),
    "image": (
        "determined-image-unavailable",
        "Docker cannot get {subject}, so what runs was left running: {said}",
        "Check the image's name and version, and the node's way to its registry.",
    ),
    "dump": (
        "determined-dump-failed",
        "The database was not dumped to {subject}, and so not migrated: {said}",
        "Remove the cause, such as a full disk, and run provision again.",
    ),
    "certificate": (
        "determined-certificate-missing",
        "Determined's certificates could not be made in {subject}: {said}",
        "Install openssl on the node if it lacks that, and run provision again.",
    ),
    "checkpoints": (
        "determined-checkpoints-not-shared",
        "The node cannot write to {subject}, the folder for checkpoints: {said}",
        "Let root write there, as tasks must. On NFS, give the folder the mode 1777.",
    ),
    "user": (
        "determined-shared-password",
        "The user `{subject}` may still have admin's password: {said}",
        "Run provision again, or `det user change-password {subject}`.",
    ),
}


class Started(Value):
    changed: bool = False
    kind: str | None = None
    """What failed, if anything did."""
    subject: str = ""
    said: str = ""


Answer = TypeVar("Answer", bound=Started)


def lead_step(record: Record) -> LeadStep | None:
    return platform_value(record.cluster_steps.get("lead", {}), LeadStep)


def join_step(record: Record) -> JoinStep:
    step = platform_value(record.cluster_steps.get("join", {}), JoinStep)
    return step or JoinStep(start=None, awaited={}, proves=False)


def exchange_of(record: Record) -> Exchange:
    presence = platform_value(record.constraints.clusters, model.Presence)
    return (presence and presence.exchange) or Exchange()


def credentials(record: Record, run: Iterable[Record]) -> tuple[str, str | None]:
    """The node's new certificate, if it got one, and the authority by which it knows its master."""
    own = (each for each in run if model.NAME in each.settings.platforms and each.facts)
    master = next((each for each in own if each.settings.determined_master), None)
    signed = exchange_of(master) if master else Exchange()
    authority = signed.authority or facts_of(record.node()).authority
    return signed.certificates.get(record.name, ""), authority


def endpoint(master: Record, host: str = LOCAL) -> dict[str, object]:
    """Where and how the master listens at present. Until its step, the settings may differ."""
    lead, facts = lead_step(master), facts_of(master.node())
    running, port = facts.container(MASTER), master.settings.determined_port
    authority = (facts.config.authority if facts.config else "") if running.authority else None
    if running.spec is None:  # whatever listens there is not provision's, and gets no password
        authority = facts.authority
    if master.led and lead and lead.master:
        authority = exchange_of(master).authority or facts.authority
    elif running.ports and port not in running.ports:
        port = running.ports[0]
    return {"host": host, "port": port, "authority": authority}


def carry_out(record: Record, part: str, call: RemoteCall, run: Iterable[Record]) -> bool:
    """One task of the role. Returns whether it changed the node, and raises RemoteError."""
    settings, limit = record.settings, record.settings.survey_timeout
    lead, join = lead_step(record), join_step(record)
    start = join.start
    if part == "master":
        assert lead is not None
        limit += 2 * (CONTAINER_LIMIT + lead.timeout)
        limit += determined_start.DUMP_DEADLINE if lead.dump else 0
        arguments = lead.model_dump(exclude={"names", "cuts_off"})
        arguments["local"] = endpoint(record.finish_leading())
        return succeeded(Started, call(determined_start.lead, arguments, limit)).changed
    if part == "agents":
        assert start is not None
        limit += CONTAINER_LIMIT * (len(start.agents) + len(start.remove))
        arguments = start.model_dump(include={"agents", "remove", "checkpoints"})
        arguments["certificate"], arguments["authority"] = credentials(record, run)
        return succeeded(Started, call(determined_start.join, arguments, limit)).changed
    active = [each for each in run if not each.final]
    awaited = (join.awaited.get(each.name, {}) for each in active)
    holds = (hold for each in active if each.drain for hold in each.drain.entry.holds)
    arguments = as_admin(record) | {
        "slots": {id: count for own in awaited for id, count in own.items()},
        "drained": [hold.name for hold in holds],
    }
    limit += settings.determined_timeout + RECONNECT_SECONDS
    succeeded(Started, call(determined_start.wait_for_agents, arguments, limit))
    return False


def as_admin(record: Record) -> dict[str, object]:
    timeout = record.settings.determined_timeout
    return {"master": endpoint(record), "password": DETERMINED_ADMIN, "timeout": timeout}


def succeeded(shape: type[Answer], answer: object) -> Answer:
    started = shaped(shape, answer)
    if started.kind:
        # A node that is blocked has not been changed, and so it is resumed.
        state = State.BLOCKED if started.kind == "dump" else State.FAILED
        raise RemoteError(state, _not_started(started))
    return started


def _not_started(started: Started) -> Finding:
    subject, said = started.subject, excerpt(started.said)
    if started.kind == "unreachable":
        return unreachable(subject, said)
    if started.kind in FAILURES:
        return error(*(each.format(subject=subject, said=said) for each in FAILURES[started.kind]))
    taken = "already allocated" in started.said or "already in use" in started.said
    return error(
        "determined-not-running",
        f"{subject} did not start: {said}",
        "Free the port, or set provision_determined_port."
        if taken and subject == MASTER
        else "Remove the cause and run provision again. The database's volume is kept.",
    )


def unreachable(where: str, said: str) -> Finding:
    return error(
        "determined-master-unreachable",
        f"Determined's master does not answer at {where}: {said}",
        f"See `docker logs {MASTER}` on its node. If it runs, open the port to this node, or set "
        "provision_determined_address.",
    )
