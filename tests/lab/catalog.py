"""The stand-in packages: their names, versions, dependencies and contents."""

from collections.abc import Iterator
from functools import partial

from . import cuda, elf, templates
from .base import Base
from .debs import Package

KERNELS = ("6.12.10", "6.12.20")  # Nodes start with the first.
DEBIAN_DRIVERS = ("590.48.01-1", "595.71.05-1", "595.91.07-1", "615.71.09-1")
UBUNTU_DRIVERS = ("580.126.09-0ubuntu1", "580.178.04-0ubuntu1", "595.91.07-1ubuntu1")
TOOLKITS = ("1.19.1-1", "1.20.0-1")
CUDA = {580: "13.0", 590: "13.1", 595: "13.2", 615: "13.4"}
FIRST_OPEN_ONLY_BRANCH = 615
TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
LICENCES = {"open": "Dual MIT/GPL", "proprietary": "NVIDIA"}
LIBRARIES = ("libcuda", "libnvidia-ml", "libnvidia-ptxjitcompiler")


def release(kernel: str) -> str:
    return f"{kernel}-1-lab"


def kernel_packages(kernel: str, architecture: str) -> Iterator[Package]:
    version, name = f"{kernel}-1", release(kernel)
    package = partial(Package, version=version, architecture=architecture)
    modules = f"usr/lib/modules/{name}"
    lists = ("modules.order", "modules.builtin", "modules.builtin.modinfo")
    # A kernel needs one module of its own: DKMS deletes an empty modules.dep for good.
    nouveau = elf.kernel_module(architecture, name="nouveau", vermagic=f"{name} SMP")
    yield package(
        f"linux-image-{name}",
        depends=["kmod", "initramfs-tools"],
        files=templates.tree("packages/linux-image", RELEASE=name)
        | {f"{modules}/{file}": b"" for file in lists}
        | {f"{modules}/kernel/drivers/gpu/drm/nouveau/nouveau.ko": nouveau},
    )
    yield package(
        f"linux-headers-{name}",
        files=templates.tree("packages/linux-headers", RELEASE=name),
        links={f"{modules}/build": f"/usr/src/linux-headers-{name}"},
    )
    for kind in ("image", "headers"):
        yield package(f"linux-{kind}-lab", depends=[f"linux-{kind}-{name} (= {version})"])


class Release:
    """Makes packages that share one version and depend on each other at exactly that version."""

    def __init__(self, version: str, architecture: str, libdir: str = "") -> None:
        self.version, self.architecture = version, architecture
        self.libdir = libdir or f"usr/lib/{TRIPLETS[architecture]}"
        self.upstream = version.rpartition(":")[2].partition("-")[0]
        self.branch = int(self.upstream.partition(".")[0])

    def package(
        self,
        name: str,
        *trees: str,
        libraries: tuple[str, ...] = (),
        siblings: tuple[str, ...] = (),
        depends: tuple[str, ...] = (),
        conflicts: tuple[str, ...] = (),
        **values: str,
    ) -> Package:
        exact = [f"{sibling} (= {self.version})" for sibling in siblings]
        package = Package(name, self.version, self.architecture, [*exact, *depends], conflicts)
        triplet = TRIPLETS[self.architecture]
        values |= {"VERSION": self.upstream, "TRIPLET": triplet, "CUDA": CUDA.get(self.branch, "")}
        values.setdefault("DKMS", "nvidia")
        for tree in (*trees, "library") if libraries else trees:
            package.files |= templates.tree(f"packages/{tree}", **values)
        for library in libraries:
            soname, file = f"{library}.so.1", f"{library}.so.{self.upstream}"
            content = elf.shared_object(soname, self.upstream, self.architecture)
            if library == "libcuda":
                content = cuda.library(self.upstream, CUDA[self.branch])
            package.files[f"{self.libdir}/{file}"] = content
            package.links[f"{self.libdir}/{soname}"] = file
        return package

    def modules(self, closed: str, opened: str, family: tuple[str, ...]) -> Iterator[Package]:
        """The DKMS package of each flavour. It conflicts with the rest of its family."""
        for name, licence in ((opened, LICENCES["open"]), (closed, LICENCES["proprietary"])):
            if name == opened or self.branch < FIRST_OPEN_ONLY_BRANCH:
                rivals = tuple(other for other in family if other != name)
                yield self.package(
                    name, "nvidia-dkms", depends=("dkms",), conflicts=rivals, LICENSE=licence
                )


def debian_driver(architecture: str) -> Iterator[Package]:
    family = ("nvidia-kernel-dkms", "nvidia-kernel-open-dkms")
    for version in DEBIAN_DRIVERS:
        driver = Release(version, architecture)
        yield from driver.modules(*family, family)
        yield driver.package("libnvidia-ptxjitcompiler1", libraries=("libnvidia-ptxjitcompiler",))
        yield driver.package(
            "libcuda1", libraries=("libcuda",), siblings=("libnvidia-ptxjitcompiler1",)
        )
        yield driver.package("libnvidia-ml1", libraries=("libnvidia-ml",))
        yield driver.package("nvidia-modprobe", "nvidia-modprobe")
        yield driver.package("nvidia-persistenced", "nvidia-persistenced", "persistenced-enabled")
        yield driver.package(
            "nvidia-driver-cuda",
            "nvidia-smi",
            siblings=("libcuda1", "libnvidia-ml1", "nvidia-persistenced", "nvidia-modprobe"),
        )


def ubuntu_driver(architecture: str) -> Iterator[Package]:
    """Up to 580 the branch is part of each name."""
    family = ("nvidia-dkms-580", "nvidia-dkms-580-open", "nvidia-dkms", "nvidia-dkms-open")
    for version in UBUNTU_DRIVERS:
        driver = Release(version, architecture)
        if driver.branch == 580:
            compute = ("libnvidia-compute-580",)
            yield from driver.modules("nvidia-dkms-580", "nvidia-dkms-580-open", family)
            yield driver.package(*compute, libraries=LIBRARIES)
            yield driver.package("nvidia-utils-580", "nvidia-smi", siblings=compute)
            yield driver.package(
                "nvidia-compute-utils-580",
                "nvidia-persistenced",
                "persistenced-static",
                siblings=compute,
            )
        else:
            yield from driver.modules("nvidia-dkms", "nvidia-dkms-open", family)
            yield driver.package(
                "libnvidia-compute",
                "nvidia-smi",
                libraries=LIBRARIES,
                conflicts=("libnvidia-compute-580", "nvidia-utils-580"),
            )
            yield driver.package("nvidia-modprobe", "nvidia-modprobe")
            yield driver.package(
                "nvidia-persistenced",
                "nvidia-persistenced",
                "persistenced-enabled",
                conflicts=("nvidia-compute-utils-580",),
            )


def toolkit(architecture: str) -> Iterator[Package]:
    base, tools = "nvidia-container-toolkit-base", "libnvidia-container-tools"
    watched = "\n".join(f"PathChanged=/lib/modules/{release(k)}/modules.dep" for k in KERNELS)
    for version in TOOLKITS:
        kit = Release(version, architecture)
        yield kit.package("libnvidia-container1")
        yield kit.package(tools, siblings=("libnvidia-container1",))
        yield kit.package(base, base, depends=("python3",), WATCHED_MODULES=watched)
        yield kit.package(
            "nvidia-container-toolkit", "nvidia-container-toolkit", siblings=(base, tools)
        )


def docker(base: Base, suffix: str, architecture: str) -> Iterator[Package]:
    """Debian's Docker under Docker's names.

    docker.io conflicts with docker-ce, and docker-cli with docker-ce-cli, so those two are
    renamed copies and not dependencies.
    """
    version = f"5:26.1.5-1~{suffix}"
    yield Package("containerd.io", f"1.7.24-1~{suffix}", architecture, ["containerd", "runc"])
    yield Package("docker-ce-cli", version, architecture, renames=base.deb("docker-cli"))
    engine_needs = ["containerd.io", "docker-ce-cli", "adduser", "iptables", "tini"]
    yield Package("docker-ce", version, architecture, engine_needs, renames=base.deb("docker.io"))
