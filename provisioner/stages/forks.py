"""How many of Ansible's workers the controller can bear."""

import contextlib
import os
import resource
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from provisioner.node.system import read

# A fork mostly waits for its node, or for a drain.
FORKS_A_CORE = 128
# A worker, its ssh and the connection's master. A bundle passes through it 16 MiB at a time.
FORK_BYTES = 32 * 2**20
BUNDLE_FORK_BYTES = 96 * 2**20
# What ansible-playbook keeps open for each worker, and for itself.
FORK_FILES, OWN_FILES = 4, 64
# Ansible's own default.
FEWEST = 5


@dataclass(frozen=True)
class Controller:
    cores: int
    memory: int
    """The bytes that are available."""
    open_files: int

    @classmethod
    def here(cls) -> Self:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        affinity = getattr(os, "sched_getaffinity", None)
        return cls(
            cores=len(affinity(0)) if affinity else os.cpu_count() or 1,
            memory=min([_available(), *_cgroup_limits()]),
            open_files=2**20 if files == resource.RLIM_INFINITY else files,
        )


def default_forks(nodes: int, controller: Controller, bundles: bool = False) -> int:
    """How many nodes Ansible works on at once, unless the operator says.

    One fork a node, as far as the controller's cores, open files and half of its memory allow.
    """
    bearable = min(
        controller.cores * FORKS_A_CORE,
        controller.memory // 2 // (BUNDLE_FORK_BYTES if bundles else FORK_BYTES),
        (controller.open_files - OWN_FILES) // FORK_FILES,
    )
    return min(nodes, max(bearable, FEWEST))


def _available() -> int:
    for line in (read("/proc/meminfo") or "").splitlines():
        if line.startswith("MemAvailable:"):
            return int(line.split()[1]) * 1024
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _cgroup_limits() -> list[int]:
    """A container, or a session on a login node, may have less than the machine."""
    own = Path((read("/proc/self/cgroup") or "").rpartition("0::")[2].strip() or "/")
    paths = [f"/sys/fs/cgroup{group}/memory.max" for group in (own, *own.parents)]
    limits = []
    for path in (*paths, "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(ValueError):
            limits.append(int(read(path) or ""))
    return limits
