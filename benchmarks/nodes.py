"""Boot the benchmarks' nodes."""

from pathlib import Path

from benchmarks.timing import say
from tests.fleet import LAB, snapshot
from tests.lab import NodeSpec

# More at once would keep each other past systemd's timeouts.
WAVE = 20
INOTIFY = Path("/proc/sys/fs/inotify/max_user_instances")
# What a converged node takes of the host, with its Docker.
NODE_INSTANCES, NODE_MEGABYTES = 12, 80


def check_room(count: int) -> None:
    if int(INOTIFY.read_text()) < (wanted := count * NODE_INSTANCES + 64):
        raise SystemExit(
            f"{count} nodes need more inotify instances. "
            f"Run: sudo sysctl fs.inotify.max_user_instances={wanted}"
        )
    memory = Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]
    if int(memory) // 1024 < count * NODE_MEGABYTES:
        raise SystemExit(f"{count} nodes need {count * NODE_MEGABYTES} MB of free memory.")


def boot(prefix: str, count: int, start: str) -> list[str]:
    """The first `count` nodes of this name, of which those that are missing start from `start`.

    As on a GPU server, no GPU shows the console.
    """
    names = [f"{prefix}{number:03}" for number in range(1, count + 1)]
    up = {node.name for node in LAB.nodes}
    missing = [name for name in names if name not in up]
    for first in range(0, len(missing), WAVE):
        wave = missing[first : first + WAVE]
        LAB.add(*(NodeSpec(name, snapshot=start, console=False) for name in wave))
        say(f"Booted {min(first + WAVE, len(missing))} of {len(missing)} {start} nodes")
    return names


def converged(count: int) -> list[str]:
    return boot("gpu", count, snapshot("converged"))


def bare(count: int) -> list[str]:
    """With the Python bindings that Ansible's apt module would otherwise install on the clock."""
    snapshot("converged")  # which fills the package cache, so that no contender has to
    if not (LAB.snapshots / "with-python-apt").exists():
        (node,) = LAB.add(NodeSpec("mk-python-apt"))
        node.run("apt-get update && apt-get install --yes --no-install-recommends python3-apt")
        node.snapshot("with-python-apt")
        LAB.remove(node.name)
    return boot("new", count, "with-python-apt")


def remove_all() -> None:
    LAB.remove(*(node.name for node in LAB.nodes))
