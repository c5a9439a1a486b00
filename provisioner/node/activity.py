"""A node's processes, containers and shutdown inhibitors. No command line leaves the node."""

import contextlib
import functools
import os
import pwd
import re
import time
from typing import Dict, Iterator, List, Optional, Set, Tuple

from provisioner.node import system, units
from provisioner.node.containers import daemons, docker
from provisioner.node.system import Json, listing, matches, pids, process_status, read, run

MONITORS = ("conmon", "containerd-shim")
SHELLS = ("ash", "bash", "csh", "dash", "fish", "ksh", "sh", "tcsh", "zsh")
DRIVER_FILES = re.compile(r"libcuda\.so|libnvidia-ml\.so|/nvidia-smi ")
DRIVER_VERSION = re.compile(r"/(?:libcuda|libnvidia-ml)\.so\.(\d{3}(?:\.\d+)+)")
# Flags of /proc/PID/stat.
FORKED_WITHOUT_EXEC, KERNEL_THREAD = 0x40, 0x200000
INHIBITORS = "/run/systemd/inhibit"
LOGIND = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
# A process counts as at least this many seconds old, so that its start-up is not taken for load.
LEAST_AGE = 10
SAMPLES = 5
QUOTED = r'"((?:[^"\\]|\\.)*)"'


class Table:
    """The live processes, read once."""

    def __init__(self) -> None:
        self.taken = time.monotonic()
        self.names: Dict[str, str] = {}
        self.parents: Dict[str, str] = {}
        self.flags: Dict[str, int] = {}
        self.asleep: Set[str] = set()
        self.cpu: Dict[str, Tuple[int, int]] = {}
        for pid in pids():
            name, fields = system.process_stat(pid)
            if len(fields) > 19 and fields[0] != "Z":
                self.names[pid] = name
                self.parents[pid], self.flags[pid] = fields[1], int(fields[6])
                if fields[0] == "S":
                    self.asleep.add(pid)
                # Its clock ticks with those of its ended children, and the tick of its start.
                self.cpu[pid] = sum(map(int, fields[11:15])), int(fields[19])
        self.monitors = {pid: _monitored(pid) for pid in self.named(*MONITORS)}

    def named(self, *names: str) -> List[str]:
        return [pid for pid, name in self.names.items() if name in names]

    def lineage(self, pid: str) -> List[str]:
        """The process, its parent, and so on."""
        found: List[str] = []
        while pid in self.parents and pid not in found:
            found.append(pid)
            pid = self.parents[pid]
        return found

    def container_of(self, pid: str) -> Optional[str]:
        return next((self.monitors[p]["id"] for p in self.lineage(pid) if p in self.monitors), None)


def _monitored(pid: str) -> Json:
    flags = ("-id", "-namespace", "-workdir", "-c", "--cid", "-n", "--name")
    given = {pair[0]: pair[1] for pair in daemons.options(daemons.words(pid)[1:], *flags)}
    id = given.get("-id") or given.get("-c") or given.get("--cid")
    id = id or os.path.basename(given.get("-workdir", "")) or pid
    name = given.get("-n") or given.get("--name") or id[:12]
    return {"id": id, "name": name, "space": given.get("-namespace", "")}


def containers(table: Table) -> List[Json]:
    """A container is found by its monitor, whichever engine or user has started it."""
    found: Dict[str, Json] = {}
    for pid, parent in table.parents.items():
        if parent in table.monitors:
            monitor = table.monitors[parent]
            container = found.setdefault(monitor["id"], dict(monitor, pids=[]))
            container["pids"].append(pid)
            mounts = read(f"/proc/{pid}/mountinfo") or ""
            if DRIVER_FILES.search(mounts):
                version = DRIVER_VERSION.search(mounts)
                container.update(has_gpus=True, driver=version.group(1) if version else "")
    # A connection would start a daemon that does not run.
    if table.monitors and table.named("dockerd"):
        with contextlib.suppress(*docker.UNUSABLE):
            for each in docker.ask("/containers/json"):
                own = found.setdefault(each["Id"], {"id": each["Id"], "pids": []})
                name = "".join((each["Names"] or [])[-1:]).lstrip("/")
                own.update(name=name, image=each["Image"], space="moby")
    return list(found.values())


def collect(table: Optional[Table] = None, watch: float = 0) -> Json:
    """`watch` is for how many seconds to measure the services' present load."""
    table = table or Table()
    threads = {pid for pid, flags in table.flags.items() if flags & KERNEL_THREAD}
    processes = list(_processes(table, threads))
    services: Dict[str, List[str]] = {}
    for each in processes:
        if each["cgroup"].endswith(".service"):
            services.setdefault(each["cgroup"].rpartition("/")[2], []).append(each["pid"])
    return {
        "processes": processes,
        "kernel_threads": sorted({re.split(r"[/\d]", table.names[pid])[0] for pid in threads}),
        "units": {name: _origin(name) for name in sorted(services)},
        "load": _load(table, services, watch),
        "containers": containers(table),
        "inhibitors": _inhibitors(),
    }


def _load(table: Table, services: Dict[str, List[str]], watch: float) -> Dict[str, float]:
    """Each service's busy cores: on average since its start, or just now if that is more."""
    second = os.sysconf("SC_CLK_TCK")
    now = time.clock_gettime(system.CLOCK_BOOTTIME) * second
    load = {
        name: sum(table.cpu[p][0] / max(now - table.cpu[p][1], LEAST_AGE * second) for p in own)
        for name, own in services.items()
    }
    if watch:
        lately = _watched(table, [pid for own in services.values() for pid in own], watch)
        load = {name: max(load[name], sum(lately[p] for p in services[name])) for name in load}
    return {name: round(cores, 1) for name, cores in load.items() if cores >= 0.1}


def _watched(table: Table, watched: List[str], seconds: float) -> Dict[str, float]:
    """On a crowded machine a process gets few ticks, but it is always ready to run."""
    ready, used = set(watched), {pid: table.cpu[pid][0] for pid in watched}
    for _ in range(SAMPLES):
        time.sleep(seconds / SAMPLES)
        ready = {pid for pid in ready if process_status(pid)[:1] == ["R"]}
    spent = {pid: sum(map(int, process_status(pid)[11:15])) - used[pid] for pid in watched}
    ticks = (time.monotonic() - table.taken) * os.sysconf("SC_CLK_TCK")
    return {pid: max(spent[pid] / ticks, float(pid in ready)) for pid in watched}


def _processes(table: Table, threads: Set[str]) -> Iterator[Json]:
    """Without those in containers, and those of provision itself."""
    scripts = {str(os.getpid())}.union(
        pid
        for pid, name in table.names.items()
        if "python" in name and daemons.words(pid)[1:2] == ["-IB"]
    )
    logins = {each for pid in scripts for each in table.lineage(pid)}
    for pid, name in table.names.items():
        lineage = table.lineage(pid)
        if pid in threads or pid in logins:
            continue
        if any(each in scripts or each in table.monitors for each in lineage):
            continue
        try:
            uid = os.stat(f"/proc/{pid}").st_uid
        except OSError:  # it has ended
            continue
        yield {
            "pid": pid,
            "parent": table.parents[pid],
            "name": name,
            "user": _user(uid),
            "cgroup": _cgroup(pid),
            "prompt": name in SHELLS and _is_at_prompt(table, pid),
            "slurm_job": _slurm_job(pid) if name == "slurmstepd" else None,
        }


@functools.lru_cache(maxsize=None)
def _user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _cgroup(pid: str) -> str:
    """In systemd's hierarchy, down to the service if there is one."""
    paths = re.findall(r"(?m)^\d+:(?:name=systemd)?:(.*)", read(f"/proc/{pid}/cgroup") or "")
    return re.sub(r"(.*\.service)/.*", r"\1", max(paths, key=len, default=""))


def _is_at_prompt(table: Table, pid: str) -> bool:
    """Whether a shell is interactive, and runs no loop of its own."""
    return (
        pid in table.asleep
        and not table.flags[pid] & FORKED_WITHOUT_EXEC
        and all(word.startswith("-") for word in daemons.words(pid)[1:])
        and (system.link_target(f"/proc/{pid}/fd/0") or "").startswith(("/dev/pts/", "/dev/tty"))
    )


def _slurm_job(pid: str) -> Optional[str]:
    """Its title is `slurmstepd: [4711.batch]`. `slurmstepd infinity` only keeps a cgroup alive."""
    title = read(f"/proc/{pid}/cmdline") or ""
    job = re.search(r"\[(\w+)[.:]", title)
    if job:
        return job.group(1)
    return None if "infinity" in title else ""


def _origin(unit: str) -> str:
    """What starts a service, from its files: to ask systemd would double a survey's time."""
    if os.path.exists(f"/run/systemd/transient/{unit}"):
        return "transient"
    stem = unit[: -len(".service")]
    if any(os.path.exists(f"{folder}/{stem}.timer") for folder in units.FOLDERS):
        return "timer"
    own = "/etc/systemd/system"
    is_sites = os.path.isfile(f"{own}/{unit}") and not os.path.islink(f"{own}/{unit}")
    if is_sites and not matches(f"{own}/*/{unit}", f"{own}/{stem}.socket"):
        return "hand"
    return "once" if units.runs_to_completion(unit) else "boot"


def _inhibitors() -> Optional[List[Json]]:
    """None if logind has some but does not list them. `who`, often a command line, is left out."""
    if not listing(INHIBITORS):
        return []
    answer = run(["busctl", "call", *LOGIND, "ListInhibitors"])
    if answer["status"] != 0:
        return None
    found = re.findall(rf"{QUOTED} {QUOTED} {QUOTED} {QUOTED} \d+ (\d+)", answer["stdout"])
    return [
        {"what": what, "why": why[:200], "mode": mode, "pid": pid, "name": system.process_name(pid)}
        for what, _, why, mode, pid in found
    ]
