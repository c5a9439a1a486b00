"""Cloudera Data Science Workbench: its GPU settings, the driver volumes, and its own state."""

import re
from typing import Literal

from pydantic import ValidationError

from provisioner.node.platforms.cdsw import CONFIG, VOLUMES
from provisioner.survey.raw import Survey, shaped
from provisioner.survey.sections import Command
from provisioner.survey.system import parse_assignments
from provisioner.value import Value

Stage = Literal["begun", "done"]


class Journal(Value):
    """Records that a restart is unfinished, or by its file's time when the last one ended."""

    format: Literal[1]
    restart: Stage


class RawInstall(Value):
    program: str
    version: Command
    hostname: str
    addresses: tuple[str, ...]
    master_ip: str
    gpu_devices: tuple[str, ...]
    config_changed: float | None
    kubelet_started: float | None
    journal: str | None
    journal_changed: float | None
    cordons: bool = False


class RawWorkbench(Value):
    cuda_volumes: tuple[str, ...]
    install: RawInstall | None


class Install(Value):
    release: tuple[int, int] | None
    parcel: bool
    hostname: str
    master_ip: str
    is_master: bool
    gpu_device: str | None
    running: bool
    stale: bool
    """Whether cdsw.conf has been written since CDSW last started."""
    journal: Stage | Literal["unreadable"] | None
    cordons: bool = False
    """Whether the node has kubectl and a kubeconfig for CDSW's own Kubernetes."""

    @property
    def is_interrupted(self) -> bool:
        return self.journal == "begun"

    @property
    def owes_restart(self) -> bool:
        """Whether a change by provision awaits a restart. For a parcel, only file times tell."""
        return self.is_interrupted or (self.parcel and self.stale)


class Workbench(Value):
    config: dict[str, str] | None = None
    """The NVIDIA_ settings of cdsw.conf, or None without that file."""
    volumes: tuple[str, ...] = ()
    """The driver versions whose volume has nvidia-smi and its libraries."""
    install: Install | None = None
    """None without the program `cdsw`, or in a survey that was taken without this platform."""


def parse_workbench(survey: Survey) -> Workbench:
    """Every survey has the config and the volumes, so that one can be planned for CDSW later."""
    raw = shaped(RawWorkbench, survey.platforms["cdsw"]) if "cdsw" in survey.platforms else None
    text = survey.files.get(CONFIG)
    found = (re.fullmatch(rf"{VOLUMES}/(.+)/bin/nvidia-smi", path) for path in survey.paths)
    return Workbench(
        config=None if text is None else parse_assignments(text),
        volumes=tuple(
            version
            for version in (match[1] for match in found if match)
            if f"{VOLUMES}/{version}/lib64/libnvidia-ml.so.1" in survey.paths
            and (raw is None or version in raw.cuda_volumes)
        ),
        install=_install(raw.install) if raw and raw.install else None,
    )


def _install(raw: RawInstall) -> Install:
    release = re.search(r"\b(\d{1,3})\.(\d{1,3})\.\d", raw.version.stdout)
    journal = _journal(raw.journal)
    # Up to 1.5 a restart of the master leaves its kubelet running.
    restarted = raw.journal_changed if journal == "done" else None
    started = raw.kubelet_started and max(raw.kubelet_started, restarted or 0)
    return Install(
        release=(int(release[1]), int(release[2])) if release else None,
        parcel="/parcels/" in raw.program or "/CDSW-" in raw.program,
        hostname=raw.hostname,
        master_ip=raw.master_ip,
        is_master=raw.master_ip in raw.addresses,
        gpu_device=next(iter(raw.gpu_devices), None),
        running=raw.kubelet_started is not None,
        stale=bool(started and started < (raw.config_changed or 0)),
        journal=journal,
        cordons=raw.cordons,
    )


def _journal(text: str | None) -> Stage | Literal["unreadable"] | None:
    try:
        return None if text is None else Journal.model_validate_json(text).restart
    except ValidationError:
        return "unreadable"


class ListedNode(Value):
    name: str
    ready: bool
    gpus: int | None


class Status(Value):
    ready: bool
    nodes: tuple[ListedNode, ...]
    last_words: str

    def node(self, hostname: str) -> ListedNode | None:
        """Kubernetes names a node in small letters, with its domain or without."""
        name = hostname.lower()
        alike = [each for each in self.nodes if f"{each.name}.".startswith(f"{name}.")]
        alike += [each for each in self.nodes if name.startswith(f"{each.name}.")]
        return min(alike, key=lambda each: each.name != name, default=None)


def parse_status(status: Command) -> Status:
    """`cdsw status` prints a table of the nodes, then tables of pods."""
    nodes, header = [], []
    for line in status.stdout.splitlines():
        cells = [cell.strip() for cell in line.strip().strip("|").split("|")]
        if cells[0] == "NAME":
            header = cells
        elif "GPU" in header and len(cells) == len(header):
            row = dict(zip(header, cells, strict=True))
            gpus = int(row["GPU"]) if re.fullmatch(r"[0-9]{1,4}", row["GPU"]) else None
            nodes.append(ListedNode(name=row["NAME"], ready=row.get("STATUS") == "True", gpus=gpus))
    return Status(
        ready=status.ok and "Workbench is ready" in status.stdout,
        nodes=tuple(nodes),
        last_words=last_words(status),
    )


def last_words(command: Command) -> str:
    """The end of the output: cdsw lists the checks that pass before the one that fails."""
    lines = [line for line in (command.stderr or command.stdout).splitlines() if line.strip("- ")]
    return Command(status=command.status, stderr="\n".join(lines[-3:])).complaint
