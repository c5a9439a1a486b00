"""For a node that is not installed yet: its distribution's repositories, and its usual packages."""

from functools import cache
from importlib.resources import files

import yaml

from provisioner.catalog import Manager
from provisioner.value import Value

# The distributions' own repositories, for a node that is not installed yet.


class Edition(Value):
    codename: str = ""
    keys: tuple[str, ...]


class Archive(Value):
    """Its texts can hold {release}, {codename}, {machine} and {dpkg}."""

    url: str
    suite: str = ""
    id: str = ""
    enabled: bool = True
    only: tuple[str, ...] = ()


class Distribution(Value):
    releases: dict[str, Edition]
    sources: tuple[Archive, ...]
    components: tuple[str, ...] = ()
    kernel_flavour: str = ""

    @property
    def keys(self) -> set[str]:
        return {key for release in self.releases.values() for key in release.keys}


@cache
def load_archives() -> dict[str, Distribution]:
    """By ID in os-release."""
    text = (files("provisioner.catalog") / "archives.yml").read_text(encoding="utf-8")
    return {name: Distribution(**fields) for name, fields in yaml.safe_load(text).items()}


# What a server is taken to have installed, where none can be asked.


def usually_version_locked(manager: Manager) -> tuple[str, ...]:
    text = (files(__package__) / "tied.yml").read_text(encoding="utf-8")
    return tuple(yaml.safe_load(text)[manager].split())
