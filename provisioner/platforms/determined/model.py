"""Determined's values: a node's facts, what it knows of its cluster, and the role's steps."""

import hashlib
import ipaddress
import json
import re
from typing import Annotated

from pydantic import AfterValidator, Field

from provisioner.planning.model import Node
from provisioner.steps import Argv, Login
from provisioner.survey.sections import Command
from provisioner.value import Value

CUDA, CPU = "TYPE_CUDA", "TYPE_CPU"
KILLED = 137
NAME = "determined"
GPU_POOL, CPU_POOL = "gpu", "cpu"


def _gateway(text: str) -> str:
    """Until its first restart, Docker can give only the subnet."""
    return str(ipaddress.IPv4Interface(text).ip + ("/" in text))


class Container(Value):
    image: str = ""
    state: str = ""
    spec: str | None = None
    """The digest of what provision made it from. None for someone else's."""
    ports: tuple[int, ...] = ()
    is_public: bool = False
    """Whether it listens on every address."""
    names: tuple[str, ...] = ()
    """The host names in a master's certificate."""
    authority: str = ""
    """The digest of the certificate that it trusts. Empty for one that speaks plain HTTP."""

    @property
    def is_started(self) -> bool:
        return self.state in ("running", "restarting")


class Database(Value):
    postgres: Annotated[str, Field(pattern=r"^[0-9.]*$")] = ""
    """The major version of its files."""
    determined: Annotated[str, Field(pattern=r"^[0-9.]*$")] = ""
    """The newest release that has run on it."""


class MasterConfig(Value):
    has_password: bool = False
    """Whether its database password is the setting's."""
    default_pool: str = ""
    authority: str = ""
    """The certificate that has signed its own."""


class Folder(Value):
    """The folder for checkpoints."""

    file_system: str = ""
    identity: str = ""
    """Its file system's id, and its inode."""
    marks: tuple[str, ...] = ()
    """The files by which nodes show that they share it."""
    failure: str = ""


class Slot(Value):
    type: str = ""
    enabled: bool = False
    busy: bool = False
    draining: bool = False


class MasterStatus(Value):
    """The master's answers."""

    version: str = ""
    agents: dict[str, tuple[Slot, ...]] | None = None
    failure: str = "it was not asked"
    """Why there are no `agents`."""
    login_refused: bool = False
    tasks: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By agent, the ids of its containers."""
    shares_password: bool = False
    """Whether the user `determined` has admin's."""


class DeterminedFacts(Value):
    containers: dict[str, Container] | None = None
    """None while Docker does not answer."""
    failure: str = ""
    """Why a Docker that runs did not."""
    desktop: bool = False
    bridge: Annotated[str, AfterValidator(_gateway)] | None = None
    """The node's address on the network that tasks get."""
    database: Database | None = None
    config: MasterConfig | None = None
    sight: MasterStatus = MasterStatus()
    """The master's status. Only the master's own node asks for it."""
    agent_smi: Command | None = None
    """`nvidia-smi -L` in the GPU agent's container."""
    checkpoints: dict[str, Folder] = Field(default_factory=dict)
    """By path."""
    authority: str = ""
    """The cluster's certificate, as the node has it."""
    is_certified: bool = False
    """Whether the node has a certificate for its agents."""

    def container(self, name: str) -> Container:
        return (self.containers or {}).get(name, Container())

    @property
    def agent_gpus(self) -> int | None:
        """None unless the GPU agent runs."""
        smi = self.agent_smi
        # A container that has just ended says nothing of GPUs.
        if smi is None or smi.status == KILLED or "Error response from daemon" in smi.stderr:
            return None
        return len(re.findall(r"^GPU \d+:", smi.stdout, re.MULTILINE))


class Sharing(Value):
    """What the surveys show of a node's folder for checkpoints."""

    is_proved: bool
    apart_from: str
    """The nodes whose folder is certainly another."""


class Cluster(Value):
    """What a node knows of the others."""

    name: str
    """The node's own, in the inventory."""
    master: str = ""
    """Empty where saved surveys are planned without the master's."""
    address: str = ""
    port: int = 0
    checkpoints: str = ""
    alone: bool = False
    """Whether the master is the only node."""
    public: bool = False
    """Whether it serves other machines."""
    authority: str | None = None
    """The digest of the master's authority. None if its node was not surveyed."""
    unsurveyed: str = ""
    """For the master: the nodes that this run knows nothing of."""
    sharing: Sharing | None = None
    """None where no other node can need this one's checkpoints."""
    has_gpus: bool | None = None
    """Whether any node offers one. None if that lies with a node which was not surveyed."""
    former_masters: tuple[str, ...] = ()
    status: MasterStatus | None = None
    """The master's, with only this node's agents. None if the master's node was not surveyed."""
    awaited: dict[str, dict[str, int]] = Field(default_factory=dict)
    """For the master: by node, the slots of each agent."""


class Exchange(Value):
    """What a node has made for the others in this run. All of it is public."""

    request: str = ""
    mark: str = ""
    authority: str = ""
    certificates: dict[str, str] = Field(default_factory=dict)
    """The master's answers to the requests, by node."""


class Presence(Value):
    master_in_run: bool
    """If the run is over for the master's node, the status that it gave is out of date."""
    exchange: Exchange | None = None


class Spec(Value):
    """A container to make anew."""

    name: str
    image: str
    options: Argv
    files: dict[str, str] = Field(default_factory=dict)
    """By path in the container, with placeholders for the passwords."""
    credentials: tuple[str, ...] = ()
    """The certificates and keys that it gets from the node."""
    login: Login | None = None
    pulls: bool = True
    spec: str = ""
    """A digest of the first four, which the container keeps as a label."""

    def with_digest(self) -> "Spec":
        text = json.dumps([self.name, self.image, self.options, self.files])
        return self.model_copy(update={"spec": hashlib.sha256(text.encode()).hexdigest()[:16]})


class LeadStep(Value):
    """Run Determined's database and master."""

    database: Spec | None
    """PostgreSQL's container, if it is to be made anew."""
    master: Spec | None
    """The master's container, if it is to be made anew."""
    postgres: str
    """PostgreSQL's major version."""
    database_password: str
    """The placeholder of PostgreSQL's password."""
    admin_password: str | None
    """The placeholder of admin's password, if the user `determined` may have it too."""
    version: str
    """Determined's version."""
    dump: str | None
    """The file to dump the database to, before it is migrated."""
    names: tuple[str, ...]
    """The host names for the master's certificate."""
    cuts_off: bool
    """Whether the agents that run now cannot join the new master."""
    timeout: int
    """How many seconds to wait for the database, and again for the master."""


class Agents(Value):
    agents: tuple[Spec, ...]
    remove: tuple[str, ...]
    host: str
    """Where the node itself reaches the master."""
    port: int
    version: str
    checkpoints: str


class JoinStep(Value):
    """Run Determined's agents."""

    start: Agents | None
    """The agents to make anew, and those to remove."""
    awaited: dict[str, dict[str, int]]
    """On the master: by node, the slots of each agent to wait for."""
    proves: bool
    """Whether the node has to show that it shares the checkpoints."""


def task_title(container: str) -> str:
    return f"the Determined task in container {container[:8]}"


def facts_of(node: Node) -> DeterminedFacts:
    return node.platform_facts(DeterminedFacts)


def cluster_of(node: Node) -> Cluster:
    cluster = node.platform_constraints(Cluster) or Cluster(name="node")
    presence = node.cluster(Presence)
    is_stale = presence is not None and not presence.master_in_run
    return cluster.model_copy(update={"status": None}) if is_stale else cluster
