"""Collect Docker's running state and its config file, and run the test containers."""

import json
import os
import socket
from typing import Dict, List, Optional

from provisioner.node.system import Json, read, run

SOCKET = "/run/docker.sock"
CONFIG = "/etc/docker/daemon.json"
# Only these leave the node: the rest can hold proxy passwords and log tokens.
INFO_KEYS = ("ServerVersion", "ContainersRunning", "CDISpecDirs")
FLAGS = ("--add-runtime", "--feature", "--config-file")
PULL_DEADLINE = 600
CONTAINER_DEADLINE = 120


def collect_docker(daemon_pid: Optional[str]) -> Json:
    """With no daemon the socket is left alone, since a connection would start one."""
    flags = _flags(daemon_pid) if daemon_pid else []
    path = next((value for flag, value in flags if flag == "--config-file"), CONFIG)
    return {
        "running": daemon_pid is not None,
        "flags": flags,
        "info": _info() if daemon_pid else None,
        "config_path": path,
        "config": _config(path),
    }


def _flags(pid: str) -> List[List[str]]:
    words = (read(f"/proc/{pid}/cmdline") or "").split("\0")
    found = []
    for index, word in enumerate(words[:-1]):
        flag, _, value = word.partition("=")
        if flag in FLAGS:
            found.append([flag, value or words[index + 1]])
    return found


def _info() -> Json:
    """Ask the socket: the docker command takes ten times as long."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(20)
            connection.connect(SOCKET)
            connection.sendall(b"GET /info HTTP/1.0\r\n\r\n")
            with connection.makefile("rb") as response:
                info = json.loads(response.read().partition(b"\r\n\r\n")[2].decode("utf-8"))
        kept = {key: info.get(key) for key in INFO_KEYS}
        kept["Runtimes"] = sorted(info["Runtimes"])
    except (OSError, ValueError, KeyError, TypeError) as failure:
        return {"error": f"{SOCKET}: {failure}"}
    return kept


def _config(path: str) -> Json:
    text = (read(path) or "").lstrip("\ufeff")
    try:
        config = json.loads(text if text.strip() else "{}")
    except ValueError as failure:
        return {"error": str(failure)}
    if not isinstance(config, dict):
        return {"error": "it is not a JSON object"}
    for key in ("runtimes", "features"):
        if not isinstance(config.get(key) or {}, dict):
            return {"error": f'"{key}" is not a JSON object'}
    return {
        "runtimes": sorted(config.get("runtimes") or {}),
        "cdi": (config.get("features") or {}).get("cdi"),
    }


def run_containers(image: str, tests: Dict[str, List[str]]) -> Json:
    """Run `nvidia-smi -L` in a container, once for each named list of `docker run` options."""
    # The node's own engine, whatever context root's client has selected.
    docker = ["docker", "--host", f"unix://{SOCKET}"]
    pull = run([*docker, "image", "inspect", "--format", "{{.Id}}", image])
    if pull["status"] != 0:
        pull = run([*docker, "pull", "--quiet", image], PULL_DEADLINE)
    results = {}
    for test, options in tests.items() if pull["status"] == 0 else ():
        name = f"provision-test-{test}-{os.getpid()}"
        common = ["--rm", "--name", name, "--network", "none", "--entrypoint", "nvidia-smi"]
        results[test] = run([*docker, "run", *common, *options, image, "-L"], CONTAINER_DEADLINE)
        if results[test]["status"] is None:
            run([*docker, "rm", "--force", name])
    return {"pull": pull, "tests": results}
