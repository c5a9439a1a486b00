"""What the WML CE image and the RDMA device plugin do in a pod of the test cluster."""

import base64
import json
import shlex
from pathlib import Path

from cryptography.hazmat.primitives import serialization

from tests.platforms.kubernetes.pods import Running, crash

HERE = Path(__file__).parent


def plays(pod):
    return "wmlce" in pod.image or "rdma-shared-dev-plugin" in pod.image


def start(pod):
    return _worker(pod) if "wmlce" in pod.image else _plugin(pod)


def execute(pod, command):
    if "-q" in command:  # the pod has all of the node's GPUs, and its jobs are played there
        done = pod.node.run(shlex.join(command), check=False)
    else:
        done = _ddlrun(pod, command) if command[0] == "bash" else _with_gpus(pod, *command)
    return done.returncode, done.stdout, done.stderr


def _plugin(pod):
    if not (pod.mounts("/var/lib/kubelet/device-plugins") and pod.mounts("/dev")):
        raise crash("Error: starting resource servers failed\n")
    (pool,) = json.loads(_volume(pod, "configMap", "name")["config.json"])["configList"]
    vendors = pod.node.run("cat /sys/class/infiniband/*/device/vendor", check=False).stdout
    found = any(f"0x{vendor}" in vendors for vendor in pool["selectors"]["vendors"])
    name = f"{pool.get('resourcePrefix', 'rdma')}/{pool['resourceName']}"
    return Running("All servers started.\n", {name: pool["rdmaHcaMax"] * found})


def _worker(pod):
    if pod.env["LICENSE"] != "yes":
        raise crash("The license has not been accepted.\n")
    if pod.spec.get("hostNetwork") and pod.env["SSH_PORT"] == "22":
        raise crash("Bind to port 22 on 0.0.0.0 failed: Address already in use.\n")
    keys = {k: base64.b64decode(v) for k, v in _volume(pod, "secret", "secretName").items()}
    private = serialization.load_pem_private_key(keys["id_rsa"], None)
    if private.public_key() != serialization.load_ssh_public_key(keys["id_rsa.pub"]):
        raise crash("Permission denied (publickey).\n")
    if _with_gpus(pod, "nvidia-smi").returncode:  # the real chart's liveness probe
        raise crash("bash: nvidia-smi: command not found\n")
    return Running()


def _volume(pod, kind, key):
    (name,) = (each[kind][key] for each in pod.spec["volumes"] if kind in each)
    return pod.api("GET", f"/api/v1/namespaces/{pod.namespace}/{kind.lower()}s/{name}")["data"]


def _limits(pod):
    return pod.container["resources"]["limits"]


def _with_gpus(pod, *command):
    given = ",".join(map(str, range(int(_limits(pod)["nvidia.com/gpu"]))))
    return pod.run(*command, env={"NVIDIA_VISIBLE_DEVICES": given})


def _ddlrun(pod, command):
    """In the node's real bash, since the pod's image has none."""
    node, owner = pod.node, pod.manifest["metadata"]["ownerReferences"][0]["name"]
    workers = pod.api("GET", f"/apis/apps/v1/namespaces/{pod.namespace}/statefulsets/{owner}")
    node.run("install /dev/stdin /usr/local/bin/ddlrun", input=(HERE / "ddlrun").read_text())
    hosts = pod.spec.get("hostNetwork")
    variables = {
        "CONDA_PREFIX": "/opt/anaconda/envs/wmlce",
        "GPUS": workers["spec"]["replicas"] * int(_limits(pod)["nvidia.com/gpu"]),
        "INTERFACES": node.run("ls /sys/class/net").stdout if hosts else "eth0",
        "RDMA": "1" * ("tencent.com/rdma" in _limits(pod) and "mofed" in pod.image),
    }
    words = (f"{name}={value}" for name, value in variables.items())
    return node.run(shlex.join(["env", *words, *command]), check=False)
