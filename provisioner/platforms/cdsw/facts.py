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


class Install(Value):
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
    """Whether the node has kubectl and a kubeconfig for CDSW's own Kubernetes."""

    @property
    def release(self) -> tuple[int, int] | None:
        found = re.search(r"\b(\d{1,3})\.(\d{1,3})\.\d", self.version.stdout)
        return (int(found[1]), int(found[2])) if found else None

    @property
    def parcel(self) -> bool:
        return "/parcels/" in self.program or "/CDSW-" in self.program

    @property
    def is_master(self) -> bool:
        return self.master_ip in self.addresses

    @property
    def running(self) -> bool:
        return self.kubelet_started is not None

    @property
    def restart(self) -> Stage | Literal["unreadable"] | None:
        """As the journal has it."""
        if self.journal is None:
            return None
        try:
            return Journal.model_validate_json(self.journal).restart
        except ValidationError:
            return "unreadable"

    @property
    def stale(self) -> bool:
        """Whether cdsw.conf has been written since CDSW last started."""
        # Up to 1.5 a restart of the master leaves its kubelet running.
        restarted = self.journal_changed if self.restart == "done" else None
        started = self.kubelet_started and max(self.kubelet_started, restarted or 0)
        return bool(started and started < (self.config_changed or 0))

    @property
    def is_interrupted(self) -> bool:
        return self.restart == "begun"

    @property
    def owes_restart(self) -> bool:
        """Whether a change by provision awaits a restart. For a parcel, only file times tell."""
        return self.is_interrupted or (self.parcel and self.stale)


class RawWorkbench(Value):
    cuda_volumes: tuple[str, ...]
    install: Install | None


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
        install=raw.install if raw else None,
    )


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
