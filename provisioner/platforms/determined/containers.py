"""The containers that a node of a Determined cluster is to run."""

import json
import re
from dataclasses import dataclass

from provisioner.node.containers.daemons import qualified, split_name
from provisioner.node.platforms import determined, determined_tls
from provisioner.node.platforms.determined import DATABASE, GPU_AGENT, MASTER, NETWORK
from provisioner.node.platforms.determined_api import LOCAL
from provisioner.node.platforms.determined_drain import CONFIG as AGENT_CONFIG
from provisioner.planning.containers.images import login_for
from provisioner.planning.model import Node
from provisioner.platforms.determined.model import CPU_POOL, GPU_POOL, Cluster, Spec, facts_of
from provisioner.settings import secrets
from provisioner.settings.model import Settings

DATA = "/var/lib/postgresql/data"
PASSWORD_FILE = "/etc/provision-password"
SOCKET = "/var/run/docker.sock"
MASTER_PORT = 8080
DESKTOP_HOST = "host.docker.internal"
# Docker's own policy needs no systemd. Agents log much, and Docker keeps all of it by default.
COMMON_OPTIONS = ("--restart=unless-stopped", "--log-driver=local")


@dataclass(frozen=True)
class Agent:
    container: str
    id: str
    """The name under which the master lists it."""
    slots: int
    on_gpus: bool = False


def image_of(settings: Settings, program: str) -> str:
    return f"{settings.determined_repository}/determined-{program}:{settings.determined_version}"


def postgres_major(settings: Settings) -> str:
    return split_name(settings.determined_database_image.partition("@")[0])[1].lstrip(":")[:2]


def gpu_slots(node: Node) -> int:
    """As the agent counts: if the first GPU is in MIG mode, only the instances."""
    gpus = node.facts.smi_gpus
    instances = sum(gpu.mig_devices for gpu in gpus) if gpus and gpus[0].mig else 0
    return instances or len(gpus)


def stem_of(name: str) -> str:
    return re.sub(r"[^\w.-]", "-", name, flags=re.ASCII)


def agents_of(node: Node, name: str) -> list[Agent]:
    settings, has_gpus = node.settings, bool(node.facts.gpus)
    stem, count = stem_of(name), settings.determined_cpu_agents
    numbers = range(1, 1 + (int(not has_gpus) if count is None else count))
    agents = [Agent(f"{GPU_AGENT}-cpu-{n}", f"{stem}-cpu-{n}", 1) for n in numbers]
    if has_gpus and settings.determined_gpu_agent:
        agents.insert(0, Agent(GPU_AGENT, stem, gpu_slots(node), on_gpus=True))
    return agents


def database_spec(node: Node) -> Spec:
    options = (
        f"--network={NETWORK}",
        f"--volume={determined.VOLUME}:{DATA}",
        "--shm-size=1g",
        *_variables(PGDATA=DATA, POSTGRES_DB="determined", POSTGRES_PASSWORD_FILE=PASSWORD_FILE),
    )
    files = {PASSWORD_FILE: secrets.DETERMINED_DATABASE}
    return _spec(node, DATABASE, node.settings.determined_database_image, options, files)


def master_spec(node: Node, cluster: Cluster) -> Spec:
    settings, pool = node.settings, _default_pool(node, cluster)
    # On a lone machine too: only by TLS can the master tell its agents from any local user's.
    security = {
        "initial_user_password": secrets.DETERMINED_ADMIN,
        "tls": {"cert": _inside(determined_tls.MASTER), "key": _inside(determined_tls.MASTER_KEY)},
    }
    config = {
        "port": MASTER_PORT,
        "telemetry": {"enabled": False},
        "db": {
            "host": DATABASE,
            "port": "5432",
            "name": "determined",
            "user": "postgres",
            "password": secrets.DETERMINED_DATABASE,
        },
        "security": security,
        "checkpoint_storage": {"type": "shared_fs", "host_path": settings.determined_checkpoints},
        # In one pool, a task that asks for a slot could be given a CPU.
        "resource_pools": [{"pool_name": GPU_POOL}, {"pool_name": CPU_POOL}],
        "resource_manager": {
            "type": "agent",
            "default_compute_resource_pool": pool,
            "default_aux_resource_pool": pool,
            "require_authentication": True,
            "client_ca": _inside(determined_tls.AUTHORITY),
        },
    }
    ports = f"{settings.determined_port}:{MASTER_PORT}"
    published = [ports] if cluster.public else [f"{each}:{ports}" for each in _own_addresses(node)]
    options = (f"--network={NETWORK}", *(f"--publish={each}" for each in published))
    # A new certificate comes only with a new container.
    options += (f"--label={determined.NAMES_LABEL}={','.join(master_names(node, cluster))}",)
    files = {determined.MASTER_CONFIG: json.dumps(config, indent=2)}
    credentials = (determined_tls.AUTHORITY, determined_tls.MASTER, determined_tls.MASTER_KEY)
    return _spec(node, MASTER, image_of(settings, "master"), options, files, credentials)


def _inside(name: str) -> str:
    return f"{determined.CONFIGS}/{name}"


def _own_addresses(node: Node) -> tuple[str, ...]:
    """Where a lone master listens, for agents and tasks. Docker Desktop relays both to loopback."""
    facts = facts_of(node)
    return (LOCAL, facts.bridge) if facts.bridge and not facts.desktop else (LOCAL,)


def master_names(node: Node, cluster: Cluster) -> tuple[str, ...]:
    outside = (cluster.address,) if cluster.public else ()
    return tuple(dict.fromkeys((*outside, "localhost", LOCAL, *_addresses(node, cluster))))


def _default_pool(node: Node, cluster: Cluster) -> str:
    config = facts_of(node).config
    if cluster.has_gpus is None and config:
        return config.default_pool
    return CPU_POOL if cluster.has_gpus is False else GPU_POOL


def agent_spec(node: Node, cluster: Cluster, agent: Agent, by_runtime: bool) -> Spec:
    """On the node's own network: the master reaches a task at the address of its agent."""
    for_agent, for_tasks = _addresses(node, cluster)
    options = (
        "--init",
        "--network=host",
        f"--volume={SOCKET}:{SOCKET}",
        # A new folder is made only along with an agent.
        f"--label={determined.CHECKPOINTS_LABEL}={cluster.checkpoints}",
        *_variables(
            DET_AGENT_ID=agent.id,
            DET_MASTER_HOST=for_agent,
            DET_MASTER_PORT=cluster.port,
            DET_CONTAINER_MASTER_HOST=for_tasks,
            DET_RESOURCE_POOL=GPU_POOL if agent.on_gpus else CPU_POOL,
            DET_SLOT_TYPE="cuda" if agent.on_gpus else "cpu",
        ),
    )
    if agent.on_gpus:
        options += ("--gpus=all", *_variables(NVIDIA_DRIVER_CAPABILITIES="compute,utility"))
        options += ("--runtime=nvidia",) if by_runtime else ()
        # Another layout has other devices, even if as many.
        options += (f"--label=provision.determined.mig={_mig_layout(node.settings)}",)
    else:
        options += _variables(NVIDIA_VISIBLE_DEVICES="void")  # the image asks for all
    image = image_of(node.settings, "agent")
    # The agent has no variables for its own certificate.
    names = {
        "master_cert": determined_tls.AUTHORITY,
        "client_cert": determined_tls.AGENT,
        "client_key": determined_tls.AGENT_KEY,
    }
    paths = {key: _inside(name) for key, name in names.items()}
    files = {AGENT_CONFIG: json.dumps({"security": {"tls": {"enabled": True, **paths}}}, indent=2)}
    return _spec(node, agent.container, image, options, files, tuple(names.values()))


def _mig_layout(settings: Settings) -> str:
    return json.dumps(settings.mig, sort_keys=True) if isinstance(settings.mig, dict) else "none"


def _addresses(node: Node, cluster: Cluster) -> tuple[str, str]:
    """The master's address for an agent, and for its tasks. A lone node never uses its own."""
    facts = facts_of(node)
    if not cluster.alone:
        return cluster.address, cluster.address
    if facts.desktop:
        return DESKTOP_HOST, DESKTOP_HOST
    return LOCAL, facts.bridge or LOCAL


def master_host(cluster: Cluster) -> str:
    """Where the node itself reaches the master."""
    return LOCAL if cluster.alone else cluster.address


def _variables(**values: object) -> tuple[str, ...]:
    return tuple(f"--env={name}={value}" for name, value in values.items())


def _spec(
    node: Node,
    name: str,
    image: str,
    options: tuple[str, ...],
    files: dict[str, str],
    credentials: tuple[str, ...] = (),
) -> Spec:
    """provision_registry_login is for the test image's registry, and is shown to no other."""
    registries = {qualified(each).partition("/")[0] for each in (image, node.settings.test_image)}
    return Spec(
        name=name,
        image=image,
        options=(*COMMON_OPTIONS, *options),
        files=files,
        credentials=credentials,
        login=login_for(node, "docker") if len(registries) == 1 else None,
        pulls=node.bundle is None,
    ).with_digest()
