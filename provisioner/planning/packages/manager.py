"""What planning asks of a package manager. Nothing outside its own classes branches on which it is.

The catalog names each OS family's manager. The module of that name sets MANAGER to its class.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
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
    """A repository that the node already lists, for `doctor` to probe."""

    title: str
    path: str
    url: str
    probe: str
    """The URL that `doctor` requests."""
    vital: bool
    """Whether it is the distribution's own, which no install can do without."""
    proxy: str | None = None
    """The proxy that the entry itself names, or DIRECT."""


@dataclass(frozen=True)
class KernelHold:
    limit: HoldLimit
    kernels: tuple[str, ...]
    driver: str
    """The driver version that DKMS must be able to build. Empty for prebuilt modules."""
    metapackages: dict[str, str]
    """As `Kernels.metapackages`, once the plan is carried out."""


class Kernels(ABC):
    """A package manager's names for kernels and their headers, and its way to hold a kernel."""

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
        """The installed metapackages that bring new kernels. None if the manager needs none."""
        return None

    @property
    def is_frozen(self) -> bool:
        """Whether the metapackages are held at their installed version."""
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
        """The fix that makes a kernel the default. None where provision can do that itself."""
        return None

    @abstractmethod
    def followers(self, kernels: tuple[str, ...]) -> dict[str, str]:
        """The packages that bring later kernels' headers, each at the version for `kernels`."""

    def required_by_dkms(self, kernels: tuple[str, ...]) -> dict[str, str]:
        """Other kernels' packages that DKMS depends on, at versions that bring no new kernel."""
        return {}

    @abstractmethod
    def latest(self, draft: Draft) -> str | None:
        """The newest release that the node can get. None before the dry run."""

    @abstractmethod
    def can_hold(self, metapackages: dict[str, str]) -> bool: ...

    @abstractmethod
    def limit_with_prebuilt(self, kernels: tuple[str, ...], draft: Draft) -> HoldLimit | None:
        """The limit for a driver with prebuilt modules. None if no hold can keep to them."""

    @abstractmethod
    def hold(self, hold: KernelHold, draft: Draft) -> None: ...

    def lift(self, draft: Draft) -> None:
        """Take the hold out of a dry run that looks for the latest kernel."""

    def release(self, draft: Draft) -> bool:
        """Drop the hold. Returns whether there was one."""
        return manager_of(self.node).release(draft, KERNEL)


class PackageManager(ABC):
    name: ClassVar[str]
    database: ClassVar[str]
    """The program that keeps its database, for messages."""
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
    repository_folder: ClassVar[str]
    """A dry run is told of the files below it that the plan deletes."""
    settings_folders: ClassVar[tuple[str, ...]] = ()
    """A dry run is given the files that the plan writes there."""
    tells_sources_apart: ClassVar[bool] = True
    """Whether the URL of an available version says which repository it is from."""
    refresh: ClassVar[Argv] = ()
    """The command that fetches the package lists. Empty if every command does that."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def system(self) -> System:
        return system_of(self.node)

    @property
    @abstractmethod
    def kernels(self) -> Kernels: ...

    @abstractmethod
    def newest(self, versions: Iterable[str]) -> str | None:
        """The highest, by this manager's order of versions."""

    # Repositories

    @abstractmethod
    def toolkit_url_fields(self) -> dict[str, str]:
        """The `format` and `arch` in the URLs of the toolkit's repository."""

    @abstractmethod
    def docker_url_parts(self) -> tuple[str, str]:
        """The `os` in the URL of Docker's repository, and the path below that."""

    @abstractmethod
    def entry_paths(self, repository: Repository) -> list[str]:
        """The node's files that list the repository."""

    @abstractmethod
    def entry_file(self, repository: Repository) -> File: ...

    @abstractmethod
    def index_url(self, repository: Repository) -> str: ...

    @abstractmethod
    def site_repositories(self) -> Iterator[SiteRepository]: ...

    def failure_prefixes(self, repository: Repository) -> tuple[str, ...]:
        """How error lines start that are about the repository but lack its URL."""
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
        """Limit the repositories that provision adds to the packages that it needs.

        Returns the titles of those newly limited. `adding` are the paths of the entries that this
        plan writes: their own change already mentions the limit.
        """

    def guard_driver(self, needs: PackageRequest) -> None:
        """Keep NVIDIA's repository from replacing a driver from another source."""

    # The site

    @property
    def own_proxy(self) -> str | None:
        """A proxy in the manager's config, which other programs on the node do not see."""
        return None

    @abstractmethod
    def use_proxy(self, url: str, direct: Iterable[str], needs: PackageRequest) -> bool:
        """Set the proxy, but not for the hosts in `direct`. Returns whether that is a change."""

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
        """`version` is a branch until the dry run. Returns whether the hold is a change."""

    @abstractmethod
    def release(self, draft: Draft, name: str) -> bool:
        """Drop the hold of that name. Returns whether there was one."""

    @abstractmethod
    def is_held(self, name: str) -> bool: ...

    def left_out_of_updates(self) -> tuple[str, ...]:
        """The packages that an OS update's command names only to keep them at their version."""
        return ()

    # The driver

    def version_with_driver(self, version: str) -> str | None:
        """The version to request for a part of the driver. None if the hold selects it."""
        return None

    @abstractmethod
    def move_with_driver(
        self, name: str, version: str, of_old_driver: bool, needs: PackageRequest
    ) -> None:
        """Move a part of the driver to `version`, or remove it if that branch lacks it."""

    def prepare_driver(
        self, version: str, flavour: str, is_nvidias: bool, needs: PackageRequest
    ) -> None:
        """Add what this manager needs around the install of a driver that DKMS builds."""

    def forget_driver_repository(self, needs: PackageRequest) -> None:
        """Delete what else came with NVIDIA's repository, beside its entry and its key."""

    # Transactions

    @abstractmethod
    def install(self, *names: str) -> Argv:
        """A command that installs packages outside the transaction."""

    @abstractmethod
    def commands(self, needs: PackageRequest) -> dict[str, Argv]:
        """The transaction's commands by name, in order.

        Planning knows `install`, `upgrade` and `remove`. `prepare` adds EPEL, and `discard` is run
        as it is, also with a bundle. Any other name is free.
        """

    @abstractmethod
    def without_removals(self, argv: Argv) -> Argv:
        """The command, changed so that it fails sooner than remove a package."""

    def after_dry_run(self, name: str, argv: Argv, dry_run: DryRun) -> tuple[Argv, list[Argv]]:
        """The command as it is to run, and the commands that follow it."""
        return argv, []

    def late_edits(self, dry_run: DryRun) -> list[Edit]:
        """Edits to repository entries that exist only once one of the commands has run."""
        return []

    @abstractmethod
    def offline(self, argv: Argv, lists: str) -> Argv:
        """The command, made to use the package lists in the folder `lists` if it reads any."""

    @property
    def is_stuck(self) -> bool:
        """Whether it downloads nothing until a transaction that was cut short is finished."""
        return False

    @abstractmethod
    def finishing(self, step: PackagesStep, from_snapshots: bool = False) -> PackagesStep:
        """The step, made to start by finishing a transaction that was cut short."""

    # Rollbacks, from files on the node alone

    @property
    def doubtful(self) -> list[str]:
        """The packages that a transaction which was cut short may have left incomplete."""
        return []

    @abstractmethod
    def rollback_dry_run(self, restored: Differences, removed: Differences) -> dict[str, Argv]: ...

    @property
    def can_simulate(self) -> bool:
        return True

    def rollback(
        self, restored: Differences, removed: Differences, dkms_driver: str | None
    ) -> list[Argv]:
        """The commands. `dkms_driver` is the driver's version, if its packages are restored."""
        return list(self.rollback_dry_run(restored, removed).values())


def manager_of(node: Node) -> PackageManager:
    """An unsupported system, where nothing is installed, gets apt: the survey read it that way."""
    system = node.system
    module = importlib.import_module(f"{__package__}.{system.manager if system else 'apt'}")
    manager: PackageManager = module.MANAGER(node)
    return manager


def system_of(node: Node) -> System:
    """For code that is reached only on a supported system."""
    system = node.system
    assert system is not None
    return system


def simulated_installs(node: Node, command: str = "install") -> dict[str, str]:
    """The packages and versions that the dry run says a command brings. Empty before it."""
    return node.dry_run.simulation(command).installs if node.dry_run else {}
