"""What a node has of Determined."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator, Field

from provisioner.survey.raw import Command, shaped
from provisioner.value import Value

CUDA, CPU = "TYPE_CUDA", "TYPE_CPU"
KILLED = 137


def _gateway(text: str) -> str:
    """Until its first restart, Docker can give only the subnet."""
    return str(ipaddress.IPv4Interface(text).ip + ("/" in text))


class Container(Value):
    image: str = ""
    state: str = ""
    spec: str | None = None
    """The digest of what provision made it from. None for someone else's."""
    ports: tuple[int, ...] = ()
    is_public: bool = False
    """Whether it listens on every address."""
    names: tuple[str, ...] = ()
    """Those of a master's certificate."""
    authority: str = ""
    """The digest of the certificate that it trusts. Empty for one that speaks plain HTTP."""

    @property
    def is_started(self) -> bool:
        return self.state in ("running", "restarting")


class Database(Value):
    postgres: Annotated[str, Field(pattern=r"^[0-9.]*$")] = ""
    """The major version of its files."""
    determined: Annotated[str, Field(pattern=r"^[0-9.]*$")] = ""
    """The newest release that has run on it."""


class MasterConfig(Value):
    has_password: bool = False
    """Whether its database password is the setting's."""
    default_pool: str = ""
    authority: str = ""
    """The certificate that has signed its own."""


class Folder(Value):
    """That of the checkpoints."""

    file_system: str = ""
    identity: str = ""
    """Its file system's id, and its inode."""
    marks: tuple[str, ...] = ()
    """The files by which nodes show that they share it."""
    failure: str = ""


class Slot(Value):
    type: str = ""
    enabled: bool = False
    busy: bool = False
    draining: bool = False


class Sight(Value):
    """The master's answers."""

    version: str = ""
    agents: dict[str, tuple[Slot, ...]] | None = None
    failure: str = "it was not asked"
    """Why there are no `agents`."""
    login_refused: bool = False
    tasks: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By agent, the ids of its containers."""
    shares_password: bool = False
    """Whether the user `determined` has admin's."""


class DeterminedFacts(Value):
    containers: dict[str, Container] | None = None
    """None while Docker does not answer."""
    failure: str = ""
    """Why a Docker that runs did not."""
    desktop: bool = False
    bridge: Annotated[str, AfterValidator(_gateway)] | None = None
    """The node's address on the network that tasks get."""
    database: Database | None = None
    config: MasterConfig | None = None
    sight: Sight = Sight()
    agent_smi: Command | None = None
    """`nvidia-smi -L` in the GPU agent's container."""
    checkpoints: dict[str, Folder] = Field(default_factory=dict)
    """By path."""
    authority: str = ""
    """The cluster's certificate, as the node has it."""
    is_certified: bool = False
    """Whether the node has a certificate for its agents."""

    def container(self, name: str) -> Container:
        return (self.containers or {}).get(name, Container())

    @property
    def agent_gpus(self) -> int | None:
        """None unless the GPU agent runs."""
        smi = self.agent_smi
        # A container that has just ended says nothing of GPUs.
        if smi is None or smi.status == KILLED or "Error response from daemon" in smi.stderr:
            return None
        return len(re.findall(r"^GPU \d+:", smi.stdout, re.MULTILINE))


def parse_determined(collected: object) -> DeterminedFacts:
    return shaped(DeterminedFacts, collected)
