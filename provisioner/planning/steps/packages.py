"""The packages role's step."""

from pydantic import Field

from provisioner.planning.steps.base import Argv, File, Parcel
from provisioner.value import Value


class Edit(Value):
    """One assignment in an INI file that is the site's."""

    path: str
    section: str
    key: str
    value: str | None
    """None puts back what was there before provision's."""


class Route(Value):
    """How the node is to reach the network, before the files that say so are in place."""

    proxy: str | None = None
    direct: tuple[str, ...] = ()
    authorities: str | None = None


class Download(Value):
    url: str
    path: str
    checksums: tuple[str, ...]


class Preflight(Value):
    """The arguments of `provisioner.node.preflight.prepare`."""

    lock_timeout: int
    runfile: Download | None = None
    edits: tuple[Edit, ...] = ()
    python: Argv = ()
    """The command that installs a Python for Ansible."""
    route: Route = Route()


class Fetch(Value):
    """The arguments of `provisioner.node.fetch.download`."""

    keys: dict[str, str] = Field(default_factory=dict)
    keyrings: dict[str, str] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    commands: dict[str, Argv] = Field(default_factory=dict)
    edits: tuple[Edit, ...] = ()
    route: Route = Route()


class PackagesStep(Value):
    """Add repositories and pins, then run the rehearsed transaction."""

    files: tuple[File, ...]
    """Keys, source entries and pins."""
    commands: tuple[Argv, ...] = ()
    """The package manager's and the installer's commands, in order."""
    finish_dpkg: bool = False
    """Whether dpkg must first finish an earlier run's work."""
    unpack_again: Argv = ()
    """What then mends the packages that it was unpacking."""
    finish_rpm: bool = False
    """Whether the commands finish an earlier run's work with rpm."""
    earlier_pins: tuple[File, ...] = ()
    """What to go back to if a command fails."""
    preflight: Preflight | None = None
    """What comes before all else, and may still refuse the node."""
    remove: tuple[str, ...] = ()
    """Files that must go."""
    trust: Argv = ()
    """The command that has the node trust the site's certificate authorities."""
    refresh: Argv = ()
    """The command that fetches apt's package lists."""
    lock_timeout: int = 600
    """How many seconds to wait for the package manager's lock."""
    parcels: tuple[Parcel, ...] = ()
    """What the commands need from the bundles."""
    fetch: Fetch | None = None
    """What they need from the repositories, to be downloaded before the node is drained."""
    fetched: bool = False
    """Whether the node has been brought all of that."""
    lists: str | None = None
    """The node's folder with the package lists that the commands use."""
