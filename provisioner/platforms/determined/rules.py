"""What keeps Determined from being set up: bad input, and what a change would destroy."""

import re
from collections.abc import Iterator, Mapping

from provisioner.errors import Problem
from provisioner.node.platforms.determined import DATABASE, MASTER, PREFIX, VOLUME, owner
from provisioner.node.platforms.determined_tls import digest
from provisioner.outcome import Finding, error, warning
from provisioner.planning.containers.select import engine_in_use
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms import Member
from provisioner.platforms.determined.containers import agents_of, postgres_major, stem_of
from provisioner.platforms.determined.model import Cluster, Folder, Sharing, facts_of
from provisioner.versions import numbers
from provisioner.wording import excerpt, host_ranges, listed

# As `stat -f` names them. Such a folder is shared only if it is the one that the others mount.
LOCAL_FILE_SYSTEMS = ("btrfs", "ext2/ext3", "f2fs", "overlayfs", "tmpfs", "xfs", "zfs")
MOVE_DATABASE = (
    "To move a database, dump it with `pg_dump -U postgres -Fc determined` in its container. Once "
    f"provision has run, stop {MASTER}, run `dropdb -U postgres determined` and `pg_restore -U "
    f"postgres -C -d postgres` of the dump in {DATABASE}, and run provision again."
)
LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1")


def checkpoint_sharing(
    nodes: Mapping[str, Node], members: Mapping[str, Member], path: str
) -> dict[str, Sharing]:
    """Whether each node with agents shares the checkpoints. Empty if only one can have agents."""
    folders = {
        name: facts_of(node).checkpoints.get(path, Folder())
        for name, node in nodes.items()
        if agents_of(node, name)
    }
    unseen = [each.settings for name, each in members.items() if name not in nodes]
    has_peers = len(folders) > 1 or any(each.determined_cpu_agents != 0 for each in unseen)
    if not (has_peers or any(each.determined_gpu_agent for each in unseen)):
        return {}
    owners = {name: set(map(owner, folder.marks)) for name, folder in folders.items()}
    marked = [name for name in folders if stem_of(name) in owners[name]]
    local = {n: f.identity for n, f in folders.items() if f.file_system in LOCAL_FILE_SYSTEMS}
    constraints = {}
    for name in folders:
        apart = [other for other in local if local[other] != local.get(name, local[other])]
        if not apart and folders[name].file_system:  # else its survey looked at another path
            apart = [other for other in marked if stem_of(other) not in owners[name]]
        is_proved = name in marked and (len(owners[name]) > 1 or not has_peers)
        constraints[name] = Sharing(is_proved=is_proved, apart_from=host_ranges(apart))
    return constraints


def not_shared(path: str, why: str) -> Finding:
    return error(
        "determined-checkpoints-not-shared",
        f"Determined takes {path} for shared, but {why}. A trial that resumes on another node "
        "would lose its checkpoints.",
        f"Mount one shared file system at {path} on each agent's node, and move what the folder "
        "holds there. Or name such a folder in provision_determined_checkpoints.",
    )


def _check_checkpoints(node: Node, cluster: Cluster) -> Iterator[Finding]:
    if cluster.sharing is None:
        return
    folder = facts_of(node).checkpoints.get(cluster.checkpoints, Folder())
    if folder.failure:
        yield not_shared(cluster.checkpoints, f"it cannot be read here: {excerpt(folder.failure)}")
    elif others := cluster.sharing.apart_from:
        yield not_shared(cluster.checkpoints, f"it is not the same folder here as on {others}")


def plan_proof(cluster: Cluster, draft: Draft) -> bool:
    if cluster.sharing is None or cluster.sharing.is_proved:
        return False
    summary = f"Prove that {cluster.checkpoints} is shared, by an empty file from each agent's node"
    draft.change("determined-checkpoints", summary)
    return True


def address_of(master: Member) -> str:
    return master.settings.determined_address or master.address


def check_members(members: Mapping[str, Member]) -> Iterator[Problem]:
    masters = [name for name, each in members.items() if each.settings.determined_master]
    if len(masters) != 1:
        yield Problem(
            f"Determined has {len(masters)} masters: {host_ranges(masters)}."
            if masters
            else f"Determined has no master among {host_ranges(members)}.",
            "Set provision_determined_master: true on exactly one host that has the platform.",
        )
        return
    name, master = masters[0], members[masters[0]]
    settings = master.settings
    for secret in ("determined_admin_password", "determined_database_password"):
        if master.in_run and getattr(settings, secret) is None:
            yield Problem(
                f"{name}: provision_{secret} is not set, and has no default.",
                "Give it 8 characters or more, with a capital, a small letter and a digit, "
                "best from `ansible-vault encrypt_string`.",
            )
    if len(members) > 1 and LOOPBACK.fullmatch(address_of(master)):
        yield Problem(
            f"The other nodes cannot reach Determined's master at {address_of(master)}.",
            f"Set provision_determined_address on {name} to a name or address that stays.",
        )
    version = settings.determined_version
    if others := [n for n, each in members.items() if each.settings.determined_version != version]:
        yield Problem(
            f"{host_ranges(others)}: provision_determined_version is not the master's, {version}.",
            "Set it once, for the whole cluster.",
        )
    image = settings.determined_notebook_image
    bundled = {n: each.settings for n, each in members.items() if each.settings.bundle}
    lacking = [
        n for n, own in bundled.items() if not image or own.determined_notebook_image != image
    ]
    if settings.determined_notebook and lacking:
        yield Problem(
            f"{host_ranges(lacking)}: JupyterLab's image would be pulled, in spite of the bundle.",
            "Set provision_determined_notebook_image for the whole cluster, and bundle it.",
        )


def check_node(node: Node, cluster: Cluster) -> Iterator[Finding]:
    yield from _check_engine(node)
    yield from _check_others(node, cluster)
    yield from _check_checkpoints(node, cluster)
    is_master = node.settings.determined_master
    if is_master:
        yield from _check_database(node)
        yield from _check_lockout(node, cluster)
    can_join = cluster.authority is not None or facts_of(node).is_certified
    if agents_of(node, cluster.name) and not can_join:
        yield needs_master(cluster)
    if cluster.former_masters and (is_master or cluster.name in cluster.former_masters):
        yield error(
            "determined-master-moved",
            f"Determined's master and database are on {host_ranges(cluster.former_masters)}, "
            "which the inventory no longer names as the master.",
            "Name it again. Or move the database, and then run "
            f"`docker rm -f {MASTER} {DATABASE}` there.",
        )


def needs_master(cluster: Cluster) -> Finding:
    return error(
        "determined-certificate-missing",
        f"The node's agents need a certificate, which only {cluster.master} can sign.",
        f"Include {cluster.master} in the run, and see to its findings.",
    )


def cuts_off(node: Node, cluster: Cluster) -> bool:
    """Whether the new master has another port, address or authority than its agents know."""
    facts = facts_of(node)
    old = facts.container(MASTER)
    if old.spec is None:
        return False
    if old.ports and cluster.port not in old.ports:
        return True
    moves = cluster.address not in old.names if cluster.public else old.is_public
    return moves or old.authority != digest(facts.authority)


def _check_lockout(node: Node, cluster: Cluster) -> Iterator[Finding]:
    """Every agent has to move along with its master."""
    facts = facts_of(node)
    if not cuts_off(node, cluster):
        return
    known = {id for own in cluster.awaited.values() for id in own}
    own = f"{stem_of(cluster.name)}-cpu-"
    unknown = [
        id
        for id in facts.sight.agents or ()
        if id not in known and not id.startswith(own) and id != stem_of(cluster.name)
    ]
    if cluster.unsurveyed:
        whose, fix = f"of {cluster.unsurveyed}", "Run provision on the whole cluster at once."
    elif unknown:
        whose = listed(unknown)
        fix = "Stop each, and give its node the platform if it is to join again."
    else:
        return
    message = f"The new master would lock out the agents {whose}."
    yield error("determined-agents-left-behind", message, fix)


def _check_engine(node: Node) -> Iterator[Finding]:
    engine = engine_in_use(node)
    if engine != "docker":
        yield error(
            "determined-needs-docker",
            f"Determined runs its tasks in Docker, and this node's engine is {engine}.",
            "Set provision_engine: docker.",
        )
    elif failure := facts_of(node).failure:
        yield error(
            "determined-needs-docker",
            f"Docker runs, but did not show its containers and volumes: {excerpt(failure)}",
            "See `journalctl -u docker`, and run provision again.",
        )
    elif node.system is None and facts_of(node).containers is None:
        yield error(
            "determined-needs-docker",
            "Docker does not run on this node, and provision installs nothing on its system.",
            "Install and start Docker there.",
        )


def _check_others(node: Node, cluster: Cluster) -> Iterator[Finding]:
    """Containers that someone else made. Two agents would hand out each GPU twice."""
    offers_gpus = any(agent.on_gpus for agent in agents_of(node, cluster.name))
    others = {n: c for n, c in (facts_of(node).containers or {}).items() if c.spec is None}
    images = ["determined-master"] if node.settings.determined_master else []
    images += ["determined-agent"] if offers_gpus else []
    in_the_way = [
        name
        for name, each in others.items()
        if name.startswith(PREFIX) or (each.is_started and any(i in each.image for i in images))
    ]
    if in_the_way:
        rename = ", and rename it" if any(name.startswith(PREFIX) for name in in_the_way) else ""
        yield error(
            "determined-foreign",
            f"Docker has {listed(in_the_way)}, which provision did not make and will not replace.",
            f"Run `docker stop {' '.join(in_the_way)}`{rename}. {MOVE_DATABASE}",
        )
    elif node.settings.determined_master and facts_of(node).database is None:
        for name in (name for name, each in others.items() if "determined-master" in each.image):
            yield warning(
                "determined-foreign",
                f"The new master starts with an empty database, not with that of {name}, "
                "which is left as it is.",
                MOVE_DATABASE,
            )


def _check_database(node: Node) -> Iterator[Finding]:
    database, settings = facts_of(node).database, node.settings
    if database is None:
        return
    if database.postgres and database.postgres != (major := postgres_major(settings)):
        yield error(
            "determined-postgres-major",
            f"The volume {VOLUME} holds a database of PostgreSQL {database.postgres}, which "
            f"PostgreSQL {major} cannot open.",
            f"Set provision_determined_database_image to one of version {database.postgres}. Or "
            "move the database, and remove both containers and the volume after the dump. "
            f"{MOVE_DATABASE}",
        )
    if numbers(database.determined) > numbers(settings.determined_version):
        yield error(
            "determined-downgrade",
            f"Determined {database.determined} has run on the database, and "
            f"{settings.determined_version} cannot undo its migrations.",
            f"Set provision_determined_version: {database.determined} or later.",
        )
