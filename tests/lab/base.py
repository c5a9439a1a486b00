"""The base image: plain Debian 13, with nothing of the lab in it."""

import re
from dataclasses import dataclass
from pathlib import Path

from . import cache, host
from .shell import run, say

SUITE = "trixie"
INSTALLED = (
    "ca-certificates",
    "dbus",
    "initramfs-tools",
    "iproute2",
    "kmod",
    "openssh-server",
    "procps",
    "python3",
    "sudo",
    "systemd",
    "systemd-sysv",
)
# Kept as .deb files, for the test image, the registry and the Docker repository.
DOWNLOADED = ("busybox-static", "docker-registry", "docker.io", "docker-cli")
OPTIONS = (
    "--mode=root",
    "--variant=apt",
    "--skip=cleanup/apt/lists",
    '--aptopt=Acquire::Languages "none"',
    '--aptopt=Acquire::Retries "3"',
    "--dpkgopt=force-unsafe-io",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/info/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    "--dpkgopt=path-include=/usr/share/man/man[1-9]",
    f"--include={','.join(INSTALLED)}",
    '--customize-hook=cd "$1/../debs" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG '
    f"apt-get -o APT::Sandbox::User=root download {' '.join(DOWNLOADED)}",
)


@dataclass(frozen=True)
class Base:
    folder: Path

    @property
    def root(self) -> Path:
        return self.folder / "root"

    @property
    def mirror(self) -> str:
        """Where the image came from: the host's mirror, or mmdebstrap's default."""
        return re.findall(r"https?://\S+", (self.root / "etc/apt/sources.list").read_text())[0]

    def deb(self, package: str) -> Path:
        return next((self.folder / "debs").glob(f"{package}_*.deb"))


def get() -> Base:
    mirror = host.debian_mirror()
    mirrors = [mirror] if mirror else []

    def build(folder: Path) -> None:
        say("building the Debian 13 base image (once, about 40 s)")
        (folder / "debs").mkdir()
        # In its own mount namespace, an interrupted build leaves nothing mounted.
        run("unshare", "--mount", "mmdebstrap", *OPTIONS, SUITE, folder / "root", *mirrors)

    return Base(cache.entry("base", [SUITE, host.architecture(), *OPTIONS, *mirrors], build))
