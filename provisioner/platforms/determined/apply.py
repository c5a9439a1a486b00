"""Prepare Determined's containers before any drain, and check them and their slots afterwards.

Preparation has two rounds. In the first, each node pulls its images and makes what the others need:
a certificate request, and a marker file among the checkpoints. In the second, the master signs the
requests, and each node looks for the others' markers.
"""

from collections.abc import Iterable, Iterator, Mapping

from provisioner.node.platforms import determined, determined_api, determined_start
from provisioner.node.platforms.determined import DATABASE, MASTER, WAIT_SECONDS
from provisioner.node.platforms.determined_api import LOCAL
from provisioner.node.platforms.determined_tls import AUTHORITY, path_of
from provisioner.outcome import Finding, State, error, has_error, info, warning
from provisioner.planning.model import Node
from provisioner.planning.platforms import Member, Phase, plan_cluster
from provisioner.platforms.determined import model, start
from provisioner.platforms.determined.containers import Agent, agents_of, master_host, stem_of
from provisioner.platforms.determined.model import CUDA, NAME, Cluster, cluster_of, facts_of
from provisioner.platforms.determined.plan import lacks_gpus
from provisioner.platforms.determined.rules import needs_master, not_shared
from provisioner.platforms.determined.start import endpoint, join_step, lead_step, unreachable
from provisioner.stages.drain.base import OR_COMMANDS
from provisioner.stages.platforms import Stage
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.survey.raw import shaped
from provisioner.value import Value
from provisioner.wording import counted, excerpt, host_ranges, listed


class Prepared(start.Started, model.Exchange):
    """What the node has made, or why it could not."""


def _active(run: Iterable[Record]) -> Iterator[Record]:
    return (each for each in run if NAME in each.settings.platforms and not each.final)


def _with_exchange(record: Record, **fields: object) -> Record:
    presence = record.node().cluster(model.Presence)
    assert presence is not None
    exchange = start.exchange_of(record).model_copy(update=fields)
    seen = presence.model_copy(update={"exchange": exchange}).model_dump(mode="json")
    clusters = record.constraints.clusters | {NAME: seen}
    return record.changed(constraints=record.constraints.model_copy(update={"clusters": clusters}))


def _first_round(record: Record, run: Iterable[Record], call: RemoteCall) -> Record:
    node, lead, join = record.node(), lead_step(record), join_step(record)
    cluster, agents = cluster_of(node), join.start.agents if join.start else ()
    due = [each for each in (*((lead.database, lead.master) if lead else ()), *agents) if each]
    marks = not cluster.alone and bool(agents_of(node, cluster.name))
    marks = marks and bool(agents or any(join_step(each).proves for each in _active(run)))
    if not (due or marks):
        return record
    arguments = {
        "containers": [each.model_dump() for each in due],
        "names": lead.names if lead and lead.master else (),
        "requests": bool(agents),
        "checkpoints": cluster.checkpoints,
        "node": stem_of(cluster.name) if marks else "",
    }
    limit = record.settings.survey_timeout + start.CONTAINER_LIMIT * len(due)
    made = start.succeeded(Prepared, call(determined_start.prepare, arguments, limit))
    return _with_exchange(record, request=made.request, mark=made.mark, authority=made.authority)


def _second_round(record: Record, run: Iterable[Record], call: RemoteCall) -> Record:
    settings, cluster = record.settings, cluster_of(record.node())
    has_mark = bool(start.exchange_of(record).mark)
    if not (settings.determined_master or has_mark):
        return record
    made_by = {each.name: start.exchange_of(each) for each in _active(run)}
    marks = {name: each.mark for name, each in made_by.items() if each.mark and name != record.name}
    if join_step(record).proves or (has_mark and marks):
        _prove_shared(record, cluster.checkpoints, marks, call)
    requests = {name: each.request for name, each in made_by.items() if each.request}
    if not (settings.determined_master and requests):
        return record
    limit = settings.survey_timeout + len(requests)
    made = start.succeeded(Prepared, call(determined_start.certify, {"requests": requests}, limit))
    return _with_exchange(record, certificates=made.certificates, authority=made.authority)


def _prove_shared(record: Record, folder: str, marks: dict[str, str], call: RemoteCall) -> None:
    arguments = {
        "folder": folder,
        "node": stem_of(record.name),
        "marks": list(marks.values()),
        "seconds": record.settings.determined_timeout,
    }
    limit = record.settings.survey_timeout + WAIT_SECONDS
    if not join_step(record).proves:  # it only waits, so that its next survey shows them
        call(determined.sees, arguments, limit)
    elif call(determined.prove, arguments, limit) is not True:
        why = f"this node does not see every file that {host_ranges(marks)} just made there"
        alone = error(
            "determined-checkpoints-not-shared",
            f"Nothing shows that {folder} is shared: it has no other node's file, and no other "
            "agent's node has come this far in the run.",
            "Include one in the run, and see to its findings.",
        )
        raise RemoteError(State.BLOCKED, not_shared(folder, why) if marks else alone)


def _check_controller(master: Record, run: Iterable[Record]) -> None:
    """Find out now whether the controller reaches the master, since it drains agents later."""
    others = (each for each in _active(run) if each.name != master.name and each.verified)
    drains = (plan_cluster(each.node()).drains.get("join") for each in others)
    is_silent = facts_of(master.node()).sight.agents is None
    if is_silent or not any(each and NAME in each.schedulers for each in drains):
        return
    address = endpoint(master, cluster_of(master.node()).address)
    if failure := determined_api.reach(address).get("failure"):
        finding = error(
            "drain-impossible",
            f"The controller has to drain the agents, and does not reach their master at "
            f"{address['host']}:{address['port']}: {failure}",
            f"Open that port to the controller. {OR_COMMANDS}",
        )
        raise RemoteError(State.BLOCKED, finding)


class Accounts(Value):
    users: tuple[str, ...]
    failure: str = ""


class Notebook(Value):
    id: str = ""
    state: str = ""
    devices: tuple[str, ...] = ()
    exit_status: str = ""
    ended: bool = False
    failure: str = ""


class DeterminedStage(Stage):
    prepares = True

    def look(
        self, records: Mapping[str, Record], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        """The controller need not reach the master's port: the master's own node asks it."""
        in_run = any(each.settings.determined_master for each in records.values())
        return dict.fromkeys(records, model.Presence(master_in_run=in_run))

    def prepare(
        self, record: Record, round: int, run: Iterable[Record], call: RemoteCall
    ) -> Record:
        step = _first_round if round == 1 else _second_round
        return step(record, run, call)

    def check_ready(
        self, record: Record, phase: Phase, run: Iterable[Record], call: RemoteCall
    ) -> None:
        """Nothing is drained for a step that cannot succeed."""
        node, due = record.node(), join_step(record).start
        lead, cluster = lead_step(record), cluster_of(node)
        if phase == "lead" and lead and lead.cuts_off:
            ready = {each.name for each in _active(run) if each.verified}
            if behind := [name for name in cluster.awaited if name not in ready]:
                finding = error(
                    "determined-agents-left-behind",
                    f"The new master would lock out the agents of {host_ranges(behind)}, which "
                    "this run cannot change. The master was left as it is.",
                    "See to their findings, and run provision again.",
                )
                raise RemoteError(State.BLOCKED, finding)
        if phase == "lead" and lead and lead.master and facts_of(node).container(MASTER).is_public:
            _check_controller(record, run)
        if phase == "join" and due and due.agents:
            certificate, authority = start.credentials(record, run)
            if not (certificate or facts_of(node).is_certified):
                raise RemoteError(State.BLOCKED, needs_master(cluster))
            master = {"host": due.host, "port": due.port, "authority": authority}
            arguments = {"master": master, "version": due.version}
            limit = record.settings.survey_timeout
            start.succeeded(start.Started, call(determined_start.check_master, arguments, limit))

    def check(self, record: Record, call: RemoteCall) -> Iterator[Finding]:
        node = record.node()
        cluster, is_master = cluster_of(node), record.settings.determined_master
        agents = agents_of(node, cluster.name)
        names = [*([DATABASE, MASTER] if is_master else []), *(each.container for each in agents)]
        found = list(_check_containers(record, names, call))
        if is_master and not found:
            found += _check_master(record, call)
        if not has_error(found):
            found += (each for agent in agents for each in _check_agent(node, cluster, agent))
        has_slot_list = cluster.status is not None and cluster.status.agents is not None
        if agents and not has_error(found) and not has_slot_list:
            found += _check_reach(record, cluster, call)
        if is_master and not has_error(found):
            found += _check_notebook(record, call) if record.settings.determined_notebook else ()
            found.append(_dashboard(cluster))
        return iter(found)


def _check_containers(record: Record, names: list[str], call: RemoteCall) -> Iterator[Finding]:
    for name in names:
        state = facts_of(record.node()).container(name).state
        if state == "running":
            continue
        limit = record.settings.survey_timeout
        said = excerpt(str(call(determined.last_words, {"name": name}, limit))) if state else ""
        yield error(
            "determined-not-running",
            f"The container {name} is {state or 'missing'}. {said}".strip(),
            f"See `docker logs {name}`." if state == "restarting" else "Run provision.",
        )


def _check_master(record: Record, call: RemoteCall) -> Iterator[Finding]:
    settings, facts = record.settings, facts_of(record.node())
    port, status, master = settings.determined_port, facts.sight, facts.container(MASTER)
    if status.agents is None and not status.login_refused:
        yield unreachable(f"port {port}", status.failure)
        return
    arguments = {"master": endpoint(record)}
    blank = shaped(Accounts, call(determined_api.open_accounts, arguments, settings.survey_timeout))
    if blank.users:
        yield error(
            "determined-blank-password",
            f"Anyone can log in to Determined as {listed(blank.users, 'or')}, with no password.",
            "Run `det user change-password USER` for each, and keep admin's in "
            "provision_determined_admin_password.",
        )
    elif blank.failure:
        yield unreachable(f"port {port}", blank.failure)
    elif status.login_refused:
        yield error(
            "determined-login-refused",
            "Determined refuses provision_determined_admin_password, which it takes up only "
            "with a new database. No slots were checked.",
            "Set it to admin's present password, or run `det user change-password admin`.",
        )
    elif status.shares_password:
        yield error(
            "determined-shared-password",
            "The user `determined` has admin's password.",
            "Run provision: it gives that user a random one.",
        )
    elif master.is_public and not master.authority:
        yield error(
            "determined-plain-http",
            "Determined's master speaks plain HTTP on every address, and lets any agent join.",
            "Run provision on the whole cluster: several nodes get TLS, a lone one stays local.",
        )
    elif status.version != settings.determined_version:
        yield error(
            "determined-version-differs",
            f"The master runs Determined {status.version}, not {settings.determined_version}.",
            "Run provision. If that changes nothing, the image's tag is not its version.",
        )


def _check_agent(node: Node, cluster: Cluster, agent: Agent) -> Iterator[Finding]:
    if lack := lacks_gpus(node, cluster, agent):
        yield error("determined-no-gpu", lack, "Run provision: it makes the agent anew.")
        return
    if cluster.status is None or cluster.status.agents is None:
        return
    slots, kind = cluster.status.agents.get(agent.id), CUDA if agent.on_gpus else model.CPU
    count = sum(slot.type == kind for slot in slots or ())
    if count != agent.slots:
        yield error(
            "determined-slots-differ",
            f"Determined's master does not know the agent {agent.id}."
            if slots is None
            else f"Determined's master has {counted(count, 'slot')} of {kind} for the agent "
            f"{agent.id}, not {agent.slots}.",
            f"See `docker logs {agent.container}`, and whether the node reaches the master at "
            f"{master_host(cluster)}:{cluster.port}.",
        )
    elif any(slot.draining for slot in slots or ()):
        yield warning(
            "determined-slots-disabled",
            f"The agent {agent.id} takes no tasks: it has lost the master, or is being drained.",
            f"See `docker logs {agent.container}`, or run `det agent enable {agent.id}`.",
        )
    elif disabled := sum(not slot.enabled for slot in slots or ()):
        yield warning(
            "determined-slots-disabled",
            f"The agent {agent.id} has {counted(disabled, 'disabled slot')}.",
            f"Run `det agent enable {agent.id}`, unless that is meant.",
        )
    if agent.on_gpus and len({gpu.mig for gpu in node.facts.smi_gpus}) > 1:
        yield warning(
            "determined-slots-differ",
            "Only some of the node's GPUs are in MIG mode. Determined goes by the first, and "
            "cannot use the other kind.",
            "Give provision_mig a layout for every GPU, or for none.",
        )


def _check_reach(record: Record, cluster: Cluster, call: RemoteCall) -> Iterator[Finding]:
    """Only the master's node is sent the password that lists slots."""
    where = {"host": master_host(cluster), "port": cluster.port}
    arguments = {"master": where | {"authority": start.credentials(record, ())[1]}}
    answer = call(determined_api.reach, arguments, record.settings.survey_timeout)
    seen = shaped(model.MasterStatus, answer)
    if not seen.version:
        yield unreachable(f"{where['host']}:{cluster.port}", seen.failure)
        return
    yield warning(
        "determined-slots-unchecked",
        "The node's agents run and the master answers, but its list of slots was not seen.",
        f"Include {cluster.master} in the run, and see to its findings.",
    )


def _check_notebook(record: Record, call: RemoteCall) -> Iterator[Finding]:
    settings, agents = record.settings, facts_of(record.node()).sight.agents or {}
    slots = [slot for own in agents.values() for slot in own if slot.type == CUDA]
    if slots and not any(slot.enabled and not slot.busy for slot in slots):
        message = "JupyterLab was not tried: no GPU slot is free."
        yield warning("determined-notebook-skipped", message, "Verify again when one is.")
        return
    image = settings.determined_notebook_image
    config = {
        "description": "provision's check",
        "resources": {"slots": 1, "resource_pool": model.GPU_POOL},
        "idle_timeout": "10m",  # should this run be cut off
        **({"environment": {"image": image}} if image else {}),
    }
    seen = Notebook(failure="the cluster has no GPU slot")
    if slots:
        arguments = start.as_admin(record) | {"config": config}
        limit = settings.survey_timeout + settings.determined_timeout
        seen = shaped(Notebook, call(determined_api.try_notebook, arguments, limit))
    yield _notebook_finding(seen, settings.determined_timeout)


def _notebook_finding(seen: Notebook, timeout: int) -> Finding:
    cause, fix = seen.failure, f"See `det notebook logs {seen.id}`."
    if cause:
        fix = "Remove the cause and verify again."
        if seen.id and not seen.ended:
            fix = f"Run `det notebook kill {seen.id}`."
    elif seen.state == "STATE_TERMINATED":
        cause = f"it ended: {excerpt(seen.exit_status)}"
    elif seen.state != "STATE_RUNNING":
        cause = f"it was still in {seen.state} after {timeout} s"
        fix += " A large image needs a longer provision_determined_timeout."
    elif CUDA not in seen.devices:
        cause = "it was given no GPU"
    else:
        fix = "To skip this check, set provision_determined_notebook: false."
        return info("determined-notebook", "JupyterLab ran on a GPU, and was ended.", fix)
    return error("determined-notebook-failed", f"The JupyterLab check failed: {cause}", fix)


def _dashboard(cluster: Cluster) -> Finding:
    host = f"[{cluster.address}]" if ":" in cluster.address else cluster.address
    how = f"Its authority is {path_of(AUTHORITY)} on the node."
    if not cluster.public:
        tunnel = f"ssh -L {cluster.port}:{LOCAL}:{cluster.port} {cluster.address}"
        host, how = "localhost", f"{how} From another machine, run `{tunnel}` first."
    return info(
        "determined-dashboard",
        f"Determined's dashboard is at https://{host}:{cluster.port}/det/",
        f"Log in as admin, with provision_determined_admin_password. {how}",
    )


STAGE = DeterminedStage()
