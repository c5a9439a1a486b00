"""Which of a node's processes and containers a change would end."""

import re
from collections.abc import Collection, Sequence

from provisioner.steps import Harm
from provisioner.survey.activity import Activity, Kind, parse_activity
from provisioner.survey.module import DAEMONS
from provisioner.survey.raw import Survey
from provisioner.survey.sections import Container, DockerContainer, RawActivity
from provisioner.value import Value

# Determined's service containers, as provision or `det deploy` names them.
SERVICES = re.compile(r"determined[-_](master|agent|db|fluent)")
DEVICE_PLUGIN = "nvidia-device-p"
GPU_HARMS = {"gpus", "gpu-containers", "new-gpu-containers"}


def has_gpus_flag(container: DockerContainer) -> bool:
    return any(
        request.driver == "nvidia" or (not request.driver and "gpu" in request.capabilities)
        for request in container.requests
    )


def asks_the_runtime(container: DockerContainer) -> bool:
    visible = container.variables.get("NVIDIA_VISIBLE_DEVICES", "")
    return container.runtime == "nvidia" and visible not in ("", "void", "none")


def has_gpus(container: DockerContainer) -> bool:
    by_cdi = any(request.driver == "cdi" for request in container.requests)
    return by_cdi or has_gpus_flag(container) or asks_the_runtime(container)


class Process(Value):
    pid: str
    name: str
    container: str | None = None

    def __str__(self) -> str:
        return f"the GPU process {self.name} (pid {self.pid})"


class Running(Value):
    """The work on a node, as `provisioner.node.work` reports it."""

    processes: tuple[Process, ...] = ()
    containers: tuple[Container, ...] = ()
    live_restore: bool = False
    activity: RawActivity = RawActivity()
    others: Activity = Activity()
    """`activity` without stock and background services. Set by `judged`."""
    sessions: tuple[str, ...] = ()
    """Descriptions of a platform's own sessions."""

    def judged(self, background: Sequence[str]) -> "Running":
        others = parse_activity(self.activity).without(background)
        return self.model_copy(update={"others": others})

    @property
    def names(self) -> list[str]:
        work = (*self.sessions, *self.containers, *self.processes, *self.others.work)
        return [str(each) for each in work]


def as_surveyed(survey: Survey, others: Activity) -> Running:
    """A survey does not show which container a process is in, nor whether live-restore is on."""
    found = survey.activity.containers if survey.activity else ()
    named = (
        Container(
            id=each.name, name=each.name, image=each.image, space="moby", has_gpus=has_gpus(each)
        )
        for each in survey.engines.docker.containers or ()
    )
    users = (Process(pid=str(pid), name=name) for pid, name in survey.module.holders)
    return Running(processes=tuple(users), containers=found or tuple(named), others=others)


def is_infrastructure(container: Container) -> bool:
    return bool(SERVICES.search(f"{container.name} {container.image}"))


def at_stake(
    running: Running, harms: Collection[Harm], pods_drained: bool, own_pods: bool
) -> Running:
    """The work that these harms would end. With `pods_drained`, only system pods are left."""
    users = [each for each in running.processes if each.name not in (*DAEMONS, DEVICE_PLUGIN)]
    in_use = {each.container for each in users}

    def is_harmed(container: Container) -> bool:
        on_gpus = container.has_gpus or container.id in in_use
        return (
            "containers" in harms
            or ("docker" in harms and container.is_dockers and not running.live_restore)
            or (on_gpus and ("gpus" in harms or "gpu-containers" in harms))
        )

    def is_job(container: Container) -> bool:
        if is_infrastructure(container):
            return False
        # Such a platform's sessions and services are pods alike. It may have a Docker of its own.
        if own_pods and (container.is_in_pod or (container.is_dockers and not container.image)):
            return container.id in in_use
        return not (pods_drained and container.is_in_pod)

    known = {each.id for each in running.containers}
    processes = tuple(each for each in users if "gpus" in harms and each.container not in known)
    # A Slurm job may take up a GPU or a container at any moment.
    kinds: tuple[Kind, ...] = ("slurm", "inhibitor", "job") if "processes" in harms else ("slurm",)
    named = {each.pid for each in processes}
    return Running(
        containers=tuple(each for each in running.containers if is_job(each) and is_harmed(each)),
        processes=processes,
        others=Activity(work=tuple(w for w in running.others.of(*kinds) if w.pid not in named)),
    )


def with_new_containers(stake: Running, exposed: Running, planned: Activity) -> Running:
    """Add the `exposed` containers that started after the survey, which the plan never saw."""
    known = {each.id for each in (*planned.gpu_containers, *stake.containers)}
    new = (each for each in exposed.containers if each.id not in known)
    return stake.model_copy(update={"containers": (*stake.containers, *new)})


def beyond_force(stake: Running) -> Running:
    """Work that --force never ends. While there is any, --force ends nothing at all."""
    return Running(others=Activity(work=stake.others.of("slurm", "inhibitor")))


def to_stop(running: Running, stake: Running, harms: Collection[Harm]) -> Running:
    """What --force has to end of `stake`. The change itself ends the rest."""
    in_use = {each.container for each in running.processes}
    # Without a reboot, a container that uses no GPU just now would stay up, and never get one.
    outlives = "containers" not in harms and not GPU_HARMS.isdisjoint(harms)
    containers = (c for c in stake.containers if c.id in in_use or (c.has_gpus and outlives))
    return Running(processes=stake.processes, containers=tuple(containers))
