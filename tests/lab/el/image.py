"""The layers and repositories of a release, built when a lab first needs them."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .. import cache, repos, templates
from ..image import Image, sources
from ..shell import STANDINS, run, say, write
from . import python36, vendors
from .distribution import Distribution
from .releases import Rocky
from .rpms import Repo

SCRIPTS = STANDINS / "el/build"


@dataclass(frozen=True)
class ElImage:
    layers: list[Path]  # Topmost first.
    repos: list[Path]


def get(rocky: Rocky, debian: Image, proxy: str) -> ElImage:
    def build_tools(folder: Path) -> None:
        say("building the EL nodes' tools (once, about 40 s)")
        _enter([debian.base.root], folder, "tools", debian.node_mirror, proxy)

    recipe = [debian.base.folder.name, SCRIPTS / "enter", SCRIPTS / "tools"]
    builder = _Builder(debian, cache.entry("el-tools", recipe, build_tools) / "layer")
    inputs = [debian.folder.name, builder.tools.parent.name, *sources(with_el=True)]
    shared = cache.entry("el-toolkit", inputs, builder.toolkit)
    own = cache.entry(rocky.dist, inputs, lambda folder: builder.release(rocky, folder))
    return ElImage([own / "layer", *builder.below], [shared / "repos", own / "repos"])


def _enter(lower: list[Path], folder: Path, script: str, *arguments: object) -> None:
    layers = ":".join(map(str, lower))
    run("unshare", "--mount", "sh", SCRIPTS / "enter", layers, folder, SCRIPTS / script, *arguments)
    shutil.rmtree(folder / "work")


class _Builder:
    def __init__(self, debian: Image, tools: Path) -> None:
        self.debian, self.tools = debian, tools
        self.below = [debian.layers[0], tools, debian.base.root]

    def toolkit(self, folder: Path) -> None:
        self._build_repos(folder, [vendors.toolkit()])

    def release(self, rocky: Rocky, folder: Path) -> None:
        say(f"building Rocky Linux {rocky.version}")
        with repos.signing_keys(("rocky", "epel")) as keys:
            for name, key in keys.items():
                write(folder / f"keys/{name}.asc", key.secret, 0o600)
        distribution = Distribution(rocky, self.tools, {n: key.public for n, key in keys.items()})
        driver, docker = vendors.driver(rocky), vendors.docker(rocky, self.tools)
        self._build_repos(folder, [*distribution.repos(), driver, docker])

        top, apt = folder / "repos", self.debian.repos
        driver_key = next(apt.glob("cuda/*/*/*.pub"))
        shutil.copy(driver_key, top / driver.folder / f"{rocky.driver_key}.pub")
        shutil.copy(apt / "docker/debian/gpg", top / "docker/rhel")
        shutil.copytree(top / "docker/rhel", top / "docker/centos")

        templates.install("el/system", folder / "layer")
        baseos = f"/mnt/repos/{distribution.folder('BaseOS')}"
        installed = [f"{baseos}/{package.filename}" for package in distribution.installed()]
        _enter(self.below, folder, "pose", *installed)
        if rocky.major == 8:
            python36.install(folder / "layer")

    def _build_repos(self, folder: Path, wanted: Iterable[Repo]) -> None:
        shutil.copytree(self.debian.folder / "keys", folder / "keys", dirs_exist_ok=True)
        for number, repo in enumerate(wanted):
            repo.write_job(folder, f"jobs/{number}", self.debian.base.root)
        _enter([self.tools, self.debian.base.root], folder, "repos")
        for scratch in ("jobs", "keys", "layer"):
            shutil.rmtree(folder / scratch)
