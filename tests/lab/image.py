"""Everything that labs share: the base image, the stand-in layer over it, the repositories."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import base, cache, catalog, host, repos, templates
from .shell import STANDINS, run, say, write

# Each node maps this name to its own lab's bridge, so one layer serves every subnet.
REPO_HOST = "repo.lab.example"
REPO_PORT = 18080


@dataclass(frozen=True)
class Image:
    base: base.Base
    folder: Path

    @property
    def layers(self) -> list[Path]:
        """Topmost first, as overlayfs wants them."""
        return [self.folder / "layer", self.base.root]

    @property
    def repos(self) -> Path:
        return self.folder / "repos"

    @property
    def tools(self) -> Path:
        """Unpacked, because installing them would start a service or replace a busybox."""
        return self.folder / "tools/usr/bin"

    @property
    def node_mirror(self) -> str:
        """Nodes use plain HTTP, which the proxy can cache."""
        return self.base.mirror.replace("https://", "http://", 1)

    @property
    def fingerprints(self) -> dict[str, str]:
        return json.loads((self.folder / "fingerprints.json").read_text())


def sources(with_el: bool = False) -> Iterator[str | Path]:
    """The name and content of each of the lab's files."""
    top = STANDINS.parent
    for file in templates.files_under(top):
        name = file.relative_to(top)
        if with_el or "el" not in name.parts:
            yield from (str(name), file)


def get() -> Image:
    debian = base.get()
    inputs = [debian.folder.name, *sources()]
    return Image(debian, cache.entry("standins", inputs, lambda at: _build(Image(debian, at))))


def _build(image: Image) -> None:
    say("building the stand-in packages")
    architecture = host.architecture()
    fingerprints = repos.build(image.repos, image.base, architecture)
    write(image.folder / "fingerprints.json", json.dumps(fingerprints))
    for package in ("busybox-static", "docker-registry"):
        run("dpkg-deb", "--extract", image.base.deb(package), image.folder / "tools")

    layer, kernel_repo = image.layers[0], image.repos / "kernel"
    server = f"{REPO_HOST}:{REPO_PORT}"
    templates.install(
        "system", layer, MIRROR=image.node_mirror, KERNEL_REPO=f"http://{server}/kernel"
    )
    templates.install("podman", layer)
    write(layer / "usr/share/keyrings/lab-kernel.asc", (kernel_repo / "key.asc").read_bytes())
    for index in ("InRelease", "Packages"):
        listed = layer / f"var/lib/apt/lists/{server}_kernel_._{index}"
        write(listed, (kernel_repo / index).read_bytes())
    for package in catalog.kernel_packages(catalog.KERNELS[0], architecture):
        if package.name.startswith("linux-image"):
            write(layer / "var/tmp" / package.filename, package.build())
    (layer / "var/tmp").chmod(0o1777)

    run("unshare", "--mount", "sh", STANDINS / "host/build-layer", image.base.root, image.folder)
    shutil.rmtree(image.folder / "work")
