"""A DirectML environment, and the addition that it ran."""

import json
import re

from pydantic import Field

from provisioner.errors import ParseError
from provisioner.node.platforms.directml import MARKER
from provisioner.survey.raw import shaped
from provisioner.survey.sections import Command
from provisioner.value import Value


class Python(Value):
    path: str
    version: str | None
    """Such as 3.10. None for one that does not run."""
    makes_venvs: bool


class Environment(Value):
    folder: str | None = None
    """None if there is no such user."""
    is_venv: bool = False
    occupied: bool = False
    foreign: bool = False
    """Whether the folder is another user's."""
    pythons: dict[str, Command] = Field(default_factory=dict)
    """The environment's own, or else those that it could be made from."""
    installed: tuple[str, ...] = ()
    """The names of its dist-info folders."""
    adapter: str | None = None
    """The setting that its adapter was selected by."""

    @property
    def interpreters(self) -> list[Python]:
        return [_python(path, said) for path, said in self.pythons.items()]

    def has(self, requirement: str) -> bool:
        """`requirement` is NAME==VERSION."""
        name, _, version = requirement.partition("==")
        return f"{name.replace('-', '_')}-{version}.dist-info" in self.installed


def _python(path: str, said: Command) -> Python:
    match = re.fullmatch(r"(\d\.\d{1,2}) (True|False)\s*", said.stdout) if said.ok else None
    return Python(path=path, version=match[1] if match else None, makes_venvs="True" in said.stdout)


class Addition(Value):
    names: tuple[str, ...]
    """The adapters that the framework saw, in its order."""
    index: int
    """That of the adapter which it was told to use."""
    device: str
    """Where the framework says that the result is."""
    total: tuple[float, ...]


def parse_addition(run: Command) -> Addition:
    try:
        answer = json.loads(run.stdout.rpartition(MARKER)[2].partition("\n")[0])
    except ValueError:
        raise ParseError("the addition printed no answer") from None
    if isinstance(answer, dict) and answer.get("names") is None:
        line = r"DirectML: creating device on adapter (\d{1,3}) \((.{0,256})\)"
        logged = re.findall(line, run.stderr)
        answer["names"] = [name for _, name in sorted({(int(n), name) for n, name in logged})]
    return shaped(Addition, answer)
