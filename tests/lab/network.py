"""A bridge with no route out, and one network namespace a node."""

import hashlib
import json
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from .shell import LabError, run

NAMESPACES = Path("/run/netns")


def parse_subnet(text: str) -> IPv4Network:
    try:
        subnet = IPv4Network(text)
    except ValueError as error:
        raise LabError(f"bad subnet: {error}") from None
    if not 16 <= subnet.prefixlen <= 29:
        raise LabError(f"bad subnet: {text} must be between /16 and /29")
    return subnet


def _short(name: str) -> str:
    """Interface names hold 15 characters."""
    return hashlib.sha256(name.encode()).hexdigest()[:6]


def _mac(address: str) -> str:
    """Fixed by the address, so that no ARP entry goes stale when an address is used again."""
    return f"02:00:{IPv4Address(address).packed.hex(':')}"


class Network:
    def __init__(self, label: str, subnet: IPv4Network) -> None:
        self.label, self.subnet = label, subnet
        self.bridge = f"pl{_short(label)}"
        self.address = str(subnet[1])

    def namespace(self, node: str) -> Path:
        return NAMESPACES / f"{self.label}.{node}"

    def _port(self, node: str) -> str:
        return f"{self.bridge}-{_short(node)}"

    def create(self) -> None:
        for route in json.loads(run("ip", "-4", "-json", "route").stdout or "[]"):
            if route["dst"] != "default" and IPv4Network(route["dst"]).overlaps(self.subnet):
                raise LabError(
                    f"{self.subnet} overlaps this machine's route to {route['dst']}: "
                    "choose another subnet"
                )
        run("ip", "link", "add", self.bridge, "address", _mac(self.address), "type", "bridge")
        run("ip", "address", "add", f"{self.address}/{self.subnet.prefixlen}", "dev", self.bridge)
        run("ip", "link", "set", self.bridge, "up")

    def plug(self, node: str, address: str) -> None:
        namespace, port = self.namespace(node).name, self._port(node)
        run("ip", "netns", "add", namespace)
        peer = ("peer", "name", "eth0", "address", _mac(address), "netns", namespace)
        run("ip", "link", "add", port, "up", "master", self.bridge, "type", "veth", *peer)
        inside = ("ip", "-netns", namespace)
        run(*inside, "address", "add", f"{address}/{self.subnet.prefixlen}", "dev", "eth0")
        run(*inside, "link", "set", "eth0", "up")
        run(*inside, "link", "set", "lo", "up")
        self.forget(address)

    def forget(self, address: str) -> None:
        """Drop the host's ARP entry, so that the next connection finds out who is there."""
        run("ip", "neighbour", "flush", "to", address, "dev", self.bridge, check=False)

    def unplug(self, node: str) -> None:
        run("ip", "link", "delete", self._port(node), check=False)
        if self.namespace(node).exists():
            run("ip", "netns", "delete", self.namespace(node).name)

    def destroy(self) -> None:
        for namespace in NAMESPACES.glob(f"{self.label}.*"):
            self.unplug(namespace.suffix[1:])
        if Path("/sys/class/net", self.bridge).exists():
            run("ip", "link", "delete", self.bridge)
