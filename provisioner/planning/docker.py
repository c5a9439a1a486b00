"""Docker: installed, running, and with the NVIDIA runtime and CDI in its live config."""

from collections.abc import Iterator
from typing import Any

from provisioner.outcome import Finding, error, warning
from provisioner.planning.daemon import Daemon, name_missing_runtime, plan_daemon
from provisioner.planning.docker_cgroups import CGROUPFS, plan_cgroupfs
from provisioner.planning.docker_client import add_client, plan_client
from provisioner.planning.docker_containers import check_determined
from provisioner.planning.engine import (
    PACKAGES,
    engine_version,
    has_docker_snap,
    install_engine,
    is_missing,
)
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.site import proxy_url
from provisioner.planning.steps import Argv, ContainersStep
from provisioner.planning.toolkit import installed_toolkit
from provisioner.versions import numbers
from provisioner.wording import listed

UNIT = "docker.service"
ENGINE_PACKAGES = PACKAGES["docker"]
RUNTIME = {"path": "nvidia-container-runtime", "args": []}
PLAIN_TEST = ("--gpus", "all")
RUNTIME_TEST = ("--runtime=nvidia", "--gpus", "all")
CDI_TEST = ("--device", "nvidia.com/gpu=all")


def plan_docker(
    node: Node, system: System, enable: tuple[str, ...], draft: Draft
) -> ContainersStep | None:
    """`enable` are the toolkit's units, which the same role enables."""
    facts, docker = node.facts, node.facts.docker
    installs = plan_packages(node, system, draft)
    merge = _missing_config(node)
    draft.findings += [*_check(node, merge), *_check_repeats(node), *_check_proxy(node)]
    draft.findings += check_determined(node)
    if has_docker_snap(facts):
        return None  # its daemon has another unit and another config
    adds, details = bool(merge), facts.engines.docker
    cgroupfs, old = plan_cgroupfs(node, installs, draft), details.configured_cgroup_driver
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
    daemon = Daemon(
        "docker", "Docker", UNIT, installs, docker.running, facts.engines.docker.process
    )
    step = plan_daemon(node, daemon, behind, enable, draft)
    if not (merge or step.acts):
        return None
    return step.model_copy(update={"config_path": docker.config_path, "merge": merge})


def plan_packages(node: Node, system: System, draft: Draft) -> bool:
    """The daemon and its client. Returns whether the daemon is installed anew."""
    if installs := is_missing(node.facts, "docker"):
        sets = system.release.docker_packages, node.catalog.systems.docker_ce_packages
        install_engine(node, system, "docker", *sets, draft)
        add_client(node, draft)
    elif not has_docker_snap(node.facts):
        plan_client(node, draft)
    return installs


def docker_tests(cdi: bool) -> dict[str, Argv]:
    return {"runtime": RUNTIME_TEST, "gpus": PLAIN_TEST} | ({"cdi": CDI_TEST} if cdi else {})


def uses_cdi(node: Node) -> bool:
    """An operator who turned CDI off, or who sets features by flag, is left in charge of it."""
    docker = node.facts.docker
    if engine_version(node, "docker") < numbers(node.catalog.toolkit.docker_reads_cdi):
        return False
    if docker.flag_features:
        return docker.daemon is not None and docker.daemon.cdi
    return docker.config.cdi is not False


def _missing_config(node: Node) -> dict[str, Any]:
    docker = node.facts.docker
    merge: dict[str, Any] = {}
    if "nvidia" not in (*docker.config.runtimes, *docker.flag_runtimes):
        merge["runtimes"] = {"nvidia": RUNTIME}
    version = engine_version(node, "docker")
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
    if has_docker_snap(node.facts):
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
