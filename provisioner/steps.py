"""What each role is told to do. The roles' argument specs are generated from these models."""

from typing import Any, Literal

from pydantic import Field

from provisioner.bundle.manifest import Image
from provisioner.node.active_checks import DIAG_DEADLINE, MOST_MIG_DEVICES
from provisioner.node.health import SMI_DEADLINE
from provisioner.survey.journal import Scheduler
from provisioner.survey.restore_points import RestorePoint
from provisioner.value import Value

Argv = tuple[str, ...]
Harm = Literal[
    "gpus", "gpu-containers", "new-gpu-containers", "docker", "containers", "processes", "sessions"
]
"""What a change ends: all that uses a GPU, the containers that have one, those of them that have
started since the survey, Docker's containers, all containers, every other process, or a platform's
own sessions."""
HEADER = "# Written by provision, which replaces changes to this file.\n"


class File(Value):
    path: str
    """Where it goes."""
    content: str
    """All of its text."""
    mode: str = "0644"
    """Its permissions."""
    base64: bool = False
    """Whether `content` is a binary file's, encoded."""


class Artifact(Value):
    """A file that a node is to get from a bundle."""

    path: str
    sha256: str
    size: int


class Line(Value):
    """Text for a file that is the site's, whose other lines, owner and mode stay."""

    path: str
    text: str
    """Empty to delete all that `replaces` matches."""
    replaces: str = ""
    """A pattern for the start of the line that it replaces: the last, if there are several."""
    first: bool = False
    """Whether it goes to the top, and all that match are taken out."""
    readable: bool = False
    """Whether every user must be able to read the file."""


class Operation(Value):
    """A command, or else files to write and to remove."""

    name: str = ""
    """What a failure calls it, in place of the task's name."""
    argv: Argv = ()
    write: tuple[File, ...] = ()
    remove: tuple[str, ...] = ()
    lines: tuple[Line, ...] = ()
    environment: dict[str, str] = Field(default_factory=dict)
    ok: tuple[int, ...] | None = (0,)
    """The exit statuses that are no failure. None for all."""
    expect: str = ""
    """A pattern that its output must have."""
    changes: bool = True
    busy: str = ""
    """A pattern for its output while another program holds its lock."""
    retry_for: int = 0
    """For how many seconds it is then tried again."""
    item: str | None = None
    """What it works on, for a failure's message."""
    output: str = ""
    """The option that names its output file. That is written aside, then renamed to `item`."""
    settle: str | None = None
    """Instead of a command: a folder for `provisioner.node.packages.lists.settle`."""
    transaction: bool = False
    """Instead of a command: keep a journal entry until the operations that follow have ended."""
    when: bool = True
    each: tuple[str | Argv, ...] | None = None
    """Run the command once for each of these, appended to `argv`."""

    def expanded(self) -> list["Operation"]:
        """Empty if there is nothing to do."""
        if not self.when:
            return []
        if self.each is None:
            files = self.write or self.remove or self.lines
            return [self] if self.argv or files or self.settle or self.transaction else []
        return [self.model_copy(update={"each": None} | self._for(item)) for item in self.each]

    def _for(self, item: str | Argv) -> dict[str, object]:
        if not isinstance(item, str):
            return {"argv": (*self.argv, *item)}
        return {"argv": self.argv if self.output else (*self.argv, item), "item": item}


class WithoutSystemd(Value):
    boot_script: str
    """What WSL's boot command must run."""
    action: str | None = None
    """For Docker's init script: start or restart."""
    defaults: str | None = None
    """A line for /etc/default/docker."""


class ContainersStep(Value):
    """Give the container engine the NVIDIA runtime and the site's proxy."""

    config_path: str = ""
    """Docker's or containerd's config file."""
    merge: dict[str, Any] = Field(default_factory=dict)
    """What to merge into Docker's."""
    enable: tuple[str, ...] = ()
    """The units to enable."""
    service: str | None = None
    """The state to put the engine's unit in: started or restarted."""
    unit: str = "docker.service"
    """The engine's unit."""
    containerd_runtime: str | None = None
    """The program to add to containerd's config as the runtime `nvidia`."""
    files: tuple[File, ...] = ()
    """Units, and drop-ins for units and engines."""
    obsolete: tuple[str, ...] = ()
    """Earlier drop-ins to remove."""
    new_files: tuple[str, ...] = ()
    """Those of the files to remove again if the engine does not start with them."""
    earlier_files: tuple[str, ...] = ()
    """The files that change or are deleted, to restore if the engine does not start."""
    reload: bool = False
    """Whether systemd must read its units again."""
    booleans: tuple[str, ...] = ()
    """The SELinux booleans to turn on."""
    without_systemd: WithoutSystemd | None = None
    """What takes the place of units in WSL."""

    @property
    def acts(self) -> bool:
        changes = (self.merge, self.enable, self.files, self.obsolete, self.booleans)
        return bool(self.service) or any(changes)


class Leftovers(Value):
    """What to remove because the setting that installed it is gone."""

    stop: tuple[str, ...] = ()
    """The units to stop and disable."""
    remove: tuple[str, ...] = ()
    """The files to delete."""
    lines: tuple[Line, ...] = ()
    """What to take out of the site's files."""

    @property
    def reloads(self) -> bool:
        return bool(self.stop) or any("/systemd/" in path for path in self.remove)


class ActivateStep(Value):
    """Bring the driver into service, and describe the GPUs to the container engine."""

    restart: tuple[str, ...] = ()
    """The units to run again."""
    start: tuple[str, ...] = ()
    """The units that must be running."""
    cdi_specs: tuple[str, ...] = ()
    """The CDI spec files to generate."""
    cdi_environment: dict[str, str] = Field(default_factory=dict)
    """The variables to generate them with."""
    cdi_prefix: Argv = ()
    """A command prefix that runs nvidia-ctk outside a login's cgroup that hides the GPUs."""
    restarts_stale: bool = False
    """Whether to restart the containers that still have an old driver's libraries."""
    leftovers: Leftovers | None = None
    """What to remove at the end, because its setting is gone."""


class Login(Value):
    registry: str
    """As the engine's file of logins names it."""
    secret: str
    """The placeholder of `user:password`."""


class EngineTest(Value):
    """How the test containers are run."""

    name: str = "docker"
    address: str = ""
    """The socket of containerd or CRI-O."""
    ctr: Argv = ()
    crictl: Argv = ()
    """Empty on a node that has none."""
    login: Login | None = None
    environment: dict[str, str] = Field(default_factory=dict)
    """For Podman's pull, where its config cannot hold the proxy."""
    reads_groups: bool = True
    """Whether the engine can read a CDI spec of format 0.7."""
    pulls: bool = True
    """Whether a registry may be asked for the test image."""


class Images(Value):
    """The images that a run loads from a bundle."""

    names: tuple[str, ...]
    """All that the engine is to have."""
    for_test: tuple[Image, ...] = ()
    """Those to load that the test container needs."""
    others: tuple[Image, ...] = ()
    """The rest of those to load."""


class DrainStep(Value):
    """Drain the node, and resume it once it is verified."""

    drains: bool
    """False if the node stays in service, or only has to be resumed."""
    schedulers: tuple[Scheduler, ...] = ()
    """The schedulers to drain it in."""
    harms: tuple[Harm, ...] = ()
    """The work on the node itself that has to end first, if it is not rebooted."""
    new_devices: bool = False
    """Whether it stays drained until its scheduler knows its new MIG instances."""
    stays_on: bool = False
    """Whether Slurm's power saving must be kept from turning it off."""
    only_for_reboot: bool = False
    """Whether nothing but the reboot disturbs it."""


class DriverStep(Value):
    """Build the NVIDIA module, and have it set up at every boot."""

    builds: tuple[Argv, ...]
    """The dkms commands."""
    files: tuple[File, ...]
    """The units and the boot script."""
    enable: tuple[str, ...]
    """The units to enable."""
    discard: tuple[str, ...] = ()
    """Folders of DKMS whose source is gone, and a signing key that is no longer set."""
    kernels: tuple[str, ...] = ()
    """The kernel releases that must have the module after the builds."""
    remove: tuple[str, ...] = ()
    """Files that are no longer wanted."""
    initramfs: tuple[Argv, ...] = ()
    """The commands that give each initramfs the module options."""


class FabricStep(Value):
    """Set up what a multi-GPU server needs besides the driver."""

    files: tuple[File, ...]
    """Units, scripts and limits."""
    enable: tuple[str, ...] = ()
    """The units to enable."""
    peermem: tuple[Argv, ...] = ()
    """The commands that rebuild and load nvidia-peermem."""
    mig_modes: tuple[Argv, ...] = ()
    """The commands that ask for a MIG mode from the next boot on."""
    memlock_units: tuple[str, ...] = ()
    """The units whose daemon, if it runs, gets the limit on locked memory."""
    memlock: str = "unlimited"
    """That limit, in bytes."""


class GpuTest(Value):
    """The active checks of the GPUs."""

    deep: bool = False
    timeout: float = SMI_DEADLINE
    """The seconds that a program has for its answer from a GPU."""

    def deadline(self, gpus: int) -> int:
        """The most seconds that it can take on the node. The GPUs work side by side."""
        # The probes of one GPU's MIG devices, their listing, and the state of the links.
        seconds = round((MOST_MIG_DEVICES + 2) * self.timeout)
        seconds += DIAG_DEADLINE if self.deep else 0
        return seconds if gpus else 0


def gpu_timeout(survey_timeout: int) -> float:
    """A hung nvidia-smi leaves the other half for the rest of the survey."""
    return survey_timeout / 2


class RebootStep(Value):
    """Reboot the node and wait for it."""

    timeout: int
    """How many seconds to wait."""
    then: tuple[Argv, ...] = ()
    """Commands that cannot run while the old modules are loaded."""


class ReloadStep(Value):
    """Unload the modules before the packages change, and load the new ones after."""

    unload: bool
    """False if none is loaded, or when finishing an earlier run's reload."""
    rivals: tuple[str, ...] = ()
    """The competing drivers, which are unloaded only once the new one is installed."""
    setup: tuple[str, ...]
    """The units that make the GPUs usable, in order. Those that run are stopped and run again."""
    users: tuple[str, ...]
    """The units that use the GPUs. They are restarted after those in `setup`."""
    mig: str = ""
    """A script that recreates the MIG instances that were made by hand."""
    modules: tuple[str, ...] = ()
    """Further modules to load, as a boot would."""
    otherwise: RebootStep | None = None
    """The reboot to fall back on if the modules do not unload, where one is allowed."""


class Edit(Value):
    """One assignment in an INI file that is the site's."""

    path: str
    section: str
    key: str
    value: str | None
    """None restores the value from before provision set it."""


class Route(Value):
    """How the node is to reach the network, before the files that say so are in place."""

    proxy: str | None = None
    direct: tuple[str, ...] = ()
    authorities: str | None = None


class Download(Value):
    url: str
    path: str
    checksums: tuple[str, ...]
    size: int | None = None


class Preflight(Value):
    """The arguments of `provisioner.node.fetch.prepare`."""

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
    """Add repositories and pins, then run the transaction that the dry run checked."""

    files: tuple[File, ...]
    """Keys, source entries and pins."""
    commands: tuple[Argv, ...] = ()
    """The package manager's and the installer's commands, in order."""
    finish_dpkg: bool = False
    """Whether dpkg must first finish an earlier run's work."""
    unpack_again: Argv = ()
    """The command that then repairs the packages that dpkg was unpacking."""
    finish_rpm: bool = False
    """Whether the commands finish an earlier run's work with rpm."""
    earlier_pins: tuple[File, ...] = ()
    """The pins to restore if a command fails."""
    preflight: Preflight | None = None
    """Checks and preparations that run first, and may still refuse the node."""
    remove: tuple[str, ...] = ()
    """Files that must go."""
    trust: Argv = ()
    """The command that has the node trust the site's certificate authorities."""
    refresh: Argv = ()
    """The command that fetches apt's package lists."""
    lock_timeout: int = 600
    """How many seconds to wait for the package manager's lock."""
    artifacts: tuple[Artifact, ...] = ()
    """What the commands need from the bundles."""
    fetch: Fetch | None = None
    """What they need from the repositories, to be downloaded before the node is drained."""
    fetched: bool = False
    """Whether all of that has been downloaded already."""
    lists: str | None = None
    """The node's folder with the package lists that the commands use."""


class KernelStep(Value):
    """Keep the competing GPU drivers out of the kernel."""

    files: tuple[File, ...]
    """Files for modprobe."""
    initramfs: tuple[str, ...]
    """The kernel releases whose initramfs is rebuilt."""
    rebuild: Argv = ("update-initramfs", "-u", "-k")
    """The command that does so, given a release."""
    default: str | None = None
    """The kernel image that the boot loader is to start."""


class VerifyStep(Value):
    """Survey the node again and run the test containers."""

    image: str
    """The test image."""
    tests: dict[str, Argv]
    """The engine's `run` options for each test container."""
    engine: EngineTest = EngineTest()
    """How the test containers are run."""
    gpus: GpuTest = GpuTest()
    """The active checks of the GPUs."""
    images: Images | None = None
    """What is first loaded from the bundle."""


class Steps(Value):
    """By role, in the order in which they run. None where a node does not need the role."""

    drain: DrainStep | None = None
    """No role: the playbook's own tasks, around the others."""
    packages: PackagesStep | None = None
    kernel: KernelStep | None = None
    driver: DriverStep | None = None
    fabric: FabricStep | None = None
    reload: ReloadStep | None = None
    reboot: RebootStep | None = None
    containers: ContainersStep | None = None
    platforms: dict[str, dict[str, Any]] | None = None
    """By role, the node's part of each platform."""
    activate: ActivateStep | None = None
    verify: VerifyStep | None = None


class RestorePointStep(Value):
    point: RestorePoint
    """It gets its id when the change begins."""
    packages: tuple[str, ...] = ()
    """All that the transaction touches."""
    paths: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    """Those that enable units."""
    earlier: dict[str, str] = Field(default_factory=dict)
    """The versions of the packages to snapshot before the change."""
    artifacts: tuple[Artifact, ...] = ()
    """Those of them that come from the bundles."""
    arriving: dict[str, str] = Field(default_factory=dict)
    """The new packages. They are saved too, so that the next change can be rolled back."""


class Restore(Value):
    files: bool = False
    commands: tuple[Argv, ...] = ()
    """Commands that make the system reread the restored files."""
    links: dict[str, str] = Field(default_factory=dict)
    """From here on only for an uninstall. The links to make, with their targets."""
    originals: tuple[str, ...] = ()
    """The files to put back as they were before provision."""
    unmark: tuple[str, ...] = ()
    """The site's files to take provision's part out of."""
    delete: tuple[str, ...] = ()
