"""Determined: PostgreSQL and the master on one node, and agents on any."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from provisioner.errors import Problem
from provisioner.node.platforms.determined import DATABASE, DUMPS, GPU_AGENT, MASTER
from provisioner.node.platforms.determined_start import DUMPS_KEPT
from provisioner.node.platforms.determined_tls import digest
from provisioner.outcome import Disruption, info
from provisioner.planning.containers.plan import plan_plain_docker
from provisioner.planning.containers.select import engine_in_use
from provisioner.planning.gpu import mig
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms import ClusterSteps, Member, Phase, Platform
from provisioner.platforms.determined import containers, model, rules
from provisioner.platforms.determined.containers import Agent, agents_of
from provisioner.platforms.determined.model import Cluster, Container, JoinStep, LeadStep, facts_of
from provisioner.settings import secrets
from provisioner.settings.model import Settings
from provisioner.steps import DrainStep
from provisioner.survey.journal import Scheduler
from provisioner.survey.raw import shaped
from provisioner.value import Value
from provisioner.wording import counted, duration, host_ranges, listed


class Determined(Platform):
    name = model.NAME
    steps: ClassVar[Mapping[Phase, type[Value]]] = {"lead": LeadStep, "join": JoinStep}

    def check_members(self, members: Mapping[str, Member]) -> Iterator[Problem]:
        return rules.check_members(members)

    def survey(self, settings: Settings) -> dict[str, Any]:
        master = {
            "port": settings.determined_port,
            "admin_password": secrets.DETERMINED_ADMIN,
            "database_password": secrets.DETERMINED_DATABASE,
        }
        return {
            "checkpoints": settings.determined_checkpoints,
            "master": master if settings.determined_master else None,
        }

    def parse(self, collected: object) -> Value:
        return shaped(model.DeterminedFacts, collected)

    def constrain(
        self, nodes: Mapping[str, Node], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        return dict(_clusters(nodes, members))

    def images(self, settings: Settings) -> tuple[str, ...]:
        names = []
        if settings.determined_master:
            names += [settings.determined_database_image, containers.image_of(settings, "master")]
        if settings.determined_gpu_agent or settings.determined_cpu_agents != 0:
            names.append(containers.image_of(settings, "agent"))
        if settings.determined_gpu_agent and settings.determined_notebook_image:
            names.append(settings.determined_notebook_image)
        return tuple(names)

    def plan_node(self, node: Node, driver: str | None, draft: Draft) -> None:
        if not node.facts.gpus and engine_in_use(node) == "docker":
            plan_plain_docker(node, draft, installable=not facts_of(node).desktop)

    def plan_cluster(self, node: Node, draft: Draft) -> ClusterSteps:
        cluster = model.cluster_of(node)
        draft.findings += rules.check_node(node, cluster)
        is_master, proves = node.settings.determined_master, rules.plan_proof(cluster, draft)
        drains: dict[Phase, DrainStep] = {}
        lead = _plan_master(node, cluster, draft, drains) if is_master else None
        start = _plan_agents(node, cluster, draft, drains)
        join = JoinStep(start=start, awaited=cluster.awaited, proves=proves)
        joins = start or cluster.awaited or proves
        _name_tasks(facts_of(node).sight if "lead" in drains else cluster.status, drains, draft)
        return ClusterSteps(lead=lead, join=join if joins else None, drains=drains, last=is_master)


def _drain(node: Node) -> DrainStep:
    """With `new_devices`, no later run resumes the node before the cluster's part is done."""
    by_commands = node.settings.drain_command and not node.settings.determined_master
    scheduler: Scheduler = "commands" if by_commands else "determined"
    return DrainStep(drains=True, schedulers=(scheduler,), new_devices=True)


def _after_drain(node: Node, whom: str) -> str:
    wait = f"waiting up to {duration(node.settings.drain_timeout)} for their tasks"
    return f", after draining {whom} and {wait}"


def _name_tasks(
    status: model.MasterStatus | None, drains: Mapping[Phase, DrainStep], draft: Draft
) -> None:
    tasks = [task for own in status.tasks.values() for task in own] if status and drains else []
    if tasks:
        message = f"The change has to wait for {listed(map(model.task_title, tasks))}."
        fix = "Allow more time with --drain-timeout, if need be."
        draft.findings.append(info("drain-waits", message, fix))


def _clusters(nodes: Mapping[str, Node], members: Mapping[str, Member]) -> dict[str, Cluster]:
    """What each surveyed node is told of the others."""
    name = next((name for name, each in members.items() if each.settings.determined_master), None)
    if name is None:
        return {each: Cluster(name=each) for each in nodes}
    master, agents = members[name], {each: agents_of(node, each) for each, node in nodes.items()}
    has_gpus = any(agent.on_gpus for own in agents.values() for agent in own)
    given, path = master.settings.determined_address, master.settings.determined_checkpoints
    common = Cluster(
        name=name,
        master=name,
        address=rules.address_of(master),
        port=master.settings.determined_port,
        checkpoints=path,
        alone=len(members) == 1,
        public=len(members) > 1 or bool(given and not rules.LOOPBACK.fullmatch(given)),
        authority=digest(facts_of(nodes[name]).authority) if name in nodes else None,
        has_gpus=has_gpus if has_gpus or len(nodes) == len(members) else None,
        former_masters=tuple(
            each
            for each, node in nodes.items()
            if each != name and any(facts_of(node).container(c).spec for c in (MASTER, DATABASE))
        ),
    )
    sharing = rules.checkpoint_sharing(nodes, members, path)
    status = facts_of(nodes[name]).sight if name in nodes else None
    clusters = {}
    for each in nodes:
        own = {"sharing": sharing.get(each), "status": status and _own_part(status, agents[each])}
        clusters[each] = common.model_copy(update={"name": each, **own})
    if name in nodes:
        awaited = {each: {a.id: a.slots for a in own} for each, own in agents.items() if own}
        unsurveyed = host_ranges(each for each in members if each not in nodes)
        more = {"awaited": awaited, "unsurveyed": unsurveyed}
        clusters[name] = clusters[name].model_copy(update=more)
    return clusters


def _own_part(status: model.MasterStatus, agents: list[Agent]) -> model.MasterStatus:
    known = status.agents
    own = known and {agent.id: known[agent.id] for agent in agents if agent.id in known}
    tasks = {agent.id: status.tasks[agent.id] for agent in agents if agent.id in status.tasks}
    return status.model_copy(update={"agents": own, "tasks": tasks})


def _is_current(found: Container, spec: model.Spec, authority: str | None = None) -> bool:
    """`authority` is the digest of the cluster's, if that is known."""
    trusts = not spec.credentials or authority in (None, found.authority)
    return found.is_started and found.spec == spec.spec and trusts


def _disruption(*found: Container) -> Disruption:
    is_alive = any(each.is_started or each.state == "paused" for each in found)
    return Disruption.RESTART if is_alive else Disruption.NONE


def _plan_master(
    node: Node, cluster: Cluster, draft: Draft, drains: dict[Phase, DrainStep]
) -> LeadStep | None:
    facts, settings = facts_of(node), node.settings
    database, master = containers.database_spec(node), containers.master_spec(node, cluster)
    old_database, old_master = facts.container(database.name), facts.container(master.name)
    new_database = not _is_current(old_database, database)
    has_password = facts.config and facts.config.has_password
    # Only a master that starts fills an empty database.
    before, version = facts.database and facts.database.determined, settings.determined_version
    is_current = _is_current(old_master, master, cluster.authority)
    new_master = not (is_current and has_password and before)
    drain = ""
    # Unless both run, no task is given out, and none could be waited for.
    if (new_database or new_master) and old_master.state == old_database.state == "running":
        drains["lead"], drain = _drain(node), _after_drain(node, "all its agents")
    if new_database:
        volume = "its" if facts.database else "a lasting"
        summary = f"Run Determined's database from {database.image}, on {volume} volume"
        draft.change("determined-database", summary + drain, _disruption(old_database))
    dump = f"{DUMPS}/before-{version}.dump" if facts.database and before != version else None
    if dump:
        summary = f"Dump Determined's database to {dump}, and keep the newest {DUMPS_KEPT} dumps"
        draft.change("determined-dump", summary)
    if new_master:
        summary = f"Run Determined's master {version} on port {settings.determined_port}"
        summary += "" if cluster.public else ", for this machine"
        summary += ", with TLS and only for its own agents"
        if before and before != version:
            summary += f", and migrate its database from {before}"
        draft.change("determined-master", summary + drain, _disruption(old_master))
    is_silent = facts.sight.agents is None
    resets_user = facts.sight.shares_password or (is_silent and (new_master or new_database))
    if resets_user:
        summary = "Give Determined's user `determined` a random password, if it has admin's"
        draft.change("determined-user", summary)
    if not (new_database or new_master or resets_user or is_silent):
        return None
    return LeadStep(
        database=database if new_database else None,
        master=master if new_master else None,
        postgres=containers.postgres_major(settings),
        database_password=secrets.DETERMINED_DATABASE,
        admin_password=secrets.DETERMINED_ADMIN if resets_user else None,
        version=settings.determined_version,
        dump=dump,
        names=containers.master_names(node, cluster),
        cuts_off=rules.cuts_off(node, cluster),
        timeout=settings.determined_timeout,
    )


def _plan_agents(
    node: Node, cluster: Cluster, draft: Draft, drains: dict[Phase, DrainStep]
) -> model.Agents | None:
    facts, agents, daemon = facts_of(node), agents_of(node, cluster.name), node.facts.docker.daemon
    by_runtime = not facts.desktop and (
        daemon is None or "nvidia" in daemon.runtimes or draft.plans("docker-restart")
    )
    due = {}
    for agent in agents:
        spec = containers.agent_spec(node, cluster, agent, by_runtime)
        found = facts.container(agent.container)
        lack = lacks_gpus(node, cluster, agent)
        if lack:
            draft.repair("determined-no-gpu", lack, "makes the agent anew, with all GPUs")
        is_current = found.is_started
        if cluster.master:
            is_current = _is_current(found, spec, cluster.authority)
        # An agent looks for its devices only when it starts.
        if lack or not is_current or (agent.on_gpus and draft.plans(mig.CHANGE)):
            due[agent] = spec
    wanted = {agent.container for agent in agents}
    own = (name for name, each in (facts.containers or {}).items() if each.spec)
    surplus = tuple(name for name in own if name.startswith(GPU_AGENT) and name not in wanted)
    replaced = [facts.container(agent.container) for agent in due]
    drain = ""
    if any(each.state == "running" for each in (*replaced, *map(facts.container, surplus))):
        drains["join"], drain = _drain(node), _after_drain(node, "the node's agents")
    if due:
        kinds = ["GPU agent" for agent in due if agent.on_gpus]
        if on_cpus := len(due) - len(kinds):
            kinds.append(counted(on_cpus, "CPU agent"))
        summary = f"Run Determined's {listed(kinds)}, version {node.settings.determined_version}"
        summary += ", with a certificate from the master"
        draft.change("determined-agents", summary + drain, _disruption(*replaced))
    if surplus:
        disruption = _disruption(*map(facts.container, surplus))
        draft.change("determined-agents-remove", f"Remove {listed(surplus)}{drain}", disruption)
    if not (due or surplus):
        return None
    return model.Agents(
        agents=tuple(due.values()),
        remove=surplus,
        host=containers.master_host(cluster),
        port=cluster.port,
        version=node.settings.determined_version,
        checkpoints=cluster.checkpoints,
    )


def lacks_gpus(node: Node, cluster: Cluster, agent: Agent) -> str | None:
    """What shows that a running GPU agent does not have the node's GPUs."""
    seen, gpus = facts_of(node).agent_gpus, len(node.facts.smi_gpus)
    if not (agent.on_gpus and gpus) or seen is None:
        return None
    if seen != gpus:
        has = counted(gpus, "GPU")
        return f"nvidia-smi in Determined's agent finds {seen} of the node's {has}."
    slots = ((cluster.status and cluster.status.agents) or {}).get(agent.id)
    if slots is not None and len(slots) != agent.slots:
        known = counted(len(slots), "slot")
        return f"Determined's master has {known} for the node, not {agent.slots}."
    return None


PLATFORM = Determined()
