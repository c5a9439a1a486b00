"""A site whose nodes reach nothing, and the machine outside that makes its bundles."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys

from provisioner.builder.dnf_trust import files_in, keys_in
from tests.command import BIN, run
from tests.lab import image, services
from tests.lab.shell import run as on_host

NOBODY = 65534
# The checkout and its Python may be in root's home, so this user can read any file.
UNPRIVILEGED = (
    *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
    "--securebits=+no_setuid_fixup",  # or access() would say that it cannot
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)
CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 5)"
PORTS = (image.REPO_PORT, services.PROXY_PORT, services.REGISTRY_PORT)


def reached(node):
    """The ports of the lab's repositories, proxy and registry that the node can connect to."""
    python = "$(command -v python3 || echo /usr/libexec/platform-python)"
    connect = f"{python} -c '{CONNECT}' {node.lab.network.address}"
    return [port for port in PORTS if node.run(f"{connect} {port}", check=False).returncode == 0]


def cut_off(node, *open_ports):
    """The node can answer SSH, and do no more. The rules last through a reboot."""
    assert reached(node) == list(PORTS)
    rule = ("ip", "-netns", node.lab.network.namespace(node.name).name, "rule", "add")
    for allowed in (("sport", 22), *(("dport", port) for port in open_ports)):
        on_host(*rule, "priority", 10, "ipproto", "tcp", *allowed, "lookup", "main")
    on_host(*rule, "priority", 20, "to", node.lab.subnet, "prohibit")
    assert reached(node) == []


def reconnect(node):
    """Undo a `cut_off` that left no port open."""
    for priority in (10, 20):
        namespace = node.lab.network.namespace(node.name).name
        on_host("ip", "-netns", namespace, "rule", "delete", "priority", priority)


class DeadMirror:
    """It lets a node connect, and never answers."""

    def __init__(self, lab):
        self.socket = socket.create_server((lab.network.address, 0))
        self.socket.setblocking(False)
        self.port = self.socket.getsockname()[1]
        self.url = f"http://{lab.network.address}:{self.port}"

    def add_to(self, node):
        entries = {
            "/etc/apt/sources.list.d/dead.list": f"deb {self.url}/debian trixie main",
            "/etc/apt/apt.conf.d/99dead": f'Acquire::http::Proxy "{self.url}";',
            "/etc/yum.repos.d/dead.repo": f"[dead]\nname=dead\nbaseurl={self.url}/el",
        }
        for path, text in entries.items():
            node.run(f"! test -d {os.path.dirname(path)} || cat >{path}", input=text + "\n")

    @property
    def was_called(self):
        with contextlib.suppress(BlockingIOError):
            self.socket.accept()[0].close()
            return True
        return False


class Outside:
    """A connected machine, whose user is not root."""

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        certificates = folder / ".config/containers/certs.d" / lab.services.registry
        certificates.mkdir(parents=True)
        shutil.copy(lab.services.authority, certificates)
        on_host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "signer")
        on_host("chown", "-R", f"{NOBODY}:{NOBODY}", folder)
        self.trust = folder / "signer.pub"
        self.mirrors = (f"--repo-map=repo.lab.example:{image.REPO_PORT}={lab.services.repo_url}",)

    def create(self, name, *arguments):
        command = (BIN / "provision", "bundle", "create", "-o", name, "--sign", "signer")
        home = {"HOME": str(self.folder), "XDG_CACHE_HOME": "", "XDG_RUNTIME_DIR": str(self.folder)}
        made = run(
            *UNPRIVILEGED, *command, *self.mirrors, *arguments, cwd=self.folder, env=home | _pip()
        )
        assert made.status == 0, made
        return self.folder / name

    def create_for(self, name, request, asked, *arguments, dead=None):
        """`asked` is the run that wrote the request, and `dead` a mirror to leave out."""
        lab = self.lab.services
        known = {dead: "none", lab.registry: f"https://{lab.registry}"}
        aliases = json.loads(asked.stdout)["aliases"]
        maps = [f"--repo-map={each}={known.get(at, lab.repo_url)}" for each, at in aliases.items()]
        key = lab.folder / "served/kernel/key.asc"
        keys = [f"--key={key}"] * key.exists()
        return self.create(name, f"--request={request}", *maps, *keys, *arguments)


def epel_pin(lab):
    """The setting that pins the keys of the lab's EPEL, which are not those of the real one."""
    releases = (lab.services.folder / "served").rglob("epel-release-*.rpm")
    keyrings = (keys for each in releases for keys in keys_in(files_in(each)).values())
    return f"provision_bundle_key_fingerprint={','.join(key for each in keyrings for key in each)}"


def _pip():
    """The index that root's pip is told to use, which another home would not have."""
    listing = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    settings = (line.partition("=")[::2] for line in listing.splitlines())
    return {
        "PIP_" + name.rpartition(".")[2].upper().replace("-", "_"): value.strip("'")
        for name, value in settings
        if name.endswith(("index-url", "cert", "trusted-host"))
    }


def install_controller(bundle, trust, folder):
    """With this machine's bare Python, and no network. Returns the program."""
    python = (sys._base_executable, "-I", "-S")
    command = ("unshare", "--net", *python, bundle, folder, "--trust", trust)
    installed = run(*command, cwd=folder.parent)
    assert installed.status == 0, installed
    return folder / "bin/provision"
