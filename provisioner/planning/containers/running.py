"""What is wrong with the containers that run now. provision never recreates them."""

from collections.abc import Collection, Iterable, Iterator

from provisioner.node.platforms.determined import PREFIX as OWN_DETERMINED
from provisioner.outcome import Change, Finding, error, warning
from provisioner.planning.driver.busy import RELOAD
from provisioner.planning.fleet import work
from provisioner.planning.fleet.drain import RESUME
from provisioner.planning.model import Draft, Node, Plan
from provisioner.planning.platforms import owns_pods
from provisioner.steps import DrainStep
from provisioner.survey.facts import Facts
from provisioner.survey.journal import Scheduler
from provisioner.survey.sections import Container, DockerContainer
from provisioner.wording import listed

STALE = "container-driver-stale"
RESTART = "containers-restart"


def check_determined(node: Node) -> Iterator[Finding]:
    for agent in node.facts.engines.docker.containers or ():
        slots = agent.variables.get("DET_SLOT_TYPE")
        if "determined-agent" not in agent.image or slots in ("cpu", "none"):
            continue
        if "determined" in node.settings.platforms and agent.name.startswith(OWN_DETERMINED):
            continue  # its platform repairs it
        if lack := _agent_lacks(agent):
            yield warning(
                "determined-no-gpu",
                f"The Determined agent {agent.name} has {lack}, so it can offer only CPU slots.",
                "Start it again with --gpus all and NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
            )


def _agent_lacks(agent: DockerContainer) -> str:
    if not work.has_gpus(agent):
        return "no GPU request"
    # Capabilities in --gpus replace the variable, and a CDI device brings them all.
    asked = {name for request in agent.requests for name in request.capabilities} - {"gpu"}
    given = agent.variables.get("NVIDIA_DRIVER_CAPABILITIES") or "all"
    capabilities = asked or set(given.split(","))
    if "all" in capabilities or any(request.driver == "cdi" for request in agent.requests):
        return ""
    missing = [name for name in ("compute", "utility") if name not in capabilities]
    return f"no {listed(missing, 'or')} capability" if missing else ""


def plan_stale(facts: Facts, draft: Draft) -> None:
    """Report containers that have an earlier driver's libraries, where the loaded one stays.

    One that the run may restart counts as a repair, so that it does not block that run.
    """
    for container, finding in _stale(facts):
        is_left = container.is_in_pod or work.is_infrastructure(container)
        (draft.repairs if is_left else draft.findings).append(finding)


def check_stale(node: Node, plan: Plan, applying: bool) -> Iterator[Finding]:
    """Stale containers at verification, but for those that a platform is yet to recreate."""
    later = plan.cluster_changes if applying else ()
    for container, finding in _stale(node.facts):
        is_agent = work.is_infrastructure(container) and "determined-agents" in later
        is_platforms = container.is_in_pod and owns_pods(node) and later
        if not (is_agent or is_platforms or finding in plan.findings):
            yield finding


def _is_stale(container: Container, driver: str | None) -> bool:
    return driver is not None and container.driver not in ("", driver)


def _stale(facts: Facts) -> Iterator[tuple[Container, Finding]]:
    driver = facts.driver.loaded.version if facts.driver.loaded else None
    for each in facts.activity.gpu_containers:
        if _is_stale(each, driver):
            message = (
                f"The container {each.name} has the libraries of driver {each.driver}, and "
                f"{driver} is loaded, so it cannot use its GPUs."
            )
            yield each, error(STALE, message, _fix(each))


def _fix(container: Container) -> str:
    if container.is_in_pod:
        return "Delete its pod, so that it is made anew."
    how = f", as with `docker restart {container.name}`" if container.is_dockers else ""
    return f"Restart or stop it{how}."


def to_restart(
    containers: Iterable[Container], driver: str | None, schedulers: Collection[Scheduler]
) -> list[Container]:
    """The stale containers that are services, and not jobs, once these schedulers have drained."""

    def is_service(each: Container) -> bool:
        if each.is_in_pod:
            return bool({"kubernetes", "commands"} & set(schedulers))
        return work.is_infrastructure(each) and each.is_dockers

    return [each for each in containers if _is_stale(each, driver) and is_service(each)]


def plan_restart(node: Node, driver: str | None, draft: Draft) -> None:
    """Restart the services that a reload leaves stale. Call it after the drain is planned.

    A reboot restarts them by itself, as does a platform that owns them.
    """
    drain, loaded = draft.steps.get("drain"), node.facts.driver.loaded
    is_swapped = loaded is None or loaded.version == driver  # by a run that has not finished
    if not isinstance(drain, DrainStep) or draft.reboot_reasons or owns_pods(node):
        return
    if not to_restart(node.facts.activity.gpu_containers, driver, drain.schedulers):
        return
    what = "the containers that the drain leaves with the old driver's libraries"
    ids = [change.id for change in draft.changes]
    # Not a change of its own, or a pod that starts after the confirmation would stop the run.
    if RELOAD in ids and not is_swapped:
        reload = draft.changes[ids.index(RELOAD)]
        summary = f"{reload.summary}; then restart {what}"
        draft.changes[ids.index(RELOAD)] = reload.model_copy(update={"summary": summary})
    elif is_swapped and RESUME in ids and not drain.drains:
        draft.changes.insert(ids.index(RESUME), Change(id=RESTART, summary=f"Restart {what}"))
    else:
        return
    draft.activate(restarts_stale=True)
