"""The ansible-playbook command line and environment."""

import re
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from provisioner.runner.inputs import Inputs
from provisioner.runner.options import Options
from provisioner.runner.plugins import collections_root
from provisioner.stages.forks import Controller, default_forks

# Ansible's default, and a dead node is noticed in half a minute.
SSH_ARGS = (
    "-C -o ControlMaster=auto -o ControlPersist=60s "
    "-o ServerAliveInterval=10 -o ServerAliveCountMax=3"
)
Configured = Callable[[str], object | None]
"""Gives an Ansible option's value if the operator has set it, else None."""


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
