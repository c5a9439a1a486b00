"""etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback.

All state is in the lab's folder and all processes in its cgroup, so any process can attach, and
the cluster ends with the lab.
"""

import json
import secrets
import shutil
import socket
import sys
from contextlib import ExitStack, suppress

from tests.command import ROOT
from tests.lab import LabError, conda, registry
from tests.lab.shell import run, wait_until, write

from .api import Api

PACKAGES = (
    "etcd=3.4.16",
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "kubernetes-helm=4.2.0",
)
CONTROLLERS = (
    "daemonset,deployment,replicaset,statefulset,job,garbagecollector,namespace,disruption"
)
GROUPS = {"admin": "system:masters", "ops": "operators"}
"""By user. `ops` has no right until a test grants one."""
DEVICE_PLUGIN = "tests.platforms.kubernetes.device_plugin"
PLUGIN_REPOSITORY = "nvidia/k8s-device-plugin"


def tools():
    """The folder of the programs, with kubectl and helm."""
    return conda.environment(*PACKAGES) / "bin"


def _free_ports(*names):
    with ExitStack() as stack:
        probes = {name: stack.enter_context(socket.socket()) for name in names}
        for probe in probes.values():
            probe.bind(("127.0.0.1", 0))
        return {name: probe.getsockname()[1] for name, probe in probes.items()}


class Cluster:
    def __init__(self, lab, name="main"):
        self.lab, self.folder = lab, lab.folder / f"kubernetes-{name}"
        self.cgroup = lab.cgroup.child(f"kubernetes-{name}")
        self.kubeconfig = self.folder / "kubeconfig"
        """Its contexts are `admin`, the current one, and `ops`."""
        self.plugin_image = f"{lab.services.registry}/{PLUGIN_REPOSITORY}:v0.20.0"

    @property
    def api(self):
        return Api(self.folder)

    @property
    def record(self):
        return json.loads((self.folder / "cluster.json").read_text())

    def settings(self):
        """What points provision at this cluster, and at no other."""
        return {
            "provision_kubernetes_kubeconfig": str(self.kubeconfig),
            "provision_kubernetes_kubectl": str(tools() / "kubectl"),
            "provision_kubernetes_plugin_image": self.plugin_image,
        }

    def up(self, workloads=()):
        """A new, empty cluster. `workloads` are modules that play more images: see kubelet.py."""
        self.down()
        self.folder.mkdir(mode=0o700)
        record = _free_ports("api", "etcd", "peer", "kubelet")
        record |= {"tokens": {user: secrets.token_hex(16) for user in GROUPS}}
        record |= {"lab": self.lab.name, "workloads": [DEVICE_PLUGIN, *workloads]}
        write(self.folder / "cluster.json", json.dumps(record))
        self._write_credentials(record)
        self._start_api(record)
        common = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        self._start(
            "kube-controller-manager", *common, f"--controllers={CONTROLLERS},serviceaccount"
        )
        self._start("kube-scheduler", *common)
        kubelet = (sys.executable, "-m", f"{__package__}.kubelet", self.folder)
        self.cgroup.start("env", "-C", ROOT, *kubelet, log=self.folder / "kubelet.log")
        self.publish(self.plugin_image)
        account = "/api/v1/namespaces/kube-system/serviceaccounts/default"
        self._wait_for("kube-controller-manager", account)
        return self

    def down(self):
        self.cgroup.destroy()
        shutil.rmtree(self.folder, ignore_errors=True)

    def join(self, node, name=None, labels=None):
        """Register a lab node, as its kubelet would."""
        name = name or node.name
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"} | (labels or {})
        metadata = {"name": name, "labels": labels, "annotations": {"lab/node": node.name}}
        self.api("POST", "/api/v1/nodes", {"metadata": metadata})
        if not wait_until(lambda: self.node(name)["status"].get("conditions"), 60):
            raise LabError(f"{name} is not ready:\n{(self.folder / 'kubelet.log').read_text()}")

    def node(self, name):
        return self.api("GET", f"/api/v1/nodes/{name}")

    def kubectl(self, *arguments, check=True):
        target = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}")
        return run(tools() / "kubectl", *target, *arguments, check=check)

    def helm(self, *arguments, check=True):
        target = f"--kubeconfig={self.kubeconfig}"
        return run(
            tools() / "helm", target, *arguments, check=check, env={"HOME": str(self.folder)}
        )

    def publish(self, image):
        """Put busybox into the lab's registry under this name."""
        trust = ("--src-tls-verify=false", "--dest-tls-verify=false")
        run(
            "skopeo",
            "copy",
            *trust,
            f"docker://{self.lab.services.test_image}",
            f"docker://{image}",
        )

    def _write_credentials(self, record):
        folder, tokens = self.folder, record["tokens"]
        registry.make_certificates(folder, "127.0.0.1")
        rows = (f"{token},{user},{user},{GROUPS[user]}\n" for user, token in tokens.items())
        write(folder / "tokens.csv", "".join(rows))
        server = {
            "server": f"https://127.0.0.1:{record['api']}",
            "certificate-authority": str(folder / "ca.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "admin",
            "clusters": [{"name": "lab", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}} for user, token in tokens.items()],
            "contexts": [{"name": u, "context": {"cluster": "lab", "user": u}} for u in tokens],
        }
        write(self.kubeconfig, json.dumps(config), 0o600)

    def _start_api(self, record):
        folder = self.folder
        etcd, peer = (f"http://127.0.0.1:{record[name]}" for name in ("etcd", "peer"))
        self._start(
            "etcd",
            f"--data-dir={folder / 'etcd'}",
            *(f"--{kind}-client-urls={etcd}" for kind in ("listen", "advertise")),
            *(f"--{kind}-peer-urls={peer}" for kind in ("listen", "initial-advertise")),
            f"--initial-cluster=default={peer}",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            *("--bind-address=127.0.0.1", f"--secure-port={record['api']}"),
            f"--advertise-address={self.lab.network.address}",
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=192.0.2.0/24"),
            f"--tls-cert-file={folder / 'server.crt'}",
            f"--tls-private-key-file={folder / 'server.key'}",
            *(f"--token-auth-file={folder / 'tokens.csv'}", "--authorization-mode=RBAC"),
            "--service-account-issuer=https://cluster.example",
            f"--service-account-key-file={folder / 'server.crt'}",
            f"--service-account-signing-key-file={folder / 'server.key'}",
            *("--allow-privileged", "--disable-admission-plugins=TaintNodesByCondition"),
            # The stand-in kubelet listens on loopback, and speaks WebSocket but not SPDY.
            "--kubelet-preferred-address-types=ExternalDNS",
            "--feature-gates=TranslateStreamCloseWebsocketRequests=false",
        )
        self._wait_for("kube-apiserver", "/readyz")

    def _start(self, program, *arguments):
        self.cgroup.start("env", "-i", tools() / program, *arguments, log=self._log(program))

    def _log(self, program):
        return self.folder / f"{program}.log"

    def _wait_for(self, program, path):
        api = self.api

        def answers():
            with suppress(OSError, LabError):
                return api("GET", path)

        if not wait_until(answers, 180):
            raise LabError(f"{program} did not start:\n{self._log(program).read_text()[-3000:]}")
