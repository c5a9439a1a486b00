"""Docker: installed, running, and with the NVIDIA runtime and CDI in its live config."""

from collections.abc import Iterator
from typing import Any

from provisioner.node.containers.engines import EMBEDDING_UNITS
from provisioner.outcome import Disruption, Finding, error, info, warning
from provisioner.planning.containers import device_access, running, select
from provisioner.planning.containers.daemon import Daemon, name_missing_runtime, plan_daemon
from provisioner.planning.containers.toolkit import installed_toolkit
from provisioner.planning.model import Draft, Node
from provisioner.planning.packages.driver_parts import finishes_dpkg
from provisioner.planning.packages.manager import simulated_installs, system_of
from provisioner.planning.packages.site import proxy_url
from provisioner.planning.platforms import owns_pods
from provisioner.steps import Argv, ContainersStep
from provisioner.versions import numbers
from provisioner.wording import listed

MISSING = "Docker's daemon is installed, but the node has no `docker` command."
CGROUPFS = {"exec-opts": ["native.cgroupdriver=cgroupfs"]}
EXPOSED = "`systemctl daemon-reload` takes the GPUs from containers of `docker run --gpus`"
KUBELET_PLATFORMS = frozenset({"kubernetes", "wmlce"})
KUBELET_PROGRAMS = frozenset({"kubelet", "cri-dockerd"})
RUNTIME = {"path": "nvidia-container-runtime", "args": []}
PLAIN_TEST = ("--gpus", "all")
RUNTIME_TEST = ("--runtime=nvidia", "--gpus", "all")
CDI_TEST = ("--device", "nvidia.com/gpu=all")


def client_missing(fix: str) -> Finding:
    return error("docker-client-missing", MISSING, fix)


def _add_client(node: Node, draft: Draft) -> None:
    """Add the `docker` command to a new Docker, whose package may only recommend it."""
    needs = draft.needs
    for daemon, client in node.catalog.toolkit.docker_clients.items():
        has_client = client in needs.install or client in node.facts.packages
        if daemon in needs.install and not has_client:
            needs.query.append(client)
            if simulated_installs(node).get(daemon) in (node.offered(client) or ()):
                needs.install[client] = None


def _plan_client(node: Node, draft: Draft) -> None:
    """Give an installed Docker its `docker` command, which some distributions package apart."""
    facts, needs, clients = node.facts, draft.needs, node.catalog.toolkit.docker_clients
    if facts.engines.docker.client is not False:
        return
    by_hand = "Install the client from where dockerd came, or set provision_engine: none."
    daemon = next(filter(facts.version_of, clients), None)
    if daemon is None:
        draft.findings.append(client_missing(by_hand))
        return

    if clients[daemon] in facts.packages and finishes_dpkg(node):
        return  # which unpacks it again

    needs.query += (clients[daemon], daemon)
    package = daemon if node.offered(clients[daemon]) == () else clients[daemon]
    installed, offered = facts.version_of(package), node.offered(package)
    if installed and offered is not None and installed not in offered:
        draft.findings.append(client_missing(f"{package} {installed} is not offered. {by_hand}"))
        return
    matching = facts.version_of(daemon) if facts.version_of(daemon) in (offered or ()) else None
    needs.install[package] = installed or matching
    needs.reinstall = needs.reinstall or bool(installed)
    # The daemon's package restarts it.
    disruption = Disruption.RESTART if package == daemon else Disruption.NONE
    verb = "Reinstall" if installed else "Install"
    draft.change("docker-client", f"{verb} {package}, for the `docker` command", disruption)
    draft.repair("docker-client-missing", MISSING, f"installs {package}")


def _plan_cgroupfs(node: Node, installs: bool, draft: Draft) -> bool:
    """Returns whether Docker is to run with the cgroupfs driver.

    That keeps `systemctl daemon-reload` from taking the GPUs of `docker run --gpus` containers. The
    toolkit's hook allows them their devices without telling systemd, which then denies them again.
    Under cgroupfs, systemd does not manage a container's cgroup.
    """
    facts, docker = node.facts, node.facts.engines.docker
    exposed = docker.cgroup_driver == "systemd"
    known = installs or exposed or docker.configured_cgroup_driver is not None
    if not (known and device_access.gpus_flag_uses_hook(node, docker.default_runtime)) or (
        facts.windows and not facts.windows.systemd
    ):
        draft.findings += device_access.check_hooked(node)
        return False

    newer = f"move to Docker {node.catalog.toolkit.docker_drops_hook} or later"
    if _may_serve_a_kubelet(node):
        finding = info(
            "docker-cgroups-kept",
            f"{EXPOSED}. A kubelet may use this Docker, so its cgroup driver stays.",
            f"Start such containers with --device nvidia.com/gpu=all, or {newer}.",
        )
    elif option := _in_the_way(node):
        finding = warning(
            "docker-cgroups-kept",
            f"{EXPOSED}. Its cgroup driver stays, since dockerd runs with {option}.",
            f"Take that option away and run provision again, or {newer}.",
        )
    else:
        if exposed:
            draft.repair("reload-strips-gpus", f"{EXPOSED}.", "moves Docker to the cgroupfs driver")
        else:
            draft.findings += device_access.check_hooked(node)
        return True
    if exposed:
        draft.findings += [finding, *device_access.check_hooked(node)]
    return False


def _may_serve_a_kubelet(node: Node) -> bool:
    """A kubelet does not start with another cgroup driver than its engine's, and may be down."""
    facts, containerd = node.facts, node.facts.engines.containerd
    if facts.kubelet_endpoint:
        return "docker" in facts.kubelet_endpoint
    if containerd and containerd.embedded:
        return False
    return (
        facts.kubelet_endpoint is not None
        or not KUBELET_PROGRAMS.isdisjoint(facts.programs)
        or not KUBELET_PLATFORMS.isdisjoint(node.settings.platforms)
        or owns_pods(node)
        or any(unit.active or unit.enabled for unit in map(facts.unit, EMBEDDING_UNITS))
    )


def _in_the_way(node: Node) -> str:
    """The option of dockerd's that rules out a change of cgroup driver, if there is one.

    dockerd refuses exec-opts beside the flag, and a parent cgroup's limits can be systemd's.
    """
    docker = node.facts.engines.docker
    options = ("--exec-opt", "--cgroup-parent", "cgroup-parent")
    return next((name for name in options if name in (*docker.flags, *docker.keys)), "")


def plan_docker(node: Node, enable: tuple[str, ...], draft: Draft) -> ContainersStep | None:
    """`enable` are the toolkit's units, which the same role enables."""
    facts, docker = node.facts, node.facts.docker
    installs = plan_packages(node, draft)
    merge = _missing_config(node)
    draft.findings += [*_check(node, merge), *_check_repeats(node), *_check_proxy(node)]
    draft.findings += running.check_determined(node)
    if facts.docker_snap:
        return None  # its daemon has another unit and another config
    adds, details = bool(merge), facts.engines.docker
    cgroupfs, old = _plan_cgroupfs(node, installs, draft), details.configured_cgroup_driver
    if cgroupfs and old != "cgroupfs":
        merge |= CGROUPFS
    if merge:
        driver = "the cgroup driver cgroupfs" + (f" (in place of {old})" if old else "")
        names = {"runtimes": "the nvidia runtime", "features": "CDI", "exec-opts": driver}
        added = listed(names[key] for key in merge)
        draft.change("docker-config", f"Add {added} to {docker.config_path}")

    live = docker.daemon
    # Docker offers --gpus only if the toolkit's hook was there when it started.
    unregistered = live and (not installed_toolkit(node) or "nvidia" not in live.runtimes)
    if unregistered:
        name_missing_runtime(node, "Docker", draft)
    behind = bool(adds or unregistered or (live and uses_cdi(node) and not live.cdi))
    behind = behind or (cgroupfs and details.cgroup_driver == "systemd")
    step = plan_daemon(node, docker_daemon(node, installs), behind, enable, draft)
    if not (merge or step.acts):
        return None
    return step.model_copy(update={"config_path": docker.config_path, "merge": merge})


def docker_daemon(node: Node, installs: bool) -> Daemon:
    running, process = node.facts.docker.running, node.facts.engines.docker.process
    return Daemon("docker", "Docker", "docker.service", installs, running, process)


def plan_packages(node: Node, draft: Draft) -> bool:
    """The daemon and its client. Returns whether the daemon is installed anew."""
    if installs := select.is_missing(node.facts, "docker"):
        sets = system_of(node).release.docker_packages, node.catalog.systems.docker_ce_packages
        select.install_engine(node, "docker", *sets, draft)
        _add_client(node, draft)
    elif not node.facts.docker_snap:
        _plan_client(node, draft)
    return installs


def docker_tests(cdi: bool) -> dict[str, Argv]:
    return {"runtime": RUNTIME_TEST, "gpus": PLAIN_TEST} | ({"cdi": CDI_TEST} if cdi else {})


def uses_cdi(node: Node) -> bool:
    """An operator who turned CDI off, or who sets features by flag, is left in charge of it."""
    docker = node.facts.docker
    if select.engine_version(node, "docker") < numbers(node.catalog.toolkit.docker_reads_cdi):
        return False
    if docker.flag_features:
        return docker.daemon is not None and docker.daemon.cdi
    return docker.config.cdi is not False


def _missing_config(node: Node) -> dict[str, Any]:
    docker = node.facts.docker
    merge: dict[str, Any] = {}
    if "nvidia" not in (*docker.config.runtimes, *docker.flag_runtimes):
        merge["runtimes"] = {"nvidia": RUNTIME}
    version = select.engine_version(node, "docker")
    by_default = version >= numbers(node.catalog.toolkit.docker_defaults_to_cdi)
    if uses_cdi(node) and docker.config.cdi is None and not (by_default or docker.flag_features):
        merge["features"] = {"cdi": True}
    return merge


def check_answers(node: Node) -> Iterator[Finding]:
    if silence := node.facts.docker.silence:
        yield error(
            "docker-not-responding",
            f"Docker runs but does not answer: {silence}",
            "See `journalctl -u docker`. It must listen on its default socket.",
        )


def _check(node: Node, merge: dict[str, Any]) -> Iterator[Finding]:
    docker = node.facts.docker
    if node.facts.docker_snap:
        yield error(
            "docker-snap",
            "Docker is installed as a snap, which cannot see the driver's libraries.",
            "Save what you need from it, run `snap remove docker`, then provision again.",
        )
    yield from check_answers(node)
    if docker.config.error:
        yield error(
            "docker-config-conflict",
            f"{docker.config_path} cannot be read as Docker's config: {docker.config.error}.",
            "Correct the file. provision merges into it and never replaces it.",
        )
    elif docker.flag_runtimes and "runtimes" in merge:
        yield error(
            "docker-config-conflict",
            f"dockerd runs with --add-runtime, and may refuse runtimes in {docker.config_path}.",
            f"Move {listed(docker.flag_runtimes)} from the unit's command line into that file.",
        )


def _check_repeats(node: Node) -> Iterator[Finding]:
    """dockerd refuses a setting that it gets twice, even with equal values."""
    docker, details = node.facts.docker, node.facts.engines.docker
    keys = node.catalog.toolkit.docker_flag_keys
    flags = {keys.get(flag, flag.removeprefix("--")): flag for flag in details.flags}
    repeated = [f'"{key}" ({flag})' for key, flag in flags.items() if key in details.keys]
    if repeated:
        effect = "would not start again" if docker.running else "cannot start"
        yield error(
            "docker-config-conflict",
            f"Docker {effect}: {docker.config_path} and dockerd's flags both set "
            f"{listed(repeated)}.",
            "Take each out of the file, or off the command line in `systemctl cat docker`.",
        )


def _check_proxy(node: Node) -> Iterator[Finding]:
    own = node.facts.engines.docker.proxy
    if own and node.settings.proxy and own not in (node.settings.proxy, proxy_url(node.settings)):
        yield warning(
            "proxy-missing",
            f"{node.facts.docker.config_path} names another proxy, which Docker prefers to "
            "provision_proxy.",
            'Take "proxies" out of that file.',
        )
