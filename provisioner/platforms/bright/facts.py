"""A software image's units, and what Bright says of the image and of its nodes."""

import re
from typing import Literal

from pydantic import Field

from provisioner.errors import ParseError
from provisioner.survey.journal import Entry
from provisioner.survey.packages import parse_packages
from provisioner.survey.raw import shaped
from provisioner.survey.sections import Command
from provisioner.survey.system import Unit
from provisioner.value import Value

SUBJECT = "bright"


class Locked(Entry):
    """The journal's entry for an image that provision has locked."""

    format: Literal[1]
    changing: bool = False
    """Whether a change may have begun. From then on only a verified image is unlocked."""


class RawImage(Value):
    unit_files: Command
    packages: Command
    kernel: Command = Command(status=None)
    sysinfo: dict[str, Command] = Field(default_factory=dict)
    locks: Command | None = None


class ImageLock(Value):
    images: dict[str, bool] = Field(default_factory=dict)
    """By name, whether each is locked."""
    silence: str = ""
    """Why Bright did not tell."""


class Count(Value):
    gpus: int | None = None
    silence: str = ""
    """Why Bright gave no number."""


class SoftwareImage(Value):
    units: dict[str, Unit] = Field(default_factory=dict)
    own_packages: tuple[str, ...] = ()
    """Bright's builds of the driver and the engines."""
    kernel: str | None = None
    """The one that Bright boots it with. None if cmsh did not say."""
    counts: dict[str, Count] = Field(default_factory=dict)
    lock: ImageLock | None = None
    """None in a saved survey that did not ask."""


def parse_image(collected: object) -> SoftwareImage:
    raw = shaped(RawImage, collected)
    states = re.findall(r"^(\S+\.\w+) +([a-z-]+)", raw.unit_files.stdout, re.MULTILINE)
    if not (raw.unit_files.ok and states):
        raise ParseError(f"systemctl lists no units in the image: {raw.unit_files.complaint}")
    kernel = re.fullmatch(r"\d+\.\d[\w.+~-]*", raw.kernel.stdout.strip())
    return SoftwareImage(
        units={
            name: Unit(exists=True, enabled=state == "enabled", masked=state == "masked")
            for name, state in states
        },
        own_packages=tuple(sorted(parse_packages(raw.packages) or ())),
        kernel=kernel[0] if kernel and raw.kernel.ok else None,
        counts={name: _count(answer) for name, answer in raw.sysinfo.items()},
        lock=raw.locks and parse_lock(raw.locks),
    )


def parse_lock(answer: Command) -> ImageLock:
    """`islocked` prints a table of Name and Locked."""
    if not answer.ok:
        return ImageLock(silence=answer.complaint)
    rows = re.findall(r"(?m)^(\S+) +(yes|no) *$", answer.stdout)
    return ImageLock(images={name: state == "yes" for name, state in rows})


def parse_transfers(answer: Command) -> list[str]:
    """What `provisioningstatus` shows under way, in either of the manual's two layouts."""
    label = "(?:Active nodes|Nodes currently being provisioned)"
    lists = re.findall(rf"(?m)^[ \t]*{label}: *(\S(?:.*\S)?)", answer.stdout)
    if not (answer.ok and lists):
        return ["installations that cmsh's `provisioningstatus` does not rule out"]
    return [f"the installation of {each}" for each in lists if each.strip("<>") != "none"]


def _count(answer: Command) -> Count:
    if not answer.ok:
        return Count(silence=answer.complaint)
    found = re.search(r"^Number of GPUs\s+(\d{1,4})\s*$", answer.stdout, re.MULTILINE)
    return Count(gpus=int(found[1])) if found else Count(silence="it has no number of GPUs")
