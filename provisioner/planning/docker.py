"""Docker: installed, running, and with the NVIDIA runtime and CDI in its live config."""

from collections.abc import Iterator
from typing import Any

from provisioner.outcome import Disruption, Finding, error
from provisioner.planning.engine import has_docker
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.repositories import docker_repository
from provisioner.planning.steps import Argv, ContainersStep
from provisioner.planning.toolkit import installed_toolkit
from provisioner.versions import numbers
from provisioner.wording import listed

UNIT = "docker.service"
ENGINE_PACKAGES = ("docker-ce", "docker.io")
RUNTIME = {"path": "nvidia-container-runtime", "args": []}
RUNTIME_TEST = ("--runtime=nvidia", "--gpus", "all")
CDI_TEST = ("--device", "nvidia.com/gpu=all")


def plan_docker(
    node: Node, system: System, enable: tuple[str, ...], draft: Draft
) -> ContainersStep | None:
    """`enable` are the toolkit's units, which the same role enables."""
    facts, docker = node.facts, node.facts.docker
    unfinished = any(n in facts.packages and not facts.version_of(n) for n in ENGINE_PACKAGES)
    installs = unfinished or not has_docker(facts)
    if installs:
        _install(node, system, draft)

    merge = _missing_config(node)
    draft.findings.extend(_check(node, merge))
    if merge:
        names = {"runtimes": "the nvidia runtime", "features": "CDI"}
        added = listed(names[key] for key in merge)
        draft.change("docker-config", f"Add {added} to {docker.config_path}")

    daemon = docker.daemon
    # Docker offers --gpus only if the toolkit's hook was there when it started.
    behind = daemon is not None and (
        not installed_toolkit(node)
        or "nvidia" not in daemon.runtimes
        or (uses_cdi(node) and not daemon.cdi)
    )
    service = None
    if installs:
        service = "restarted"  # the package starts it, before its config is written
    elif not docker.running:
        service = "started"
        draft.change("docker-start", "Start Docker")
    elif merge or behind:
        service = "restarted"
        draft.change("docker-restart", "Restart Docker to load its config", Disruption.RESTART)

    unit = facts.unit(UNIT)
    if service and not installs and (unit.masked or not unit.exists):
        draft.findings.append(
            error(
                "docker-unit-unusable",
                f"Docker must be {service}, but {UNIT} is masked or missing.",
                "Unmask or install the unit, or set provision_engine: none.",
            )
        )
    if unit.exists and not (unit.enabled or unit.masked or installs):
        draft.change("docker-enable", "Start Docker at every boot")
        enable = (*enable, UNIT)
    if not (merge or service or enable):
        return None
    return ContainersStep(
        config_path=docker.config_path, merge=merge, enable=enable, service=service
    )


def docker_tests(cdi: bool) -> dict[str, Argv]:
    return {"runtime": RUNTIME_TEST} | ({"cdi": CDI_TEST} if cdi else {})


def uses_cdi(node: Node) -> bool:
    """An operator who turned CDI off, or who sets features by flag, is left in charge of it."""
    docker = node.facts.docker
    if _version(node) < numbers(node.catalog.toolkit.docker_reads_cdi):
        return False
    if docker.flag_features:
        return docker.daemon is not None and docker.daemon.cdi
    return docker.config.cdi is not False


def _version(node: Node) -> tuple[int, ...]:
    """Of the Docker that the node has or will get."""
    facts, offers = node.facts, node.offers
    simulations = offers.answer.simulations.values() if offers else ()
    versions = (
        *(each.installs.get(name) for each in simulations for name in ENGINE_PACKAGES),
        facts.docker.daemon.version if facts.docker.daemon else None,
        *map(facts.version_of, ENGINE_PACKAGES),
    )
    return numbers(next(filter(None, versions), ""))


def _install(node: Node, system: System, draft: Draft) -> None:
    if node.settings.docker_source == "docker":
        names, origin = node.catalog.systems.docker_ce_packages, "Docker's repository"
        draft.needs.repositories.append(docker_repository(node, system))
    else:
        names, origin = system.release.docker_packages, "the distribution"
        draft.needs.components += system.family.docker_components
    # Only recommended by Docker's packages, yet no pull works or container starts without them.
    extras = ["ca-certificates", *(["apparmor"] if node.facts.apparmor else [])]
    draft.needs.install |= {
        name: None for name in (*names, *extras) if not node.facts.version_of(name)
    }
    draft.change("docker-install", f"Install Docker from {origin}")


def _missing_config(node: Node) -> dict[str, Any]:
    docker = node.facts.docker
    merge: dict[str, Any] = {}
    if "nvidia" not in (*docker.config.runtimes, *docker.flag_runtimes):
        merge["runtimes"] = {"nvidia": RUNTIME}
    by_default = _version(node) >= numbers(node.catalog.toolkit.docker_defaults_to_cdi)
    if uses_cdi(node) and docker.config.cdi is None and not (by_default or docker.flag_features):
        merge["features"] = {"cdi": True}
    return merge


def _check(node: Node, merge: dict[str, Any]) -> Iterator[Finding]:
    docker = node.facts.docker
    if node.facts.docker_snap:
        yield error(
            "docker-snap",
            "Docker is installed as a snap, which cannot see the driver's libraries.",
            "Save what you need from it, run `snap remove docker`, then provision again.",
        )
    if docker.silence:
        yield error(
            "docker-not-responding",
            f"Docker runs but does not answer: {docker.silence}",
            "See `journalctl -u docker`. It must listen on its default socket.",
        )
    if docker.config.error:
        yield error(
            "docker-config-conflict",
            f"{docker.config_path} cannot be read as Docker's config: {docker.config.error}.",
            "Correct the file. provision merges into it and never replaces it.",
        )
    elif docker.flag_runtimes and "runtimes" in merge:
        yield error(
            "docker-config-conflict",
            f"dockerd runs with --add-runtime, and would refuse runtimes in {docker.config_path}.",
            f"Move {listed(docker.flag_runtimes)} from the unit's command line into that file.",
        )
