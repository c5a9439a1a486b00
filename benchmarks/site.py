"""A model of a real site, laid over the lab. docs/performance.md has its figures' sources."""

import contextlib
import random
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tests.e2e.test_rollout import NEWER
from tests.fleet import DRIVER, LAB
from tests.lab import catalog, hardware, host, repos
from tests.lab.image import REPO_PORT
from tests.lab.services import PROXY_PORT, REGISTRY_PORT
from tests.lab.shell import run, wait_until, write

REBOOT_SECONDS, BUILD_SECONDS = 180, 110
UPLINK = "200mbit"
DRIVER_BYTES = 300_000_000
ROUND_TRIP = 0.030
SSH_PORT = 22


def heavy_driver() -> dict[str, object]:
    """Publish two drivers of a real one's weight. Returns the settings that choose them."""
    top = LAB.folder / "heavy"
    fingerprint = top / "fingerprint"
    if not fingerprint.exists():
        architecture = host.architecture()
        packages = [
            each
            for each in catalog.debian_driver(architecture)
            if each.version.startswith((DRIVER, NEWER))
        ]
        for each in packages:
            if each.name in ("libcuda1", "libnvidia-ptxjitcompiler1", "libnvidia-ml1"):
                ballast = random.Random(each.filename).randbytes(DRIVER_BYTES // 3)
                each.files[f"usr/share/{each.name}/{each.version}"] = ballast
        folder = top / "repos/heavy/debian13" / {"amd64": "x86_64", "arm64": "sbsa"}[architecture]
        with repos.signing_keys(["driver"]) as keys:
            repos.flat(folder, packages, keys["driver"], Origin="NVIDIA", Label="NVIDIA CUDA")
        write(folder / "8793F200.pub", keys["driver"].public)
        LAB.services.publish(top / "repos")
        write(fingerprint, keys["driver"].fingerprint)
    return {
        "provision_driver_repo_url": f"{LAB.services.repo_url}/heavy/{{dist}}/{{arch}}",
        "provision_driver_repo_key_fingerprint": fingerprint.read_text(),
    }


def uplink_bytes() -> int:
    """What the mirror and the registry have sent since the model began."""
    said = run("tc", "-s", "class", "show", "dev", LAB.network.bridge, "classid", "1:1").stdout
    return int(re.findall(r"Sent (\d+) bytes", said)[0])


@contextlib.contextmanager
def modelled(names: Sequence[str]) -> Iterator[None]:
    """Traffic between nodes stays as fast as it was."""
    times = {"reboot-seconds": REBOOT_SECONDS, "build-seconds": BUILD_SECONDS}
    for name in names:
        hardware.put(LAB.node(name).hardware, **times)
    bridge, process = LAB.network.bridge, LAB.cgroup.child("distance")
    tap, device = f"{bridge}-far", ("dev", bridge)
    matching = ("tc", "filter", "add", *device, "parent", "1:", "protocol", "ip", "u32", "match")
    script = Path(__file__).with_name("distance.py")
    try:
        process.start(sys.executable, "-I", script, tap, bridge, ROUND_TRIP, log=LAB.folder / tap)
        wait_until(Path("/sys/class/net", tap).exists, 10)
        run("ip", "link", "set", tap, "up", "txqueuelen", "10000")
        run("tc", "qdisc", "add", *device, "root", "handle", "1:", "htb")
        rate = ("htb", "rate", UPLINK, "burst", "256k", "cburst", "256k")
        run("tc", "class", "add", *device, "parent", "1:", "classid", "1:1", *rate)
        for port in (REPO_PORT, PROXY_PORT, REGISTRY_PORT):
            run(*matching, "ip", "sport", port, "0xffff", "flowid", "1:1")
        redirect = ("action", "mirred", "egress", "redirect", "dev", tap)
        run(*matching, "ip", "dport", SSH_PORT, "0xffff", *redirect)
        yield
    finally:
        run("tc", "qdisc", "delete", *device, "root", check=False)
        process.destroy()
        for node in LAB.nodes:
            for name in times:
                (node.hardware / name).unlink(missing_ok=True)
