"""A lab: a network, its services and its nodes. All state is on disk, so any process can attach."""

import json
import secrets
import shlex
import shutil
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import cache, host, identity, image, inventory
from .base import Base
from .cgroups import Cgroup
from .el import image as el_image
from .el.releases import RELEASES
from .network import Network, parse_subnet
from .node import Node
from .services import Services
from .shell import LabError, give_to_caller, write
from .spec import NodeSpec, check_name

STATE = Path("/var/lib/provision-lab")
DEFAULT_NAME = "lab"
DEFAULT_SUBNET = "198.18.0.0/24"


def _in_parallel(action: Callable[[Node], None], nodes: list[Node]) -> None:
    with ThreadPoolExecutor(max_workers=32) as pool:
        list(pool.map(action, nodes))


class Lab:
    def __init__(self, name: str = DEFAULT_NAME, subnet: str = DEFAULT_SUBNET) -> None:
        check_name("lab", name)
        self.name, self.subnet = name, str(parse_subnet(subnet))
        self.label = f"provision-lab.{name}"
        self.folder = STATE / name
        self.snapshots = self.folder / "snapshots"
        self.ssh_key = self.folder / "id_ed25519"
        self.known_hosts = self.folder / "known_hosts"
        self.cgroup = Cgroup(self.label)
        self.network = Network(self.label, parse_subnet(subnet))
        self.services = Services(
            self.folder / "services", self.cgroup.child("services"), self.network.address
        )
        self._record_file = self.folder / "lab.json"

    @classmethod
    def open(cls, name: str = DEFAULT_NAME) -> "Lab":
        """Attach to a lab that is up."""
        lab = cls(name)
        if not lab.is_up:
            raise LabError(f"lab {name} is not up")
        return cls(name, lab._record["subnet"])

    @property
    def is_up(self) -> bool:
        return self._record_file.exists() and self.services.cgroup.running

    @property
    def _record(self) -> dict[str, Any]:
        try:
            return json.loads(self._record_file.read_text())
        except FileNotFoundError:
            raise LabError(f"lab {self.name} is not up") from None

    @property
    def image(self) -> image.Image:
        return image.Image(Base(Path(self._record["base"])), Path(self._record["image"]))

    def layers(self, system: str) -> list[Path]:
        """The first call for an EL system builds it, and starts serving its repositories."""
        if system not in RELEASES:
            return self.image.layers
        listing = self.folder / f"{system}.json"
        with cache.locked(listing.with_suffix(".lock")):
            if not listing.exists():
                built = el_image.get(RELEASES[system], self.image, self.services.proxy_url)
                for folder in built.repos:
                    self.services.publish(folder)
                write(listing, json.dumps([str(layer) for layer in built.layers]))
        return [Path(layer) for layer in json.loads(listing.read_text())]

    @property
    def sudo_password(self) -> str:
        """The password of the user ops."""
        return self._record["sudo_password"]

    @property
    def ssh_options(self) -> list[str]:
        known_hosts = f"UserKnownHostsFile={self.known_hosts}"
        return ["-o", known_hosts, "-o", "StrictHostKeyChecking=yes", "-o", "IdentitiesOnly=yes"]

    def up(self) -> "Lab":
        """Start the network and the services. A lab that is up already stays as it is."""
        host.require_root()
        if self.is_up:
            if self._record["subnet"] != self.subnet:
                raise LabError(f"lab {self.name} is up already, on {self._record['subnet']}")
            return self
        host.install_packages()
        self.down()  # Whatever a crash left.
        try:
            self._start()
        except BaseException:
            self.down()
            raise
        return self

    def _start(self) -> None:
        self.network.create()
        shared = image.get()
        self.folder.mkdir(parents=True)
        for private in (self.folder / "nodes", self.snapshots):
            private.mkdir(mode=0o700)
        identity.make_ssh_key(self.ssh_key)
        give_to_caller(self.ssh_key)
        self._write_known_hosts()
        self.services.start(shared)
        record = {
            "subnet": self.subnet,
            "base": str(shared.base.folder),
            "image": str(shared.folder),
            "sudo_password": f"lab-{secrets.token_hex(8)}",
            "last_host": 1,
        }
        write(self._record_file, json.dumps(record), 0o600)

    def down(self) -> None:
        """Remove every trace. This goes by names alone, so it works after a crash."""
        host.require_root()
        self.cgroup.destroy()
        _in_parallel(Node.destroy, self.nodes)
        self.network.destroy()
        if self.folder.exists():
            shutil.rmtree(self.folder)
        if STATE.exists() and not any(STATE.iterdir()):
            STATE.rmdir()

    @property
    def nodes(self) -> list[Node]:
        return [Node(self, folder.name) for folder in sorted(self.folder.glob("nodes/*"))]

    def node(self, name: str) -> Node:
        for node in self.nodes:
            if node.name == name:
                return node
        raise LabError(f"lab {self.name} has no node {name}")

    def add(self, *specs: NodeSpec) -> list[Node]:
        """Boot nodes, and wait until they have finished booting. If one fails, none stays."""
        nodes = self._register(specs)
        try:
            _in_parallel(Node.assemble, nodes)
            self._write_known_hosts()
            _in_parallel(Node.power_on, nodes)
        except BaseException:
            self.remove(*(node.name for node in nodes))
            raise
        return nodes

    def remove(self, *names: str) -> None:
        _in_parallel(Node.destroy, [self.node(name) for name in dict.fromkeys(names)])
        self._write_known_hosts()

    def _register(self, specs: tuple[NodeSpec, ...]) -> list[Node]:
        """Reserve names and addresses. Addresses go round, so a freed one is reused last."""
        if not self.is_up:
            raise LabError(f"lab {self.name} is not up")
        with cache.locked(self.folder / "lock"):
            names = [node.name for node in self.nodes]
            for spec in specs:
                if spec.name in names:
                    raise LabError(f"lab {self.name} has a node {spec.name} already")
                if spec.snapshot and not (self.snapshots / spec.snapshot).exists():
                    raise LabError(f"lab {self.name} has no snapshot {spec.snapshot}")
                names.append(spec.name)

            record, subnet = self._record, self.network.subnet
            taken = {node.address for node in self.nodes}
            last = record["last_host"]
            order = [*range(last + 1, subnet.num_addresses - 1), *range(2, last + 1)]
            free = [number for number in order if str(subnet[number]) not in taken]
            if len(free) < len(specs):
                raise LabError(f"{subnet} has room for only {len(free)} more nodes")
            for spec, number in zip(specs, free, strict=False):
                Node(self, spec.name).register(spec, str(subnet[number]))
                record["last_host"] = number
            write(self._record_file, json.dumps(record), 0o600)
        return [Node(self, spec.name) for spec in specs]

    def _write_known_hosts(self) -> None:
        with cache.locked(self.folder / "lock"):
            lines = [node.known_host.read_text() for node in self.nodes if node.known_host.exists()]
            write(self.known_hosts, "".join(lines))

    def settings(self) -> dict[str, object]:
        """The variables that point provision at this lab's repositories and registry."""
        url, keys = self.services.repo_url, self.image.fingerprints
        return {
            "provision_driver_repo_url": f"{url}/cuda/{{dist}}/{{arch}}",
            "provision_driver_repo_key_fingerprint": keys["driver"],
            "provision_toolkit_repo_url": f"{url}/toolkit/stable/{{format}}/{{arch}}",
            "provision_toolkit_repo_key_url": f"{url}/toolkit/gpgkey",
            "provision_toolkit_repo_key_fingerprint": keys["toolkit"],
            "provision_docker_repo_url": f"{url}/docker/{{os}}",
            "provision_docker_repo_key_fingerprint": keys["docker"],
            "provision_test_image": self.services.test_image,
            "provision_platforms": ["cdsw"],
        }

    def write_inventory(
        self,
        path: str | Path,
        names: Iterable[str] | None = None,
        host_vars: Mapping[str, inventory.Variables] | None = None,
    ) -> Path:
        """Write hosts.yml and group_vars/all.yml into the folder `path`."""
        nodes = self.nodes if names is None else [self.node(name) for name in names]
        connection = {
            "ansible_user": "root",
            "ansible_ssh_private_key_file": str(self.ssh_key),
            "ansible_ssh_common_args": shlex.join(self.ssh_options),
        }
        own = host_vars or {}
        hosts = {n.name: {"ansible_host": n.address, **own.get(n.name, {})} for n in nodes}
        inventory.save(Path(path), hosts, connection | self.settings())
        return Path(path)
