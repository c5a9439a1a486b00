"""Whether the agents' nodes share the folder that Determined is told they share."""

from collections.abc import Iterator, Mapping

from provisioner.node.determined_checkpoints import owner
from provisioner.outcome import Finding, error
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms.base import Member
from provisioner.planning.platforms.determined_containers import agents_of, stem_of
from provisioner.planning.platforms.determined_model import Cluster, Sharing, facts_of
from provisioner.survey.determined import Folder
from provisioner.wording import excerpt, host_ranges

CHANGE = "determined-checkpoints"
# As `stat -f` names them. Such a folder is shared only if it is the one that the others mount.
LOCAL_FILE_SYSTEMS = ("btrfs", "ext2/ext3", "f2fs", "overlayfs", "tmpfs", "xfs", "zfs")


def _owners(folder: Folder) -> set[str]:
    return {owner(mark) for mark in folder.marks}


def advise(
    nodes: Mapping[str, Node], members: Mapping[str, Member], path: str
) -> dict[str, Sharing]:
    """For each surveyed node that has agents, unless no other node can have any."""
    folders = {
        name: facts_of(node).checkpoints.get(path, Folder())
        for name, node in nodes.items()
        if agents_of(node, name)
    }
    unseen = [each.settings for name, each in members.items() if name not in nodes]
    has_peers = len(folders) > 1 or any(each.determined_cpu_agents != 0 for each in unseen)
    if not (has_peers or any(each.determined_gpu_agent for each in unseen)):
        return {}
    owners = {name: _owners(folder) for name, folder in folders.items()}
    marked = [name for name in folders if stem_of(name) in owners[name]]
    local = {n: f.identity for n, f in folders.items() if f.file_system in LOCAL_FILE_SYSTEMS}
    advice = {}
    for name in folders:
        apart = [other for other in local if local[other] != local.get(name, local[other])]
        if not apart and folders[name].file_system:  # else its survey looked at another path
            apart = [other for other in marked if stem_of(other) not in owners[name]]
        is_proved = name in marked and (len(owners[name]) > 1 or not has_peers)
        advice[name] = Sharing(is_proved=is_proved, apart_from=host_ranges(apart))
    return advice


def not_shared(path: str, why: str) -> Finding:
    return error(
        "determined-checkpoints-not-shared",
        f"Determined takes {path} for shared, but {why}. A trial that resumes on another node "
        "would lose its checkpoints.",
        f"Mount one shared file system at {path} on each agent's node, and move what the folder "
        "holds there. Or name such a folder in provision_determined_checkpoints.",
    )


def refusals(node: Node, cluster: Cluster) -> Iterator[Finding]:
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
    draft.change(CHANGE, summary)
    return True
