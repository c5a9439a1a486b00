"""Every setting. Validation and the reference page both come from this model."""

from typing import Annotated, Literal

from provisioner.settings import types
from provisioner.value import Value

PREFIX = "provision_"

Platform = Literal["cdsw", "determined", "directml", "kubernetes", "wmlce", "slurm", "bright"]
Engine = Literal["auto", "docker", "podman", "containerd", "crio", "none"]


class Settings(Value):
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
    that is managed elsewhere and only verified. `auto` is the source in use, otherwise `nvidia`.
    `runfile` is not supported yet, and blocks the node."""

    driver_modules: Annotated[Literal["auto", "open", "proprietary"], types.Keyword] = "auto"
    """The kernel module flavour. `auto` is the flavour in use if it suits the GPUs, otherwise
    open where possible."""

    driver_packages: Annotated[tuple[types.PackageName, ...], types.CommaSeparated] = ()
    """Packages to install in place of the catalog's compute-only set. Put the kernel module's
    package first: its version is the driver's."""

    toolkit_version: types.ToolkitVersion = "auto"
    """The NVIDIA Container Toolkit: `auto` or an exact version (`"1.20.0"`). With `auto` an
    installed one stays, and a new node gets the newest."""

    kernel_version: types.KernelVersion = "keep"
    """`keep`, `latest` or an exact release as `uname -r` prints it."""

    os_update: types.Switch = False
    """Upgrade the OS packages of GPU nodes, as `apt-get upgrade` does. The driver stays pinned,
    and a new kernel comes only from `provision_kernel_version`."""

    upgrade: types.Switch = False
    """Move the driver to its branch's newest patch and the toolkit to its newest release, unless
    a setting names an exact version. The same as `--upgrade`."""

    engine: Annotated[Engine, types.Keyword] = "auto"
    """The container engine. `auto` is the kubelet's runtime, else what is installed, else Docker;
    but `none`, with a warning, where Enroot or Apptainer serves. `none` leaves out the toolkit and
    the test container. `podman`, `containerd` and `crio` are not supported yet, and block the
    node."""

    docker_source: Annotated[Literal["distro", "docker"], types.Keyword] = "distro"
    """Where a missing Docker comes from: the distribution's packages or Docker's repository."""

    platforms: Annotated[tuple[Annotated[Platform, types.Keyword], ...], types.CommaSeparated] = ()
    """The cluster software to configure. Only `cdsw` is supported yet; the others block the
    node."""

    gpu_count: types.Count | None = None
    """How many GPUs the node must have. By default, as many as the PCI bus shows; set it to catch
    a card that has left the bus altogether."""

    test_image: types.ImageName = "ubuntu:24.04"
    """The image of the test container. Any image with glibc will do: the toolkit supplies
    nvidia-smi."""

    reboot: types.Switch = False
    """Allow a reboot where one is due. The same as `--reboot`."""

    approve: types.Switch = False
    """Allow a restart, reboot or driver change on a serving node. The same as `--yes`."""

    reboot_timeout: types.Seconds = 1800
    """How many seconds a node may take to come back from a reboot."""

    survey_timeout: types.Seconds = 120
    """How many seconds a node may take to answer the survey."""

    driver_repo_url: types.DriverUrl = (
        "https://developer.download.nvidia.com/compute/cuda/repos/{dist}/{arch}"
    )
    """NVIDIA's driver repository. `{dist}` becomes `ubuntu2404`, `debian13` and so on; `{arch}`
    becomes `x86_64` or `sbsa`."""

    driver_repo_key_url: types.DriverUrl | None = None
    """Its signing key. By default, NVIDIA's key file in the repository."""

    driver_repo_key_fingerprint: types.Fingerprints = ()
    """The fingerprints that this key file may hold. By default, NVIDIA's for the node's OS."""

    toolkit_repo_url: types.ToolkitUrl = (
        "https://nvidia.github.io/libnvidia-container/stable/deb/{arch}"
    )
    """The toolkit's repository. `{arch}` becomes `amd64` or `arm64`."""

    toolkit_repo_key_url: types.ToolkitUrl = "https://nvidia.github.io/libnvidia-container/gpgkey"
    """Its signing key."""

    toolkit_repo_key_fingerprint: types.Fingerprints = ("C95B321B61E88C1809C4F759DDCAE044F796ECB0",)
    """The fingerprints that this key file may hold."""

    docker_repo_url: types.DockerUrl = "https://download.docker.com/linux/{os}"
    """Docker's repository, for `provision_docker_source: docker`. `{os}` becomes `ubuntu` or
    `debian`."""

    docker_repo_key_url: types.DockerUrl | None = None
    """Its signing key. By default, the file `gpg` in the repository."""

    docker_repo_key_fingerprint: types.Fingerprints = ("9DC858229FC7DD38854AE2D88D81803C0EBFCD88",)
    """The fingerprints that this key file may hold."""
