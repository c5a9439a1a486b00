"""Ubuntu's own driver packages. They are in the kernel's repository, as in Ubuntu's archive."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import catalog, templates
from .debs import Package
from .shell import run, write

VERSION = "580.178.04-0ubuntu0.24.04.1"
SERIES = "580-server"
FLAVOURS = {SERIES: "proprietary", f"{SERIES}-open": "open"}
SIGNER = "Lab Ltd. Kernel Module Signing"
# NVIDIA's packages with the same files. The real ones conflict through virtual packages.
RIVALS = {
    "modules": ("nvidia-dkms-580", "nvidia-dkms-580-open", "nvidia-dkms", "nvidia-dkms-open"),
    "libraries": ("libnvidia-compute-580", "libnvidia-compute"),
    "smi": ("nvidia-utils-580", "libnvidia-compute"),
    "daemon": ("nvidia-compute-utils-580", "nvidia-persistenced"),
}


def ubuntu_driver(architecture: str) -> Iterator[Package]:
    driver = catalog.Release(VERSION, architecture)
    compute, tools, cfg, common = (
        f"{stem}-{SERIES}"
        for stem in (
            "libnvidia-compute",
            "nvidia-compute-utils",
            "libnvidia-cfg1",
            "nvidia-kernel-common",
        )
    )
    yield driver.package(common)
    yield driver.package(cfg)
    yield driver.package(
        compute, libraries=catalog.LIBRARIES, siblings=(common,), conflicts=RIVALS["libraries"]
    )
    yield driver.package(
        f"nvidia-utils-{SERIES}", "nvidia-smi", siblings=(compute,), conflicts=RIVALS["smi"]
    )
    daemon = ("nvidia-persistenced", "persistenced-static")
    yield driver.package(tools, *daemon, siblings=(compute,), conflicts=RIVALS["daemon"])
    yield driver.package("nvidia-fabricmanager-580", "nvidia-fabricmanager", depends=(common,))
    yield driver.package("libnvidia-nscq-580", libraries=("libnvidia-nscq",))

    with tempfile.TemporaryDirectory() as folder:
        signer = Signer(Path(folder))
        for suffix in FLAVOURS:
            source, dkms = _source_and_dkms(driver, suffix, common)
            bare = f"nvidia-headless-no-dkms-{suffix}"
            yield from (source, dkms)
            yield driver.package(bare, siblings=(common, source.name, compute, tools, cfg))
            yield driver.package(f"nvidia-headless-{suffix}", siblings=(bare, dkms.name))
            for kernel in catalog.KERNELS:
                yield from _prebuilt(source, suffix, kernel, signer, f"{common} (= {VERSION})")


def _source_and_dkms(driver: catalog.Release, suffix: str, common: str) -> tuple[Package, Package]:
    """One has the files, and the other the scripts. DKMS knows the module as nvidia-srv."""
    others = [f"nvidia-kernel-source-{other}" for other in FLAVOURS if other != suffix]
    source = driver.package(
        f"nvidia-kernel-source-{suffix}",
        "nvidia-dkms",
        conflicts=(*RIVALS["modules"], *others),
        LICENSE=catalog.LICENCES[FLAVOURS[suffix]],
        DKMS="nvidia-srv",
    )
    dkms = driver.package(
        f"nvidia-dkms-{suffix}", siblings=(source.name, common), depends=("dkms",)
    )
    for script in ("DEBIAN/postinst", "DEBIAN/prerm"):
        dkms.files[script] = source.files.pop(script)
    return source, dkms


class Signer:
    """Builds modules, and signs them with a key that the kernel trusts from the start."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._key = folder, folder / "key.pem"
        self.certificate = folder / "key.der"
        request = ("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "36500")
        files = ("-keyout", self._key, "-outform", "DER", "-out", self.certificate)
        run(*request, "-subj", f"/CN={SIGNER}", *files)

    def module(self, source: Package, release: str, name: str) -> bytes:
        templates.install("packages/linux-headers", self._folder, RELEASE=release)
        headers, output = self._folder / f"usr/src/linux-headers-{release}", self._folder / "m.ko"
        code = next(text for path, text in source.files.items() if path.endswith("module.c"))
        write(self._folder / "module.c", code)
        needs = "" if name == "nvidia" else "nvidia"
        values = (f'-DNAME="{name}"', f"-DMODULE_{name}", f'-DDEPENDS="{needs}"', '-DOFED=""')
        run("gcc", "-c", f"-I{headers}/include", *values, "-o", output, self._folder / "module.c")
        run("bash", headers / "scripts/sign-file", "sha256", self._key, self.certificate, output)
        return output.read_bytes()


def _prebuilt(
    source: Package, suffix: str, kernel: str, signer: Signer, common: str
) -> Iterator[Package]:
    """Signed modules for one kernel, and the package that follows the newest kernel."""
    release, version = catalog.release(kernel), f"{kernel}-1"
    name = f"linux-modules-nvidia-{suffix}-{release}"
    files = templates.tree("packages/prebuilt-modules", RELEASE=release)
    files[f"usr/lib/provision-lab/built-in-keys/{name}"] = signer.certificate.read_bytes()
    for module in ("nvidia", "nvidia-uvm"):
        path = f"usr/lib/modules/{release}/kernel/nvidia-580srv/{module}.ko"
        files[path] = signer.module(source, release, module.replace("-", "_"))
    others = [f"linux-modules-nvidia-{other}-{release}" for other in FLAVOURS if other != suffix]
    needs = [f"linux-image-{release}", common]
    yield Package(name, version, source.architecture, needs, others, files)
    follower = f"linux-modules-nvidia-{suffix}-lab"
    yield Package(follower, version, source.architecture, [f"{name} (= {version})"])
