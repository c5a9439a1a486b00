"""What `provisioner.node.origins` returns. It is asked for a saved survey, and for its keys."""

from typing import Literal

from pydantic import Field

from provisioner.survey.sections import Command
from provisioner.value import Value


class RawOrigins(Value):
    manager: Literal["apt", "dnf"]
    architecture: str
    """As the packages name it."""
    files: dict[str, str]
    """apt's sources, or excerpts of dnf's repositories and modules."""
    keyrings: dict[str, str]
    """By path, in base64."""
    packages: Command
    mirrors: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The URLs in each of apt's lists of mirrors, by path."""
    trusted: tuple[str, ...] = ()
    """The keyrings for those of apt's entries that name none."""
    variables: dict[str, str] = Field(default_factory=dict)
    """Those of dnf's that a repository uses."""
    release: tuple[str, ...] = ()
    """What the release package provides, such as `system-release(releasever) = 9`."""
    imported: Command = Command()
    """The keys in rpm's database."""
