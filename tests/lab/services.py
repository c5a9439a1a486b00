"""What listens on the bridge: the repositories, the Debian proxy and the registry."""

import socket
import sys
from pathlib import Path

from . import cache, host, registry, templates
from .cgroups import Cgroup
from .image import REPO_PORT, Image
from .shell import LabError, run, wait_until, write

PROXY_PORT = 13142
REGISTRY_PORT = 15000


def listens(address: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((address, port)) == 0


class Services:
    def __init__(self, folder: Path, cgroup: Cgroup, address: str) -> None:
        self.folder, self.cgroup, self.address = folder, cgroup, address
        self.authority = folder / "ca.crt"
        self._served = folder / "served"
        self.proxy_url = f"http://{address}:{PROXY_PORT}"
        self.repo_url = f"http://{address}:{REPO_PORT}"
        self.registry = f"{address}:{REGISTRY_PORT}"
        self.test_image = f"{self.registry}/{registry.REPOSITORY}:{registry.TAG}"

    def start(self, image: Image) -> None:
        self.folder.mkdir(mode=0o700)
        self._start_repos(image)
        self._start_proxy(image)
        self._start_registry(image)
        for name, port in (
            ("repos", REPO_PORT),
            ("proxy", PROXY_PORT),
            ("registry", REGISTRY_PORT),
        ):
            if not wait_until(lambda port=port: listens(self.address, port), 20):
                raise LabError(f"the {name} service did not start:\n{self._log(name).read_text()}")
        busybox = image.tools / "busybox"
        registry.push_test_image(self.registry, self.authority, busybox, host.architecture())

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def publish(self, repos: Path) -> None:
        """Serve this folder's files too, in place of any of the same names."""
        with cache.locked(self.folder / "publishing.lock"):
            run("cp", "--recursive", "--symbolic-link", "--force", f"{repos}/.", self._served)

    def _start_repos(self, image: Image) -> None:
        self.publish(image.repos)
        server = (sys.executable, "-I", "-m", "http.server", "--bind", self.address)
        self.cgroup.start(*server, "--directory", self._served, REPO_PORT, log=self._log("repos"))

    def _start_proxy(self, image: Image) -> None:
        upstream = host.http_proxy()
        with cache.downloads() as (downloads, reservation):
            config = templates.text(
                "host/acng.conf",
                BRIDGE=self.address,
                PORT=PROXY_PORT,
                CACHE=downloads,
                FOLDER=self.folder,
                NODE_MIRROR=image.node_mirror,
                MIRROR=image.base.mirror,
                PROXY_SETTING=f"Proxy: {upstream}" if upstream else "",
            )
            write(self.folder / "acng.conf", config)
            self.cgroup.start(
                "apt-cacher-ng", "-c", self.folder, log=self._log("proxy"), pass_fds=(reservation,)
            )

    def _start_registry(self, image: Image) -> None:
        registry.make_certificates(self.folder, self.address)
        config = self.folder / "registry.yml"
        write(
            config, templates.text("host/registry.yml", FOLDER=self.folder, ADDRESS=self.registry)
        )
        # The registry takes REGISTRY_* variables as settings, so it gets no environment.
        program = ("env", "-i", image.tools / "docker-registry")
        self.cgroup.start(*program, "serve", config, log=self._log("registry"))
