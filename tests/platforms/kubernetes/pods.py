"""A pod on a lab node, whose engine is the real containerd."""

import re
import secrets
import shlex
from dataclasses import dataclass, field

from provisioner.node.containers.daemons import full_name

CTR = "ctr --namespace k8s.io"


class Stuck(Exception):
    """The pod does not run. Without a `reason` it has no sandbox, and only an event says why."""

    def __init__(self, reason, message="", log=None):
        super().__init__(message)
        self.reason, self.message, self.log = reason, message, log


@dataclass
class Running:
    log: str = ""
    resources: dict = field(default_factory=dict)
    """What a device plugin adds to its node's allocatable resources."""


def crash(log):
    return Stuck("CrashLoopBackOff", "back-off 10s restarting failed container", log)


class Pod:
    def __init__(self, manifest, node, api):
        self.manifest, self.node, self.api = manifest, node, api
        self.spec, self.name = manifest["spec"], manifest["metadata"]["name"]
        self.namespace = manifest["metadata"]["namespace"]
        self.container = self.spec["containers"][0]
        self.image = full_name(self.container["image"])
        self.env = {each["name"]: each.get("value", "") for each in self.container.get("env", ())}
        self.runtime = None
        """The program of its RuntimeClass's handler, once it is prepared."""

    def mounts(self, host_path):
        volumes = self.spec.get("volumes", ())
        names = {v["name"] for v in volumes if v.get("hostPath", {}).get("path") == host_path}
        return any(mount["name"] in names for mount in self.container.get("volumeMounts", ()))

    def prepare(self):
        """What comes before any container. Raises Stuck."""
        self._find_runtime()
        for volume in self.spec.get("volumes", ()):
            for kind, key in (("secret", "secretName"), ("configMap", "name")):
                name = volume.get(kind, {}).get(key)
                path = f"/api/v1/namespaces/{self.namespace}/{kind.lower()}s/{name}"
                if name and not self.api("GET", path):
                    raise Stuck(None, f'MountVolume.SetUp failed: {kind} "{name}" not found')
        self._find_image()

    def run(self, *command, env=None):
        """In a new container of the pod's image and runtime."""
        options = ["--runc-binary", self.runtime] if self.runtime else []
        for name, value in ((env or {}) | self.env).items():
            options += ["--env", f"{name}={value}"]
        words = shlex.join([*options, self.image, f"pod-{secrets.token_hex(4)}", *command])
        return self.node.run(f"{CTR} run --rm --cpu-shares 0 {words}", check=False)

    def _find_runtime(self):
        """The running daemon counts, not its files."""
        name = self.spec.get("runtimeClassName")
        if not name:
            return
        found = self.api("GET", f"/apis/node.k8s.io/v1/runtimeclasses/{name}")
        if not found:
            raise Stuck(None, f'Failed to create pod sandbox: RuntimeClass "{name}" not found')
        started = "journalctl --boot --unit containerd --grep 'Start cri plugin' --lines 1"
        config = self.node.run(started, check=False).stdout
        handler = found["handler"]
        program = re.search(rf"\b{handler}:{{[^}}]*?BinaryName:([^\s\]]+)", config)
        if not program:
            why = f'failed to get sandbox runtime: no runtime for "{handler}" is configured'
            raise Stuck(None, f"Failed to create pod sandbox: {why}")
        self.runtime = program[1]

    def _find_image(self):
        policy, named = self.container["imagePullPolicy"], self.container["image"]
        held = self.image in self.node.run(f"{CTR} images list --quiet").stdout.split()
        if held and policy != "Always":
            return
        if policy == "Never":
            why = f'Container image "{named}" is not present with pull policy of Never'
            raise Stuck("ErrImageNeverPull", why)
        if not self.image.startswith(f"{self.node.lab.services.registry}/"):
            raise Stuck("ErrImagePull", f'failed to pull "{named}": network is unreachable')
        pulled = self.node.run(f"{CTR} images pull {shlex.quote(self.image)}", check=False)
        if pulled.returncode:
            raise Stuck("ErrImagePull", pulled.stderr.strip().splitlines()[-1])
