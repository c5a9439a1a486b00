"""What can stand between a container and its devices: systemd, SELinux and the toolkit's config."""

from collections.abc import Iterator

from provisioner.outcome import Finding, warning
from provisioner.planning.containers.select import TITLES, engine_version, is_missing
from provisioner.planning.containers.toolkit import toolkit_release, uses_hook
from provisioner.planning.fleet.work import asks_the_runtime, has_gpus, has_gpus_flag
from provisioner.planning.model import Draft, Node
from provisioner.planning.units import LINKS_UNIT
from provisioner.steps import HEADER, File
from provisioner.survey.facts import Facts
from provisioner.survey.sections import DockerContainer
from provisioner.versions import numbers
from provisioner.wording import listed

LINKS_SERVICE = File(
    path=f"/etc/systemd/system/{LINKS_UNIT}",
    content=f"""{HEADER}[Unit]
Description=Link the NVIDIA devices in /dev/char, where systemd looks for a container's devices
After=provision-nvidia-devices.service nvidia-persistenced.service
Before=docker.service containerd.service crio.service podman-restart.service

[Service]
Type=oneshot
RemainAfterExit=yes
TimeoutStartSec=300
ExecStartPre=-/sbin/modprobe nvidia-uvm
# --create-all covers the devices that appear later, but fails in some releases.
ExecStart=-/usr/bin/nvidia-ctk system create-dev-char-symlinks --create-all
ExecStart=/usr/bin/nvidia-ctk system create-dev-char-symlinks

[Install]
WantedBy=multi-user.target
""",
)
DEVICES_BOOLEAN = "container_use_devices"
TOOLKIT_CONFIG = "/etc/nvidia-container-runtime/config.toml"


def is_hooked(node: Node, container: DockerContainer) -> bool:
    """Whether only the toolkit's hook, of which systemd knows nothing, lets it use its GPUs."""
    if container.privileged or any(path.startswith("/dev/nvidia") for path in container.devices):
        return False
    asks = has_gpus_flag(container) or asks_the_runtime(container)
    return asks and (container.has_hook or gpus_flag_uses_hook(node, container.runtime))


def in_systemd_cgroup(node: Node, container: DockerContainer) -> bool:
    """Whether systemd manages the container's cgroup.

    Under live-restore a container keeps its cgroup when Docker moves to another driver.
    """
    if container.in_scope is None:
        return node.facts.engines.docker.cgroup_driver != "cgroupfs"
    return container.in_scope


def gpus_flag_uses_hook(node: Node, runtime: str) -> bool:
    """A Docker that would serve --gpus through CDI falls back on the hook where CDI is off."""
    if runtime == "nvidia":
        return uses_hook(node)
    old = engine_version(node, "docker") < numbers(node.catalog.toolkit.docker_drops_hook)
    return old or node.facts.docker.config.cdi is False


def check_hooked(node: Node) -> Iterator[Finding]:
    docker = node.facts.engines.docker
    hooked = [each for each in docker.containers or () if is_hooked(node, each)]
    names = [each.name for each in hooked if in_systemd_cgroup(node, each)]
    is_cured = docker.cgroup_driver == "cgroupfs" or not any(
        gpus_flag_uses_hook(node, each.runtime) for each in hooked
    )
    if names and docker.cgroup_driver:
        cure = "" if uses_hook(node) else ", or with --runtime=nvidia beside --gpus"
        yield warning(
            "reload-strips-gpus",
            f"`systemctl daemon-reload` would take the GPUs from {listed(names, most=4)}, which "
            "got them through the toolkit's hook.",
            "Restart them when they may stop: what Docker starts now is safe."
            if is_cured
            else f"Start such containers with --device nvidia.com/gpu=all{cure}.",
        )


def unlinked_devices(facts: Facts) -> list[str]:
    return [path for path, linked in (facts.engines.device_links or {}).items() if not linked]


def plan_links(node: Node, engine: str, draft: Draft) -> tuple[File, ...]:
    """Returns the unit, if it is to be written and enabled."""
    facts = node.facts
    ours = LINKS_SERVICE.path in facts.own_files
    immune = engine == "docker" and facts.engines.docker.cgroup_driver == "cgroupfs"
    if (
        facts.engines.device_links is None
        or (immune and not ours)
        or () < toolkit_release(node, draft) < numbers(node.catalog.toolkit.first_linking)
    ):
        return ()
    unlinked = unlinked_devices(facts)
    # Loading the driver makes devices, and can give them new numbers.
    loads = bool(draft.loads_anew or draft.restart or not facts.driver.loaded)
    if not (unlinked or loads or ours):
        return ()  # newer drivers make the links themselves
    writes = bool(node.lacking(LINKS_SERVICE)) or not facts.unit(LINKS_UNIT).enabled
    if writes:
        draft.change("dev-char-boot", "Link the GPUs in /dev/char, now and at every boot")
    elif unlinked and not loads:
        draft.change("dev-char-links", "Link the GPUs in /dev/char")
    if unlinked and not (immune or is_missing(facts, engine)):
        draft.repair(
            "reload-strips-gpus",
            f"/dev/char has no link for {listed(unlinked, 'or', 3)}, so `systemctl daemon-reload` "
            "can take the GPUs from running containers.",
            "makes the links, which protect the containers that start after that",
        )
    if draft.loads_anew:
        draft.start.append(LINKS_UNIT)
    elif writes or unlinked or loads:
        draft.restart.append(LINKS_UNIT)
    return (LINKS_SERVICE,) if writes else ()


def survives_reload(node: Node) -> bool:
    """Whether all running containers are known to keep their GPUs. Only Docker's can be known."""
    facts, docker = node.facts, node.facts.engines.docker
    if docker.containers is None or facts.engines.other_containers:
        return False
    served = [
        each for each in docker.containers if has_gpus(each) and in_systemd_cgroup(node, each)
    ]
    hooked = any(is_hooked(node, container) for container in served)
    return not served or (_is_linked(facts) and not hooked)


def docker_is_immune(node: Node) -> bool:
    """Whether a container that Docker starts now keeps its GPUs through a reload of systemd."""
    docker = node.facts.engines.docker
    by_hook = gpus_flag_uses_hook(node, docker.default_runtime)
    return docker.cgroup_driver == "cgroupfs" or (_is_linked(node.facts) and not by_hook)


def _is_linked(facts: Facts) -> bool:
    return bool(facts.engines.device_links) and not unlinked_devices(facts)


def plan_selinux(node: Node, engine: str, draft: Draft) -> tuple[str, ...]:
    """Returns the booleans to turn on. SELinux itself is left as it is."""
    facts, selinux = node.facts, node.facts.engines.selinux
    if not selinux.enforcing or selinux.allows_devices or not _confines(facts, engine):
        return ()
    installs = is_missing(facts, engine)
    if selinux.allows_devices is None and not installs:
        return ()  # no policy for containers
    draft.change("selinux-devices", f"Turn on the SELinux boolean {DEVICES_BOOLEAN}")
    if not installs:
        message = f"SELinux denies {TITLES[engine]}'s containers the GPUs."
        draft.repair("selinux-denies-gpu", message, f"turns on {DEVICES_BOOLEAN}")
    return (DEVICES_BOOLEAN,)


def _confines(facts: Facts, engine: str) -> bool:
    """Docker and containerd label their containers only when told to."""
    engines = facts.engines
    if engine == "docker":
        return engines.docker.selinux
    state = engines.containerd if engine == "containerd" else engines.crio
    config = state and (state.live or state.config)
    return engine == "podman" or bool(config and config.selinux)


def check_cgroups(node: Node, engine: str, by_runtime: bool) -> Iterator[Finding]:
    """The hook needs no-cgroups under a rootless engine, and must not have it under root's."""
    engines = node.facts.engines
    hooks = engine == "docker" or (by_runtime and uses_hook(node))
    cdi = "Give containers their GPUs with --device nvidia.com/gpu=all, which works either way"
    if engines.no_cgroups and hooks:
        yield warning(
            "no-cgroups-conflict",
            f"{TOOLKIT_CONFIG} has no-cgroups = true, so root's {TITLES[engine]} denies containers "
            "the GPUs that the toolkit's hook adds.",
            f"{cdi}. If no one runs a rootless engine, set it to false.",
        )
    elif engines.rootless and not engines.no_cgroups:
        yield warning(
            "no-cgroups-conflict",
            "A rootless engine runs here, and its --gpus fails without no-cgroups = true, which "
            "would break root's.",
            f"{cdi}.",
        )
