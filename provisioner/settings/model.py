"""Every setting. Validation and the reference page both come from this model."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from provisioner.settings import secrets, types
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
    """How many nodes may change at once, idle or serving: a count, or a percentage of those that
    change. By default, 10% of the serving nodes, and all the idle ones after their canaries. Where
    nodes differ in it, the smallest holds. The same as `--batch`."""

    max_failures: Share = "1"
    """The rollout stops once so many of its nodes have failed: a count or a percentage. Where nodes
    differ in it, the smallest holds. The same as `--max-failures`."""

    drain_timeout: types.Seconds = 3600
    """How many seconds a node's work has to end. After that the node goes back into service
    unchanged. The same as `--drain-timeout`."""

    drain_command: secrets.DrainCommand | None = None
    """Secret: a shell command, run on the controller, that takes the node `$PROVISION_HOST` out of
    service and returns when its jobs have ended. It replaces [the built-in ways](draining.md)."""

    resume_command: secrets.ResumeCommand | None = None
    """Secret: the command that puts it back. Each of the two needs the other."""

    force: types.Switch = False
    """End the processes, virtual machines, containers and pods that no scheduler or controller
    owns, if they are still there after `provision_drain_timeout`. The same as `--force`."""

    background_services: Annotated[tuple[str, ...], types.CommaSeparated] = ()
    """The site's own services and programs that are [nobody's work](draining.md#what-is-work), such
    as a monitoring agent: names of units or processes, or shell patterns."""

    rollback: types.Switch = True
    """Roll a node back if it worked before a change and fails verification after it.
    `--no-rollback` turns that off, and allows an upgrade that could not be rolled back."""

    retry: types.Switch = False
    """Try a version again that was rolled back on this node. The same as `--retry`."""

    rollback_further: types.Switch = False
    """Have `provision rollback` undo the change before one that it has undone already. The same as
    `--further`."""

    rollback_each: types.Switch = False
    """Have `provision rollback` undo each node's own last change, whichever run made it. The same
    as `--each`."""

    rollback_uninstall: types.Switch = False
    """Have `provision rollback` undo a first install too. The same as `--uninstall`."""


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
    ChangeSettings,
):
    """One node's settings. A field `x` is the inventory variable `provision_x`."""

    driver_version: types.DriverVersion = "auto"
    """`auto`, a branch (`580`) or an exact version (`"580.178.04"`). With `auto` an installed
    driver keeps its version, and a new node takes the version of its peers (same OS and GPU
    model), else the first preferred branch that suits its GPUs and is offered for its OS.
    A branch keeps whatever version of it is installed."""

    driver_source: Annotated[
        Literal["auto", "nvidia", "distro", "runfile", "none"], types.Keyword
    ] = "auto"
    """`nvidia` is NVIDIA's repository, `distro` the distribution's packages, and `none` a driver
    that is managed elsewhere and only verified. `runfile` is NVIDIA's `.run` installer, which
    needs an exact version and its checksum. `auto` is the source in use, otherwise `nvidia`."""

    driver_modules: Annotated[Literal["auto", "open", "proprietary"], types.Keyword] = "auto"
    """The kernel module flavour. `auto` is the flavour in use if it suits the GPUs, otherwise
    open where possible."""

    driver_packages: Annotated[tuple[types.PackageName, ...], types.CommaSeparated] = ()
    """Packages to install in place of the catalog's compute-only set. Put the kernel module's
    package first: its version is the driver's."""

    driver_runfile_sha256: types.Checksums = ()
    """The SHA-256 checksums that the `.run` file may have. Needed to install from one."""

    module_options: types.ModuleOptions = Field(default_factory=dict)
    """Options of the kernel modules, such as `{NVreg_RestrictProfilingToAdminUsers: 0}`. Those
    that start with `uvm_` go to nvidia-uvm."""

    signing_key: secrets.SigningKey | None = None
    """For Secure Boot: the private key that DKMS signs the module with, as PEM text (from a vault,
    say) or a path on the controller. By default, the node's own DKMS key."""

    signing_certificate: types.Certificates | None = None
    """That key's certificate, as PEM text or a path on the controller."""

    fabric_manager: types.Switch = True
    """Run the fabric manager where there are NVSwitches. Turn it off where something else does,
    such as the hypervisor."""

    mig: types.Mig = "auto"
    """The MIG layout, made again at every boot: `keep` (leave it alone), `off`, a list of profiles
    for every GPU (`[3g.20gb, 3g.20gb]`), or lists by GPU index, with `all` for the rest
    (`{0: [7g.40gb], all: off}`). `auto` undoes a layout that provision made, and leaves any other
    alone."""

    dcgm: types.Switch = False
    """Install DCGM and run its service."""

    toolkit_version: types.ToolkitVersion = "auto"
    """The NVIDIA Container Toolkit: `auto` or an exact version (`"1.20.0"`). With `auto` an
    installed one of 1.19.1 or later stays, as does a vendor's own build of 1.17.8 or later. Any
    other node gets the newest."""

    kernel_version: types.KernelVersion = "keep"
    """`keep`, `latest` or an exact release as `uname -r` prints it."""

    kernel_hold: types.Switch = True
    """Have the OS's own updates bring only kernels that the pinned driver will serve: those of the
    series that it is known to build for, or those that have its signed modules."""

    replace_desktop: types.Switch = False
    """Go ahead on a host whose desktop runs on an NVIDIA card, and would lose its driver."""

    os_update: types.Switch = False
    """Upgrade the OS packages of GPU nodes, as `apt-get upgrade` or `dnf upgrade` does. The
    driver stays pinned, and a new kernel comes only from `provision_kernel_version`."""

    upgrade: types.Switch = False
    """Move the driver to its branch's newest patch and the toolkit to its newest release, unless
    a setting names an exact version. The same as `--upgrade`."""

    engine: Annotated[Engine, types.Keyword] = "auto"
    """The container engine. `auto` is the kubelet's runtime, else what is installed, else Docker;
    but `none` where Enroot, Apptainer or a batch scheduler serves. `none` leaves out the toolkit
    and the test container."""

    docker_source: Annotated[Literal["distro", "docker"], types.Keyword] = "distro"
    """Where a missing Docker comes from: the distribution's packages or Docker's repository.
    On EL it is always Docker's."""

    platforms: Annotated[tuple[Annotated[Platform, types.Keyword], ...], types.CommaSeparated] = ()
    """The cluster software to configure. Each has a page under docs/platforms."""

    gpu_count: types.Count | None = None
    """How many GPUs the node must have. By default, as many as the PCI bus shows; set it to catch
    a card that has left the bus altogether."""

    test_image: types.ImageName = "ubuntu:24.04"
    """The image of the test container. Any image with glibc will do: the toolkit supplies
    nvidia-smi."""

    registry_login: secrets.RegistryLogin | None = None
    """`user:password` for the test image's registry. It is not left on the node."""

    deep: types.Switch = False
    """Have verification also check NVLink and InfiniBand links, and run `dcgmi diag`. The same as
    `verify --deep`."""

    proxy: types.Proxy | None = None
    """The HTTP proxy for the package manager and the container engine. By default, each keeps
    what it has."""

    proxy_login: secrets.ProxyLogin | None = None
    """`user:password` for that proxy."""

    no_proxy: types.Hosts = ()
    """The hosts and domains to reach without it."""

    ca_certificate: types.Certificates | None = None
    """Private certificate authorities for the node to trust, as PEM text or a path on the
    controller."""

    bundle: Annotated[tuple[types.FilePath, ...], types.OneOrMore] = ()
    """The bundles on the controller that packages and images come from, in place of any network.
    The same as `--bundle`."""

    bundle_trust: types.FilePath | None = None
    """The file of keys, one of which must have signed each bundle. The same as `--trust`."""

    bundle_digest: types.Checksums = ()
    """The digests that `bundle create` printed, which vouch for those bundles. The same as
    `--digest`."""

    bundle_key_fingerprint: types.Fingerprints = ()
    """OpenPGP keys that may sign a bundle's packages, besides those that the node trusts, its
    distribution's, EPEL's and those of the other settings."""

    bundle_images: Annotated[tuple[types.ImageName, ...], types.CommaSeparated] = ()
    """Images besides the test image to put in a bundle, and from it into this node's engine."""

    reboot: types.Switch = False
    """Allow a reboot where one is due. The same as `--reboot`."""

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
    """The `.run` file. `{arch}` becomes `x86_64` or `aarch64`."""

    epel_url: types.EpelUrl = (
        "https://dl.fedoraproject.org/pub/epel/epel-release-latest-{major}.noarch.rpm"
    )
    """The package that adds EPEL, which has DKMS, to RHEL. Its clones bring their own."""

    driver_repo_url: types.DriverUrl = (
        "https://developer.download.nvidia.com/compute/cuda/repos/{dist}/{arch}"
    )
    """NVIDIA's driver repository. `{dist}` becomes `ubuntu2404`, `rhel9` and so on; `{arch}`
    becomes `x86_64` or `sbsa`."""

    driver_repo_key_url: types.DriverUrl | None = None
    """Its signing key. By default, NVIDIA's key file in the repository."""

    driver_repo_key_fingerprint: types.Fingerprints = ()
    """The fingerprints that this key file may hold. By default, NVIDIA's for the node's OS."""

    toolkit_repo_url: types.ToolkitUrl = (
        "https://nvidia.github.io/libnvidia-container/stable/{format}/{arch}"
    )
    """The toolkit's repository. `{format}` becomes `deb` or `rpm`; `{arch}` becomes `amd64` or
    `arm64`, and on EL `x86_64` or `aarch64`."""

    toolkit_repo_key_url: types.ToolkitUrl = "https://nvidia.github.io/libnvidia-container/gpgkey"
    """Its signing key."""

    toolkit_repo_key_fingerprint: types.Fingerprints = ("C95B321B61E88C1809C4F759DDCAE044F796ECB0",)
    """The fingerprints that this key file may hold."""

    docker_repo_url: types.DockerUrl = "https://download.docker.com/linux/{os}"
    """Docker's repository, for `provision_docker_source: docker`. `{os}` becomes `ubuntu`,
    `debian`, `rhel` or `centos`."""

    docker_repo_key_url: types.DockerUrl | None = None
    """Its signing key. By default, the file `gpg` in the repository."""

    docker_repo_key_fingerprint: types.Fingerprints = ("9DC858229FC7DD38854AE2D88D81803C0EBFCD88",)
    """The fingerprints that this key file may hold. On EL the default is that of Docker's key for
    rpm packages."""
