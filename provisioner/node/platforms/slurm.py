"""Slurm: this host's daemons and files, what the controller says of it, and a test job."""

import itertools
import os
import re
from typing import Dict, Iterable, Iterator, List, Optional, Set, Tuple

from provisioner.node import smi, system
from provisioner.node.system import Json, link_target, matches, process_name, read, run

INCLUDE = re.compile(r"include\s+(\S+)", re.IGNORECASE)
CLUSTER = re.compile(r"(?i)(?<!\S)ClusterName ?= ?(\S+)")
COMMENT = re.compile(r"(?<!\\)#.*")
SETTING = re.compile(r"(?i)(?<!\S)(?:ClusterName|ControlMachine|GresTypes|SlurmctldHost) ?= ?\S*")
CONFS = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/opt/slurm/etc/slurm.conf",
)
CACHED = "/run/slurm/conf/slurm.conf"
# Only these lines leave the host: others hold the passwords of databases.
SHOWN = r"(ClusterName|GresTypes|PluginDir) "
# Nor do a node's Comment and Extra, or what follows the first line of its Reason.
OF_NODE = r"\s*(NodeName|Gres|GresUsed|State|Partitions|Reason)=|Node \S+ not found"
DEADLINE = 15
JOB = 'echo "GPUS=$SLURM_STEP_GPUS" && exec nvidia-smi -L'


class SlurmError(Exception):
    pass


def text_of(path: str) -> Optional[str]:
    """Byte for byte, whatever the encoding of its comments."""
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return None


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _statements(text: str) -> Iterator[Tuple[str, str]]:
    """Each line without its comments and with its continuations joined, and as it is written."""
    said = written = ""
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        said, written = said + COMMENT.sub("", line).rstrip(), written + line
        if said.endswith("\\"):
            said = said[:-1]
        else:
            yield " ".join(said.split()), written
            said = written = ""
    if written:
        yield " ".join(said.split()), written


def told(line: str) -> List[str]:
    """What of a line of slurm.conf may leave the host. A password can stand beside a setting."""
    return [line] if re.match(r"(?i)NodeName ?=", line) else SETTING.findall(line)


def by_file(lines: Iterable[Tuple[str, str]]) -> List[Tuple[str, str]]:
    """The lines that follow each other in one file, as one text: a cluster has thousands."""
    files = itertools.groupby(lines, lambda line: line[0])
    return [(file, "\n".join(line for _, line in alike)) for file, alike in files]


class Tree:
    """The files in the folder of one slurm.conf, by the names that Include gives them."""

    def __init__(self, conf: str) -> None:
        self.conf = conf
        self.cluster = ""
        self.edited: Dict[str, str] = {}

    def path(self, name: str) -> str:
        return self.conf if name == "slurm.conf" else os.path.join(os.path.dirname(self.conf), name)

    def text(self, name: str) -> str:
        return self.edited[name] if name in self.edited else text_of(self.path(name)) or ""

    def lines(self, name: str, within: Tuple[str, ...] = ()) -> Iterator[Tuple[str, str]]:
        """In the order that Slurm reads them, each with the name of its file."""
        for line, _ in _statements(self.text(name)):
            included, cluster = INCLUDE.match(line), CLUSTER.search(line)
            self.cluster = cluster.group(1).lower() if cluster else self.cluster
            if included:
                other = included.group(1).replace("%c", self.cluster)
                if other in within or not os.path.isfile(self.path(other)):
                    raise SlurmError(f"{self.path(name)} includes {other}, which cannot be read")
                yield from self.lines(other, (*within, name))
            elif line:
                yield name, line

    def edit(self, edits: List[Json]) -> None:
        """In memory. An edit that is there already, as on a shared file system, is passed over."""
        files: Dict[str, List[Json]] = {}
        for edit in edits:
            files.setdefault(edit["file"], []).append(edit)
        for name, own in files.items():
            self._edit(name, own)

    def _edit(self, name: str, edits: List[Json]) -> None:
        parts: Dict[int, str] = {}
        places: Dict[str, Set[int]] = {}

        def put(place: int, text: str) -> None:
            parts[place] = text
            for line, _ in _statements(text):
                for each in (line, *told(line)):
                    places.setdefault(each, set()).add(place)

        before = self.text(name)
        for _, written in _statements(before):
            put(len(parts), written)
        for edit in edits:
            old, new = edit["old"], edit["new"]
            if old in places:
                for place in places.pop(old):
                    put(place, _replaced(parts[place], old, new))
            elif not all(line in places for line in new):
                if old:
                    raise SlurmError(f"{self.path(name)} has changed since the survey")
                last = parts.get(len(parts) - 1)
                start = "\n" if last and not last.endswith("\n") else ""
                put(len(parts), start + "".join(line + "\n" for line in new))
        after = "".join(parts[place] for place in range(len(parts)))
        if after != before:
            self.edited[name] = after


def _replaced(text: str, old: str, new: List[str]) -> str:
    return "".join(
        _in_place_of(written, [line.replace(old, each) for each in new])
        if old in (line, *told(line))
        else written
        for line, written in _statements(text)
    )


def _in_place_of(written: str, new: List[str]) -> str:
    comment = " ".join(each.strip() for each in COMMENT.findall(written))
    first = " ".join(filter(None, [*new[:1], comment]))
    return "".join(line + "\n" for line in [first, *new[1:]] if line)


class Host:
    """Slurm as it is set up here, even if slurmd does not run."""

    def __init__(self, conf: Optional[str], name: Optional[str]) -> None:
        named = system.pids_named("slurmctld", "slurmd")
        own_pids = (pid for pid in named if system.shares_namespace(pid, "pid"))
        self.daemons = {process_name(pid): pid for pid in own_pids}
        slurmd, slurmctld = self._start("slurmd"), self._start("slurmctld")
        server = _option(slurmd, "--conf-server")
        given = [_option(each, "-f|SLURM_CONF") for each in (slurmctld, slurmd)]
        own = CONFS if "slurmctld" in self.daemons or not server else ()
        places = [conf] if conf else [*given, *own, CACHED]
        self.conf = next((path for path in places if path and os.path.isfile(path)), None)
        self.configless = self.conf == CACHED or bool(server and not self.conf and not conf)
        self.env = {"SLURM_CONF": self.conf} if self.conf else {}
        if server:
            self.env["SLURM_CONF_SERVER"] = server
        self.name = name or _option(slurmd, "-N")

    def _start(self, daemon: str) -> str:
        """The options and variables that it was started with, or would be."""
        if daemon in self.daemons:
            paths = [f"/proc/{self.daemons[daemon]}/{each}" for each in ("cmdline", "environ")]
        else:
            paths = [f"/etc/default/{daemon}", f"/etc/sysconfig/{daemon}"]
        text = "\n".join(read(path) or "" for path in paths).replace("\0", "\n")
        return re.sub(r"(?m)^[ \t]*#.*", "", text)

    def program(self, name: str) -> str:
        """A Slurm that was built from source is often on no search path."""
        daemons = (link_target(f"/proc/{pid}/exe") or "" for pid in self.daemons.values())
        prefixes = [os.path.dirname(os.path.dirname(each)) for each in (*daemons, self.conf or "")]
        places = (f"{each}/{folder}/{name}" for each in prefixes for folder in ("bin", "sbin"))
        return next((path for path in places if os.path.isfile(path)), name)

    def scontrol(self, *arguments: str, deadline: float = DEADLINE) -> Json:
        answer = run([self.program("scontrol"), *arguments], deadline, self.env)
        return dict(answer, stderr=unquoted(answer["stderr"]))

    def node(self, name: str) -> Json:
        return _only(OF_NODE, self.scontrol("--details", "show", "node", name))


def unquoted(said: str) -> str:
    """Slurm repeats a line that it cannot parse, password and all."""
    return re.sub(r"(Parse error in file \S+ line \d+):.*", r"\1", said)


def _option(text: str, names: str) -> Optional[str]:
    found = re.search(rf"""(?:^|[\s"'=])(?:{names})[\s=]*["']?([^\s"']+)""", text)
    return found.group(1) if found else None


def _only(wanted: str, answer: Json) -> Json:
    lines = answer["stdout"].splitlines(keepends=True)
    return dict(answer, stdout="".join(line for line in lines if re.match(wanted, line)))


def collect(survey: Json, conf: Optional[str] = None, name: Optional[str] = None) -> Json:
    host = Host(conf, name)
    known = bool(host.conf or host.configless)
    live = _only(SHOWN, host.scontrol("show", "config")) if known else None
    answers = bool(live and live["status"] == 0)
    names = [host.name] if host.name else []
    if answers and not names:
        names = host.scontrol("show", "aliases")["stdout"].split()
    plugins = re.search(r"PluginDir *= (\S+)", live["stdout"] if live else "")
    folders = plugins.group(1).split(":") if plugins else []
    return {
        "hostname": os.uname().nodename,
        "daemons": sorted(host.daemons),
        "version": host.scontrol("--version")["stdout"],
        "conf": host.conf,
        "configless": host.configless,
        "live": live,
        "names": names,
        "node": host.node(names[0]) if answers and len(names) == 1 else None,
        "plugins": [os.path.basename(p) for each in folders for p in matches(f"{each}/gpu_*.so")],
        "smi": _instances(survey["smi"]["stdout"]) if survey["smi"] else None,
        "listing": smi.ask(survey, "-L") if survey["smi"] else None,
        "capabilities": _capabilities(),
        **_files(host.conf),
    }


def _files(conf: Optional[str]) -> Json:
    if conf is None:
        return {"slurm": [], "gres": [], "cgroup": [], "unreadable": None}
    tree = Tree(conf)
    try:
        said = ((file, each) for file, line in tree.lines("slurm.conf") for each in told(line))
        return {
            "slurm": by_file(said),
            "gres": by_file(tree.lines("gres.conf")),
            "cgroup": [line for _, line in tree.lines("cgroup.conf")],
            "unreadable": None,
        }
    except (SlurmError, OSError) as failure:
        return dict(_files(None), unreadable=str(failure))


def _instances(report: str) -> str:
    """What names a GPU's device files, in the order of nvidia-smi's report."""
    devices = re.sub(r"(?s)<processes>.*?</processes>", "", report)
    tags = r"<gpu id=[^>]*>|<(?:current_mig|minor_number|gpu_instance_id|compute_instance_id)>[^<]*"
    return "\n".join(re.findall(tags, devices))


def _capabilities() -> Dict[str, str]:
    """The device files that MIG instances have, by the driver's name for each."""
    lines = (read("/proc/driver/nvidia-caps/mig-minors") or "").splitlines()
    paths = {w[0]: f"/dev/nvidia-caps/nvidia-cap{w[-1]}" for w in map(str.split, lines) if w}
    return {name: path for name, path in paths.items() if os.path.exists(path)}


def job(conf: Optional[str], name: str, options: List[str], deadline: int) -> Json:
    """Only on a node that is idle this very moment, so that no job is preempted for it."""
    host = Host(conf, name)
    node = host.node(name)
    idle = re.search(r"State=IDLE(\+(CLOUD|DYNAMIC_NORM))?\s", node["stdout"])
    argv = [host.program("srun"), *options, "/bin/sh", "-c", JOB]
    return {"node": node, "job": run(argv, deadline, host.env) if idle else None}
