"""The work on a node besides GPU processes and containers: all that is not a stock service."""

import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from provisioner.catalog.stock import load_stock
from provisioner.node.background import SCOPE
from provisioner.survey.module import DAEMONS
from provisioner.survey.raw import Survey
from provisioner.survey.sections import Container, RawActivity, RawProcess
from provisioner.survey.system import SCHEDULERS
from provisioner.value import Value

Kind = Literal["slurm", "inhibitor", "job", "service", "login"]
# These do not end by themselves, and lose nothing but time by an orderly reboot.
LASTING: tuple[Kind, ...] = ("service", "login")
# The cores that a service must keep busy to count as a job.
COMPUTING = 0.5


class Work(Value):
    kind: Kind
    title: str
    keys: tuple[str, ...] = ()
    """Its unit and its program, for provision_background_services."""
    pid: str = ""

    def __str__(self) -> str:
        return self.title


class Activity(Value):
    work: tuple[Work, ...] = ()
    gpu_containers: tuple[Container, ...] = ()

    def without(self, patterns: Sequence[str]) -> "Activity":
        patterns = [pattern.removesuffix(".service") for pattern in patterns]
        kept = (w for w in self.work if not any(fnmatch.filter(w.keys, p) for p in patterns))
        return self.model_copy(update={"work": tuple(kept)})

    def of(self, *kinds: Kind) -> tuple[Work, ...]:
        return tuple(each for each in self.work if each.kind in kinds)


def activity_of(survey: Survey) -> Activity:
    if survey.activity is None:
        return Activity(work=tuple(_by_name(survey.processes)))
    return parse_activity(survey.activity)


def parse_activity(raw: RawActivity) -> Activity:
    found = (*_inhibitors(raw), *_processes(raw), *_kernel_servers(raw.kernel_threads))
    work = {each.title: each for each in found}.values()
    return Activity(
        work=tuple(sorted(work, key=lambda each: each.kind in LASTING)),
        gpu_containers=tuple(each for each in raw.containers if each.has_gpus),
    )


def _inhibitors(raw: RawActivity) -> Iterator[Work]:
    if raw.inhibitors is None:
        yield Work(kind="inhibitor", title="an inhibitor that systemd-logind does not list")
    for each in raw.inhibitors or ():
        if "shutdown" in each.what.split(":") and each.mode.startswith("block"):
            title = f"the shutdown inhibitor of {each.name} (pid {each.pid}: {each.why})"
            yield Work(kind="inhibitor", title=title)


def _kernel_servers(names: Sequence[str]) -> Iterator[Work]:
    for title, threads in load_stock().kernel_servers.items():
        if found := tuple(filter(threads.match, names)):
            yield Work(kind="service", title=title, keys=found)


def _processes(raw: RawActivity) -> Iterator[Work]:
    """A job is named by its topmost process."""
    work = {each.pid: _work_of(each, raw) for each in raw.processes}
    parents = {each.pid: each.parent for each in raw.processes}
    jobs = {pid for pid, each in work.items() if each and each.kind not in LASTING}
    for pid, each in work.items():
        if each and (each.kind == "slurm" or jobs.isdisjoint(_ancestors(pid, parents))):
            yield each


def _ancestors(pid: str, parents: dict[str, str]) -> set[str]:
    found: set[str] = set()
    while pid in parents and (pid := parents[pid]) not in found:
        found.add(pid)
    return found


def _work_of(process: RawProcess, raw: RawActivity) -> Work | None:
    stock, name = load_stock(), process.name
    last = process.cgroup.rpartition("/")[2]
    unit = last.removesuffix(".service") if last.endswith(".service") else ""
    keys = (unit, name) if unit and not stock.launchers.match(unit) else (name,)
    if process.slurm_job is not None:
        title = f"the Slurm job {process.slurm_job}" if process.slurm_job else "a Slurm job"
        return Work(kind="slurm", title=title)
    if stock.hypervisors.match(name):
        title = f"the virtual machine {name} (pid {process.pid})"
        return Work(kind="job", title=title, keys=keys, pid=process.pid)
    if stock.processes.match(name) or name in SCHEDULERS or name in DAEMONS:
        return None
    if name == "sleep" and last.startswith(SCOPE):  # DKMS leaves one behind, for up to 3 s
        return None
    if stock.users.match(process.user):
        return None
    if process.prompt:
        return Work(kind="login", title=f"the login of {process.user}")
    origin = raw.units.get(last) if unit in keys else None
    if origin and origin != "transient" and stock.units.match(unit):
        return None
    if origin == "boot" and not process.cgroup.startswith("/user.slice/"):
        if _computes(last, raw):
            return Work(kind="job", title=f"the service {unit}, which is computing", keys=(unit,))
        return Work(kind="service", title=f"the service {unit}", keys=(unit,))
    title = f"the process {name} of {process.user} (pid {process.pid})"
    return Work(kind="job", title=title, keys=keys, pid=process.pid)


def _computes(unit: str, raw: RawActivity) -> bool:
    """A busy database never ends, and loses nothing by an orderly reboot."""
    own = (each.name for each in raw.processes if each.cgroup.endswith(f"/{unit}"))
    return raw.load.get(unit, 0) >= COMPUTING and not any(map(load_stock().servers.match, own))


def _by_name(names: Iterable[str]) -> Iterator[Work]:
    """For a saved survey that has only the processes' names."""
    stock, names = load_stock(), tuple(names)
    yield from _kernel_servers(names)
    for name in names:
        if name == "slurmstepd" and "slurmd" not in names:
            yield Work(kind="slurm", title="a Slurm job")
        elif stock.hypervisors.match(name) and name != "kvm":  # also a thread of the kernel
            yield Work(kind="job", title=f"the virtual machine {name}", keys=(name,))
        elif stock.servers.match(name):
            yield Work(kind="service", title=f"the service {name}", keys=(name,))
