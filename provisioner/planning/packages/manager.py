"""What planning asks of a package manager. Nothing outside its own classes branches on which it is.

The catalog names each OS family's manager. The module of that name here has its MANAGER.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Literal

from provisioner.planning.model import Draft, DryRun, Node, PackageRequest, Repository, System
from provisioner.steps import Argv, Edit, File, PackagesStep
from provisioner.survey.restore_points import PackageDifference

DIRECT = "DIRECT"
"""In place of a proxy's URL."""
KERNEL = "kernel"
"""The name of the kernel's hold."""

HoldLimit = Literal["series", "modules", "nowhere"]
"""How far updates may go: to the series that the driver builds for, as far as its prebuilt modules
do, or not at all."""
Differences = Mapping[str, PackageDifference]


@dataclass(frozen=True)
class SiteRepository:
    """An entry of the node's, as far as `doctor` can look at it."""

    title: str
    path: str
    url: str
    probe: str
    """The URL to ask for."""
    vital: bool
    proxy: str | None = None
    """Its own, or DIRECT."""


@dataclass(frozen=True)
class KernelHold:
    limit: HoldLimit
    kernels: tuple[str, ...]
    driver: str
    """The version whose source has to build. Empty for prebuilt modules."""
    metapackages: dict[str, str]
    """As `Kernels.metapackages`, once the plan is carried out."""


class Kernels(ABC):
    """What the manager's distributions call a kernel and its headers, and how one is held."""

    needs_followers: ClassVar[bool]
    """Whether a later kernel comes without headers unless one of `followers` is installed."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def metapackages(self) -> dict[str, str]:
        """By flavour, the versions of the installed packages that bring each new kernel."""
        return {}

    @property
    def bringers(self) -> list[str] | None:
        """The installed packages that depend on the newest kernel. None where none is needed."""
        return None

    @property
    def is_frozen(self) -> bool:
        """Whether its metapackages are held at their version."""
        return False

    @abstractmethod
    def images(self, release: str) -> list[str]: ...

    @abstractmethod
    def headers(self, release: str) -> str: ...

    @abstractmethod
    def modules(self, release: str, part: str) -> str | None:
        """The package with that part of a kernel's modules. None where kernels are not split."""

    @abstractmethod
    def how_to_get_headers(self, release: str) -> str: ...

    def how_to_boot(self, release: str, instead_of: str) -> str | None:
        """What the operator has to do. None where provision can set the boot loader's default."""
        return None

    @abstractmethod
    def followers(self, kernels: tuple[str, ...]) -> dict[str, str]:
        """The packages that bring each later kernel's headers, at the version that brings none."""

    def required_by_dkms(self, kernels: tuple[str, ...]) -> dict[str, str]:
        """Other kernels' packages that DKMS depends on, at the version that brings no kernel."""
        return {}

    @abstractmethod
    def latest(self, draft: Draft) -> str | None:
        """None until the dry run has told."""

    @abstractmethod
    def can_hold(self, metapackages: dict[str, str]) -> bool: ...

    @abstractmethod
    def limit_with_prebuilt(self, kernels: tuple[str, ...], draft: Draft) -> HoldLimit | None:
        """For a driver whose modules come built. None where no hold can follow them."""

    @abstractmethod
    def hold(self, hold: KernelHold, draft: Draft) -> None: ...

    def lift(self, draft: Draft) -> None:
        """Take the hold out of a dry run that looks for the latest kernel."""

    def release(self, draft: Draft) -> bool:
        """Returns whether there was a hold."""
        return manager_of(self.node).release(draft, KERNEL)


class PackageManager(ABC):
    name: ClassVar[str]
    database: ClassVar[str]
    """The program below it, for messages."""
    keyrings: ClassVar[str]
    """The folder for the keys of repositories that provision adds."""
    download_only: ClassVar[str]
    signs_packages: ClassVar[bool]
    """Whether a package has a signature of its own, and says who built it."""
    clean: ClassVar[Argv]
    install_by_hand: ClassVar[str]
    list_holds: ClassVar[str]
    where_to_look: ClassVar[str]
    """The fix for a transaction that it refuses."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def system(self) -> System:
        system = self.node.system
        assert system is not None
        return system

    @property
    @abstractmethod
    def kernels(self) -> Kernels: ...

    @abstractmethod
    def newest(self, versions: Iterable[str]) -> str | None:
        """The highest in its own order of versions."""

    # Repositories

    @abstractmethod
    def toolkit_place(self) -> dict[str, str]:
        """The `format` and `arch` in the URLs of the toolkit's repository."""

    @abstractmethod
    def docker_place(self) -> tuple[str, str]:
        """The `os` in the URL of Docker's repository, and the path below that."""

    @abstractmethod
    def entry_paths(self, repository: Repository) -> list[str]:
        """The node's files that list it."""

    @abstractmethod
    def entry_file(self, repository: Repository) -> File: ...

    @abstractmethod
    def index_url(self, repository: Repository) -> str: ...

    @abstractmethod
    def site_repositories(self) -> Iterator[SiteRepository]: ...

    def failure_prefixes(self, repository: Repository) -> tuple[str, ...]:
        """How a line starts that complains of it, and does not name its URL."""
        return ()

    def keyring_path(self, repository: Repository) -> str:
        return f"{self.keyrings}/provision-{repository.name}.asc"

    @abstractmethod
    def stale_keyring(self, repository: Repository) -> str | None:
        """The keyring that lacks the repository's current key."""

    def import_keys(self, paths: Iterable[str]) -> list[Argv]:
        return []

    def components_file(self, wanted: Iterable[str]) -> File | None:
        """Entries for the distribution's components that the site's own entries leave out."""
        return None

    @abstractmethod
    def limit_repositories(self, adding: Collection[str], draft: Draft) -> list[str]:
        """Have those that provision adds replace nothing else. Returns the newly limited titles.

        `adding` are the paths of the entries that this plan writes, whose change names the limit.
        """

    def guard_driver(self, needs: PackageRequest) -> None:
        """Keep NVIDIA's repository from replacing a driver from another source."""

    def tells_sources_apart(self) -> bool:
        """Whether an offer's URL says which repository it is from."""
        return True

    # The site

    @property
    def own_proxy(self) -> str | None:
        """One that the node's other programs would not find in their environment."""
        return None

    @abstractmethod
    def use_proxy(self, url: str, direct: Iterable[str], needs: PackageRequest) -> bool:
        """`direct` are the hosts that it must not serve. Returns whether this is a change."""

    @abstractmethod
    def drop_old_proxy(self, draft: Draft) -> None:
        """Undo what provision_proxy and provision_no_proxy no longer ask for."""

    @abstractmethod
    def update_trust(self, has_authorities: bool, needs: PackageRequest) -> None:
        """Have the system read the site's certificates."""

    # Holds, which also bind unattended upgrades

    @abstractmethod
    def hold(self, draft: Draft, name: str, packages: tuple[str, ...], *versions: str) -> bool:
        """Keep packages at a version, given as patterns. Returns whether that is a change."""

    @abstractmethod
    def hold_driver(self, version: str, package_version: str | None, draft: Draft) -> bool:
        """`version` is a branch while it is open. Returns whether that is a change."""

    @abstractmethod
    def release(self, draft: Draft, name: str) -> bool:
        """Drop the hold of that name. Returns whether there was one."""

    @abstractmethod
    def is_held(self, name: str) -> bool: ...

    def left_out_of_updates(self) -> tuple[str, ...]:
        """The packages that an OS update names only to keep them as they are."""
        return ()

    # The driver

    def version_with_driver(self, version: str) -> str | None:
        """What to ask for, for a package that goes with the driver. None if the hold decides."""
        return None

    @abstractmethod
    def move_with_driver(
        self, name: str, version: str, of_old_driver: bool, needs: PackageRequest
    ) -> None:
        """To the new version, or out: a driver's packages are not the same in every branch."""

    def prepare_driver(
        self, version: str, flavour: str, is_nvidias: bool, needs: PackageRequest
    ) -> None:
        """For a driver that DKMS is to build."""

    def forget_driver_repository(self, needs: PackageRequest) -> None:
        """Beside its entry and its key."""

    # Transactions

    @abstractmethod
    def install(self, *names: str) -> Argv:
        """A command of its own, outside the transaction."""

    @abstractmethod
    def commands(self, needs: PackageRequest) -> dict[str, Argv]:
        """By name, in order: `install`, `upgrade`, and any others that it needs."""

    @abstractmethod
    def without_removals(self, argv: Argv) -> Argv: ...

    def after_dry_run(self, name: str, argv: Argv, dry_run: DryRun) -> tuple[Argv, list[Argv]]:
        """The command as it is to run, and the commands that follow it."""
        return argv, []

    def late_edits(self, dry_run: DryRun) -> list[Edit]:
        """For entries that one of the commands adds."""
        return []

    @property
    def refresh(self) -> Argv:
        """The command that fetches the package lists, unless every command does."""
        return ()

    @abstractmethod
    def offline(self, argv: Argv, lists: str) -> Argv:
        """Any command, made to use the folder of lists that the node has kept, if it is its own."""

    @property
    def is_stuck(self) -> bool:
        """Whether it downloads nothing until a transaction that was cut short is finished."""
        return False

    @abstractmethod
    def finishing(self, step: PackagesStep, from_snapshots: bool = False) -> PackagesStep:
        """The step, made to finish first a transaction that was cut short."""

    # Rollbacks, from files on the node alone

    @property
    def doubtful(self) -> list[str]:
        """The packages that a transaction which was cut short may have left incomplete."""
        return []

    @abstractmethod
    def rollback_dry_run(self, returning: Differences, leaving: Differences) -> dict[str, Argv]: ...

    @property
    def can_simulate(self) -> bool:
        return True

    def rollback(
        self, returning: Differences, leaving: Differences, dkms_driver: str | None
    ) -> list[Argv]:
        """`dkms_driver` is the version that returns, if the driver's packages do."""
        return list(self.rollback_dry_run(returning, leaving).values())


@cache
def _class_of(name: str) -> type[PackageManager]:
    found: type[PackageManager] = importlib.import_module(f"{__package__}.{name}").MANAGER
    return found


def manager_of(node: Node) -> PackageManager:
    """Nothing is installed on an unsupported system. Its facts are read as the survey took them."""
    system = node.system
    return _class_of(system.manager if system else "apt")(node)
