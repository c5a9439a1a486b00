"""For a node that is not installed yet: its distribution's repositories, and its usual packages."""

from functools import cache

from provisioner.catalog import Manager, read_data
from provisioner.value import Value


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
    return {name: Distribution(**fields) for name, fields in read_data("archives.yml").items()}


def usually_version_locked(manager: Manager) -> tuple[str, ...]:
    """The version-locked packages to assume on a server that cannot be surveyed."""
    return tuple(read_data("tied.yml")[manager].split())
