"""Every setting. Validation and the reference page both come from this model."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from provisioner.settings import secrets, types
from provisioner.settings.acceptance import AcceptSettings
from provisioner.settings.platforms.bright import BrightSettings
from provisioner.settings.platforms.cdsw import CdswSettings
from provisioner.settings.platforms.determined import DeterminedSettings
from provisioner.settings.platforms.directml import DirectMlSettings
from provisioner.settings.platforms.frameworks import FrameworksSettings
from provisioner.settings.platforms.kubernetes import KubernetesSettings
from provisioner.settings.platforms.slurm import SlurmSettings
from provisioner.settings.platforms.training import TrainingSettings
from provisioner.settings.platforms.wmlce import WmlceSettings
from provisioner.settings.types import parse_share
from provisioner.value import Value

Share = Annotated[str, BeforeValidator(parse_share)]
PREFIX = "provision_"
Platform = Literal["cdsw", "determined", "directml", "kubernetes", "wmlce", "slurm", "bright"]
Engine = Literal["auto", "docker", "podman", "containerd", "crio", "none"]


class ChangeSettings(Value):
    batch: Share | None = None
    """How many nodes may change at once: a count, or a percentage of the nodes that have changes.
    By default that is 10% of the serving nodes, and all idle nodes once their canaries have passed.
    If nodes have different values, the smallest applies. The same as `--batch`."""

    max_failures: Share = "1"
    """How many nodes may fail before the rollout stops: a count or a percentage. If nodes have
    different values, the smallest applies. The same as `--max-failures`."""

    drain_timeout: types.Seconds = 3600
    """How many seconds to wait for a node's work to end. If it has not ended by then, the node is
    resumed unchanged. The same as `--drain-timeout`."""

    drain_command: secrets.DrainCommand | None = None
    """A shell command that drains the node `$PROVISION_HOST`, and returns when its jobs have ended.
    It runs on the controller, in place of [the built-in draining](draining.md), and needs
    `provision_resume_command`. It is treated as a secret."""

    resume_command: secrets.ResumeCommand | None = None
    """A shell command that puts the node `$PROVISION_HOST` back into service. It runs on the
    controller, and needs `provision_drain_command`. It is treated as a secret."""

    drain_faulty: types.Switch = True
    """Have `apply`, `accept` and `watch --drain` take a [faulty node](draining.md#faulty-nodes) out
    of its scheduler. Its jobs run on."""

    max_drained: Share = "50%"
    """No node is drained for a fault once so many of the run's GPU nodes are out of service: a
    count or a percentage. If nodes have different values, the smallest applies. The same as
    `watch --max-drained`."""

    force: types.Switch = False
    """End the processes, virtual machines, containers and pods that still run after
    `provision_drain_timeout`, if no scheduler or Kubernetes workload owns them. The same as
    `--force`."""

    background_services: Annotated[tuple[str, ...], types.CommaSeparated] = ()
    """Your own services and programs that a drain [does not wait for](draining.md#what-is-work),
    such as a monitoring agent. Give names of units or processes, or shell patterns."""

    rollback: types.Switch = True
    """Roll a node back if it worked before a change and fails verification after it. Turning this
    off, as `--no-rollback` does, also allows an upgrade that cannot be rolled back."""

    retry: types.Switch = False
    """Try a version again, although it was rolled back on this node. The same as `--retry`."""

    rollback_further: types.Switch = False
    """If the newest run has been rolled back already, have `provision rollback` undo the run before
    it. The same as `rollback --further`."""

    rollback_each: types.Switch = False
    """Have `provision rollback` undo each node's own last change, whichever run made it. The same
    as `rollback --each`."""

    rollback_uninstall: types.Switch = False
    """Have `provision rollback` undo a first install, which removes the driver or the toolkit, and
    refuse any other change. The same as `rollback --uninstall`."""

    keep_driver: types.Switch = False
    """Have `provision uninstall` remove only provision's own pins, units and state. The same as
    `uninstall --keep-driver`."""

    lock: types.FilePath | None = None
    """A [lock file](lock-files.md) on the controller. The node gets exactly its versions, or is
    blocked. The same as `--lock`."""

    pre_tasks: types.FilePath | None = None
    """A file of your own Ansible tasks, to run on a node before it is changed and after it is
    drained."""

    post_tasks: types.FilePath | None = None
    """A file of your own Ansible tasks, to run on a node after it is changed and before it is
    resumed."""

    repair: types.Reason = None
    """Why the node is under repair, or `true`. It is then shown as `under-repair`, is neither
    surveyed nor changed, and fails no run."""

    strict: types.Switch = False
    """Have a [warning fail the node](verification.md#--strict). The same as `--strict`."""

    allow_warnings: types.FindingCodes = ()
    """The codes of warnings that you accept, such as `gpu-power-limit-low`. They are shown as
    notes, and do not fail `--strict`."""


class Settings(
    FrameworksSettings,
    BrightSettings,
    SlurmSettings,
    TrainingSettings,
    WmlceSettings,
    KubernetesSettings,
    DirectMlSettings,
    DeterminedSettings,
    CdswSettings,
    AcceptSettings,
    ChangeSettings,
):
    """One node's settings. A field `x` is the inventory variable `provision_x`."""

    driver_version: types.DriverVersion = "auto"
    """The NVIDIA driver: `auto`, a branch (`580`) or an exact version (`"580.178.04"`). With
    `auto`, an installed driver keeps its version, and a new node gets the version of the other
    nodes with its OS and GPU model. If there are none, it gets the first preferred branch that
    supports its GPUs and is available for its OS. With a branch, an installed driver of that branch
    keeps its version."""

    driver_source: Annotated[
        Literal["auto", "nvidia", "distro", "runfile", "none"], types.Keyword
    ] = "auto"
    """Where the driver comes from. `nvidia` is NVIDIA's repository, and `distro` is the
    distribution's packages. `runfile` is NVIDIA's `.run` installer, which needs an exact version
    and its checksum. With `none`, you manage the driver and provision only verifies it. `auto`
    keeps the source of an installed driver, and is otherwise `nvidia`."""

    driver_modules: Annotated[Literal["auto", "open", "proprietary"], types.Keyword] = "auto"
    """Which of NVIDIA's kernel modules to use. `auto` keeps the installed kind if it supports the
    GPUs, and otherwise takes the open ones where possible."""

    driver_packages: Annotated[tuple[types.PackageName, ...], types.CommaSeparated] = ()
    """The driver packages to install, in place of the default compute-only set. Put the kernel
    module's package first: its version is taken as the driver's."""

    driver_runfile_sha256: types.Checksums = ()
    """The SHA-256 checksums to accept for the `.run` file. An install from a `.run` file needs
    one."""

    module_options: types.ModuleOptions = Field(default_factory=dict)
    """Options of the kernel modules, such as `{NVreg_RestrictProfilingToAdminUsers: 0}`. Those
    that start with `uvm_` go to nvidia-uvm."""

    signing_key: secrets.SigningKey | None = None
    """For Secure Boot: the private key that DKMS signs the module with, as PEM text (such as from a
    vault) or a path on the controller. By default, each node uses its own DKMS key."""

    signing_certificate: types.Certificates | None = None
    """The certificate of `provision_signing_key`, as PEM text or a path on the controller."""

    fabric_manager: types.Switch = True
    """Run NVIDIA's fabric manager on nodes with NVSwitches. Turn it off if something else runs it,
    such as the hypervisor."""

    mig: types.Mig = "auto"
    """The MIG layout, which is created again at every boot. Give a list of profiles for every GPU
    (`[3g.20gb, 3g.20gb]`), or lists by GPU index, with `all` for the rest (`{0: [7g.40gb], all:
    off}`). `off` turns MIG off, and `keep` leaves it as it is. `auto` removes a layout that
    provision made, and leaves any other as it is."""

    dcgm: types.Switch = False
    """Install DCGM and run its service."""

    toolkit_version: types.ToolkitVersion = "auto"
    """The NVIDIA Container Toolkit: `auto` or an exact version (`"1.20.0"`). With `auto`, a node
    keeps an installed toolkit of 1.19.1 or later, or a vendor's own build of 1.17.8 or later. Any
    other node gets the newest."""

    kernel_version: types.KernelVersion = "keep"
    """The kernel to run: `keep` (the node's own), `latest`, or an exact release as `uname -r`
    prints it."""

    kernel_hold: types.Switch = True
    """Keep the OS's own updates from installing a kernel that the pinned driver may not work with.
    They can still install kernels of a series that the driver is known to build for, or kernels
    that have its signed modules."""

    replace_desktop: types.Switch = False
    """Change a host even if its desktop runs on an NVIDIA card and would lose its driver."""

    os_update: types.Switch = False
    """Upgrade the OS packages of GPU nodes, as `apt-get upgrade` or `dnf upgrade` does. The
    driver stays pinned, and a new kernel comes only from `provision_kernel_version`."""

    upgrade: types.Switch = False
    """Move the driver to its branch's newest patch and the toolkit to its newest release, unless
    a setting names an exact version. The same as `--upgrade`."""

    engine: Annotated[Engine, types.Keyword] = "auto"
    """The container engine. `auto` is the kubelet's runtime, or else the installed engine, or else
    Docker; on a node that uses Enroot, Apptainer or a batch scheduler instead, it is `none`. With
    `none`, the node gets no container toolkit and runs no test container."""

    engine_version: types.EngineVersion = "auto"
    """The container engine's version: `auto`, a release (`"26.1.5"`) or a package's whole version,
    which is then [pinned](containers.md#the-engines-version). With `auto`, an installed engine
    keeps its version, and a new one is the newest."""

    docker_source: Annotated[Literal["distro", "docker"], types.Keyword] = "distro"
    """Where to install Docker from, if it is missing: the distribution's packages or Docker's own
    repository. RHEL and its clones always use Docker's."""

    platforms: Annotated[tuple[Annotated[Platform, types.Keyword], ...], types.CommaSeparated] = ()
    """The cluster software to configure on the node. Each platform has settings of its own."""

    gpu_count: types.Count | None = None
    """How many GPUs the node must have. By default, as many as the PCI bus shows. Set it to catch a
    card that has dropped off the bus."""

    test_image: types.ImageName = "ubuntu:24.04"
    """The image of the test container. Any image with glibc will do: the toolkit supplies
    nvidia-smi."""

    registry_login: secrets.RegistryLogin | None = None
    """`user:password` for the test image's registry. It is not left on the node."""

    deep: types.Switch = False
    """Have verification also check NVLink and InfiniBand links, and run `dcgmi diag`. The same as
    `verify --deep`."""

    proxy: types.Proxy | None = None
    """The HTTP proxy for the package manager and the container engine. By default, their own proxy
    settings are left as they are."""

    proxy_login: secrets.ProxyLogin | None = None
    """`user:password` for `provision_proxy`."""

    no_proxy: types.Hosts = ()
    """The hosts and domains to reach without `provision_proxy`."""

    ca_certificate: types.Certificates | None = None
    """Private certificate authorities for the node to trust, as PEM text or a path on the
    controller."""

    bundle: Annotated[tuple[types.FilePath, ...], types.OneOrMore] = ()
    """The bundle files on the controller that packages and images come from, in place of any
    network. The same as `--bundle`."""

    bundle_trust: types.FilePath | None = None
    """A file of public SSH keys. A bundle is accepted if one of them has signed it. The same as
    `--trust`."""

    bundle_digest: types.Checksums = ()
    """The digests of the bundles to accept, as `provision bundle create` printed them. The same as
    `--digest`."""

    bundle_key_fingerprint: types.Fingerprints = ()
    """The fingerprints of more OpenPGP keys that may sign a bundle's packages. The keys that the
    node trusts, its distribution's, EPEL's and those in the other settings are always accepted."""

    bundle_images: Annotated[tuple[types.ImageName, ...], types.CommaSeparated] = ()
    """More container images to put in a bundle, besides the test image. They are loaded from it
    into the node's engine."""

    reboot: types.Switch = False
    """Allow a reboot of a node whose plan needs one. The same as `--reboot`."""

    prove_boot: types.Switch = False
    """Plan a reboot whenever the driver is installed or must be loaded anew, to prove that the node
    boots with it. The reboot still needs `--reboot`, or a yes on the terminal."""

    prepare_ahead: types.Switch = True
    """Have the nodes of a rollout download their packages and the test image before its first
    batch, and build a new driver's module at low priority while their jobs still run. If false, a
    node downloads when its batch begins, and builds while it is drained."""

    share_downloads: types.Switch = True
    """Have nodes that need the same packages download them once, and pass them to each other over
    TLS. Each checks them against its own package lists. If false, each downloads for itself."""

    share_port: types.Port = 0
    """The TCP port on which a node passes its downloads on, for a firewall between the nodes that
    must allow it. 0 is any free port."""

    approve: types.Switch = False
    """Allow a restart, reboot or driver change on a serving node. The same as `--yes`."""

    reboot_timeout: types.Seconds = 1800
    """How many seconds a node may take to come back from a reboot."""

    survey_timeout: types.Seconds = 120
    """How many seconds a node may take to answer the survey."""

    package_lock_timeout: types.Seconds = 600
    """How many seconds to wait while another program holds the package manager's lock."""

    driver_runfile_url: types.RunfileUrl = (
        "https://us.download.nvidia.com/tesla/{version}/NVIDIA-Linux-{arch}-{version}.run"
    )
    """The URL of the `.run` file. `{version}` becomes the driver's version, and `{arch}` becomes
    `x86_64` or `aarch64`."""

    epel_url: types.EpelUrl = (
        "https://dl.fedoraproject.org/pub/epel/epel-release-latest-{major}.noarch.rpm"
    )
    """The URL of the package that adds EPEL to RHEL, for DKMS. `{major}` becomes the release, such
    as `9`. RHEL's clones use their own package."""

    driver_repo_url: types.DriverUrl = (
        "https://developer.download.nvidia.com/compute/cuda/repos/{dist}/{arch}"
    )
    """NVIDIA's driver repository. `{dist}` becomes `ubuntu2404`, `rhel9` and so on; `{arch}`
    becomes `x86_64` or `sbsa`."""

    driver_repo_key_url: types.DriverUrl | None = None
    """The URL of the driver repository's signing key. By default, NVIDIA's key file in that
    repository."""

    driver_repo_key_fingerprint: types.Fingerprints = ()
    """The fingerprints to accept for the driver repository's key. By default, NVIDIA's for the
    node's OS."""

    toolkit_repo_url: types.ToolkitUrl = (
        "https://nvidia.github.io/libnvidia-container/stable/{format}/{arch}"
    )
    """The toolkit's repository. `{format}` becomes `deb` or `rpm`; `{arch}` becomes `amd64` or
    `arm64`, and on EL `x86_64` or `aarch64`."""

    toolkit_repo_key_url: types.ToolkitUrl = "https://nvidia.github.io/libnvidia-container/gpgkey"
    """The URL of the toolkit repository's signing key."""

    toolkit_repo_key_fingerprint: types.Fingerprints = ("C95B321B61E88C1809C4F759DDCAE044F796ECB0",)
    """The fingerprints to accept for the toolkit repository's key."""

    docker_repo_url: types.DockerUrl = "https://download.docker.com/linux/{os}"
    """Docker's repository, for `provision_docker_source: docker`. `{os}` becomes `ubuntu`,
    `debian`, `rhel` or `centos`."""

    docker_repo_key_url: types.DockerUrl | None = None
    """The URL of the Docker repository's signing key. By default, the file `gpg` in that
    repository."""

    docker_repo_key_fingerprint: types.Fingerprints = ("9DC858229FC7DD38854AE2D88D81803C0EBFCD88",)
    """The fingerprints to accept for the Docker repository's key. On RHEL and its clones, the
    default is that of Docker's key for rpm packages."""
