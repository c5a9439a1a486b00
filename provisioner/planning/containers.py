"""GPUs in containers: the toolkit, the engine, the CDI spec and the test containers."""

from provisioner.outcome import Disruption
from provisioner.planning.docker import UNIT as DOCKER
from provisioner.planning.docker import docker_tests, plan_docker, uses_cdi
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.steps import ActivateStep, VerifyStep
from provisioner.planning.toolkit import installed_toolkit, plan_cdi, plan_toolkit


def plan_containers(
    node: Node, system: System, engine: str, driver: str | None, managed: bool, draft: Draft
) -> VerifyStep:
    """`driver` is the version that the node will have; `managed` says that provision keeps it."""
    if engine == "none":
        return VerifyStep(image=node.settings.test_image, tests={})
    refresh_units = plan_toolkit(node, system, draft)
    draft.steps["containers"] = plan_docker(node, system, refresh_units, draft)
    specs = plan_cdi(node, driver, bool(refresh_units) or managed, draft)
    draft.steps["activate"] = ActivateStep(restart=(), start=(), cdi_specs=specs) if specs else None
    if draft.reboot_reasons:
        draft.start.append(DOCKER)  # SSH comes back before Docker does
    return VerifyStep(image=node.settings.test_image, tests=docker_tests(uses_cdi(node)))


def unmanaged_tests(node: Node) -> VerifyStep:
    """For a node on which nothing is installed."""
    runs = node.facts.docker.daemon and node.settings.engine in ("auto", "docker")
    tests = docker_tests(cdi=False) if runs else {}
    return VerifyStep(image=node.settings.test_image, tests=tests)


def plan_reload(node: Node, draft: Draft) -> None:
    """Installing a package or enabling a unit reloads systemd."""
    facts, changes = node.facts, draft.changes
    enables = any(change.id in ("driver-boot", "docker-enable") for change in changes)
    if (
        (enables or draft.needs.install)
        and facts.runs_containers
        and facts.driver.loaded
        and installed_toolkit(node)
        and all(change.disruption is Disruption.NONE for change in changes)
    ):
        draft.change(
            "systemd-reload",
            "Let systemd reload, which can take the GPUs from running containers",
            Disruption.RESTART,
        )
