"""The ansible-playbook command line and environment."""

import contextlib
import os
import re
import resource
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Self

from provisioner.node.system import read
from provisioner.runner.inputs import Inputs
from provisioner.runner.options import Options
from provisioner.runner.plugins import collections_root

# A fork mostly waits for its node, or for a drain.
FORKS_A_CORE = 128
# A worker, its ssh and the connection's master. A bundle passes through it 16 MiB at a time.
FORK_BYTES = 32 * 2**20
BUNDLE_FORK_BYTES = 96 * 2**20
# What ansible-playbook keeps open for each worker, and for itself.
FORK_FILES, OWN_FILES = 4, 64
# Ansible's own default.
FEWEST = 5
# Ansible's default, and a dead node is noticed in half a minute.
SSH_ARGS = (
    "-C -o ControlMaster=auto -o ControlPersist=60s "
    "-o ServerAliveInterval=10 -o ServerAliveCountMax=3"
)
Configured = Callable[[str], object | None]
"""Gives an Ansible option's value if the operator has set it, else None."""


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


def playbook_program() -> str:
    """The ansible-playbook of this Python, whatever is on PATH."""
    ansible = metadata.distribution("ansible-core")
    listed = re.search(r"(?m)^(.*/ansible-playbook),", ansible.read_text("RECORD") or "")
    if listed is None:
        return str(Path(sys.prefix, "bin/ansible-playbook"))
    return str(Path(str(ansible.locate_file(listed[1]))).resolve())


def build_argv(
    playbook: str, options: Options, inputs: Inputs, configured: Configured
) -> list[str]:
    bearable = default_forks(len(inputs.hosts), Controller.here(), bool(inputs.index_file))
    flags = {
        "limit": inputs.limit or options.limit,
        "forks": options.forks or configured("DEFAULT_FORKS") or bearable,
        "user": options.user,
        "private-key": options.private_key,
        "connection": "local" if inputs.local else options.connection,
        "timeout": options.timeout,
        "ssh-common-args": options.ssh_common_args,
    }
    return [
        sys.executable,
        playbook_program(),
        *(f"--inventory={source}" for source in inputs.sources),
        *(f"--{name}={value}" for name, value in flags.items() if value is not None),
        *(["-" + "v" * options.verbose] if options.verbose else []),
        *inputs.arguments,
        f"gpu.provision.{playbook}",
    ]


def build_environment(
    inputs: Inputs,
    sockets: Path,
    configured: Configured,
    collections: list[str],
    callbacks: list[str],
) -> dict[str, str]:
    """What is added to the operator's environment. Their own choices stand."""
    defaults = {
        "pipelining": ("ANSIBLE_PIPELINING", "true"),
        # What is in a bundle is compressed already, and to try again is slower than a network.
        "ssh_args": ("ANSIBLE_SSH_ARGS", SSH_ARGS.removeprefix("-C " if inputs.index_file else "")),
        # A connection that outlived an earlier run would skip the host key check.
        "control_path_dir": ("ANSIBLE_SSH_CONTROL_PATH_DIR", str(sockets)),
    }
    environment = dict(value for option, value in defaults.items() if configured(option) is None)
    if inputs.vault_ids:
        # In place of ansible.cfg's list, whose prompts and scripts the command has run.
        environment["ANSIBLE_VAULT_IDENTITY_LIST"] = ",".join(inputs.vault_ids)
    return environment | {
        # Ours first, so that another copy of the collection cannot stand in for it.
        "ANSIBLE_COLLECTIONS_PATH": ":".join([str(collections_root()), *collections]),
        # ansible-runner adds its callback to this variable, which would hide ansible.cfg's.
        "ANSIBLE_CALLBACK_PLUGINS": ":".join(callbacks),
        # By default ansible-runner empties a result of over 700,000 characters, and says nothing.
        # One result can hold a whole fleet's plans.
        "MAX_EVENT_RES": str(sys.maxsize),
        "ANSIBLE_NOCOLOR": "true",
        "ANSIBLE_FORCE_COLOR": "false",
        "ANSIBLE_NOCOWS": "true",
        # Nobody could answer: the command has asked already.
        "ANSIBLE_ASK_PASS": "false",
        "ANSIBLE_BECOME_ASK_PASS": "false",
        "ANSIBLE_ASK_VAULT_PASS": "false",
    }
