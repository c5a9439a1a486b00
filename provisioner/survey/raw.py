"""The shape of what the scripts in `provisioner.node` return."""

from typing import Any, Literal, TypeVar

from pydantic import Field, ValidationError

from provisioner.errors import ParseError
from provisioner.value import Value
from provisioner.wording import excerpt

Shape = TypeVar("Shape", bound=Value)


class Command(Value):
    status: int | None = 0
    """None when the deadline passed."""
    stdout: str = ""
    stderr: str = ""

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def complaint(self) -> str:
        return excerpt(self.stderr or self.stdout) or f"exit status {self.status}"


class RawDevice(Value):
    address: str
    device: str | None
    device_class: str | None = Field(alias="class")
    driver: str | None


class RawSecureBoot(Value):
    state: Command
    keys: tuple[Command, ...]


class RawDpkg(Value):
    locked: bool
    last_command: str | None
    """Its first two words."""
    last_failed: bool
    half_done: bool = False
    """Asked only after a failure."""


class RawDocker(Value):
    running: bool
    flags: tuple[tuple[str, str], ...]
    info: dict[str, Any] | None
    config_path: str
    config: dict[str, Any]


class Survey(Value):
    format: Literal[1]
    uid: int
    python: str
    machine: str
    files: dict[str, str]
    paths: dict[str, float]
    libraries: tuple[str, ...]
    programs: tuple[str, ...]
    pci: tuple[RawDevice, ...] | None
    modinfo: dict[str, str]
    packages: Command
    units: Command
    dpkg: RawDpkg
    smi: Command | None
    secure_boot: RawSecureBoot | None
    processes: tuple[str, ...]
    gpu_holders: tuple[str, ...]
    kubelet_endpoint: str | None
    docker: RawDocker

    def required(self, path: str) -> str:
        text = self.files.get(path, "").strip()
        if not text:
            raise ParseError(f"{path} is missing or empty")
        return text


class ContainerRuns(Value):
    pull: Command
    tests: dict[str, Command]


class Verification(Value):
    survey: Survey
    containers: ContainerRuns | None


class RawRehearsal(Value):
    keys: dict[str, Command]
    update: Command
    versions: Command
    simulations: dict[str, Command]


def shaped(shape: type[Shape], document: object) -> Shape:
    try:
        return shape.model_validate(document)
    except ValidationError as failure:
        first = failure.errors()[0]
        raise ParseError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
