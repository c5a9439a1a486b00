"""provision, its peers and the floor, each run on some lab nodes with cold SSH connections."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from benchmarks.timing import Timed, say, timed
from provisioner.runner.workspace import workspace
from tests.command import BIN, ROOT
from tests.fleet import LAB

PEERS = Path(__file__).with_name("peers")
PACKAGES = {"mitogen": "0.3.54", "pyinfra": "3.10.0", "ClusterShell": "1.10.1"}
# Half of a login can be its key exchange. pyinfra has no newer one than this, so all use it.
KEY_EXCHANGE = ("-o", "KexAlgorithms=curve25519-sha256")


@cache
def installed(package: str) -> Path:
    """A virtual environment for one peer alone, so that none changes what another imports."""
    folder: Path = ROOT / ".venv/peers" / f"{package}-{PACKAGES[package]}"
    if not (folder / "ready").exists():
        say(f"Installing {package} in {folder}")
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = [str(folder / "bin/pip"), "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, f"{package}=={PACKAGES[package]}"], check=True, stdout=sys.stderr)
        (folder / "ready").touch()
    return folder


class Fleet:
    def __init__(
        self, folder: Path, names: Sequence[str], settings: Mapping[str, object] | None = None
    ) -> None:
        """`settings` override the lab's own."""
        self.folder, self.nodes = folder, [LAB.node(name) for name in names]
        self.inventory: Path = LAB.write_inventory(folder / "inventory", names)
        (self.inventory / "group_vars/ungrouped.json").write_text(json.dumps(settings or {}))
        config = f"[ssh_connection]\nssh_extra_args = {shlex.join(KEY_EXCHANGE)}\n"
        (folder / "ansible.cfg").write_text(config)

    def provision(self, *arguments: str | Path) -> Timed:
        return timed(self.folder, BIN / "provision", *arguments, "-i", self.inventory)

    def floor(self) -> Timed:
        logins = (node.ssh_argv() for node in self.nodes)
        argvs = [[ssh, *KEY_EXCHANGE, *rest, "python3 -c pass"] for ssh, *rest in logins]
        started = time.monotonic()
        running = [subprocess.Popen(argv) for argv in argvs]
        status = max(abs(process.wait()) for process in running)
        return Timed(time.monotonic() - started, status)

    def ansible(self, playbook: str, *arguments: str, **settings: str) -> Timed:
        """`playbook` is a file of the peers, or the full name of one of the collection's."""
        playbook = str(PEERS / playbook) if playbook.endswith(".yml") else playbook
        with workspace() as space:  # which closes the connections, off the clock
            argv = (BIN / "ansible-playbook", "-i", self.inventory, playbook, *arguments)
            # Mitogen counts its whole start against the timeout, which busy cores can outlast.
            settings |= {
                "ANSIBLE_SSH_CONTROL_PATH_DIR": str(space.sockets),
                "ANSIBLE_TIMEOUT": "60",
            }
            return timed(self.folder, *argv, **settings)

    def tuned(self, playbook: str, *arguments: str, **settings: str) -> Timed:
        return self.ansible(
            playbook,
            f"--forks={len(self.nodes)}",
            *arguments,
            ANSIBLE_PIPELINING="true",
            ANSIBLE_PYTHON_INTERPRETER="/usr/bin/python3",
            **settings,
        )

    def mitogen(self) -> Timed:
        (plugins,) = installed("mitogen").glob("lib/*/*/ansible_mitogen/plugins/strategy")
        return self.tuned(
            "check.yml", ANSIBLE_STRATEGY="mitogen_linear", ANSIBLE_STRATEGY_PLUGINS=str(plugins)
        )

    def pyinfra(self) -> Timed:
        data = {
            "ssh_user": "root",
            "ssh_key": str(LAB.ssh_key),
            "ssh_known_hosts_file": str(LAB.known_hosts),
            "ssh_strict_host_key_checking": "yes",
            "ssh_look_for_keys": False,
            "ssh_allow_agent": False,
            "test_image": LAB.services.test_image,
        }
        hosts = [(node.name, {"ssh_hostname": node.address}) for node in self.nodes]
        (self.folder / "inventory.py").write_text(f"gpus = {(hosts, data)!r}\n")
        argv = ("--yes", f"--parallel={len(hosts)}", "inventory.py", PEERS / "check_deploy.py")
        return timed(self.folder, installed("pyinfra") / "bin/pyinfra", *argv)

    def checkers(self) -> dict[str, Callable[[], Timed]]:
        """Each ends with status 0 only if every node is as it should be."""
        return {
            "provision": lambda: self.provision("plan"),
            "ansible": lambda: self.ansible("check.yml"),
            "ansible_tuned": lambda: self.tuned("check.yml"),
            "mitogen": self.mitogen,
            "pyinfra": self.pyinfra,
        }
