"""Collect Docker's running state and its config file, and run its test containers."""

import contextlib
import functools
import json
import os
import re
from itertools import chain
from typing import Any, Dict, List, Optional

from provisioner.node import units
from provisioner.node.containers import daemons, runs
from provisioner.node.containers.daemons import variables_of
from provisioner.node.system import Json, has_program, own_processes, pids_named, read

SOCKET = "/run/docker.sock"
# The node's own engine, whatever context root's client has selected.
CLIENT = ["docker", "--host", f"unix://{SOCKET}"]
CONFIG = "/etc/docker/daemon.json"
# Only these leave the node: the rest can hold proxy passwords and log tokens.
INFO_KEYS = ("ServerVersion", "ContainersRunning", "CDISpecDirs")
FLAGS = ("--add-runtime", "--feature", "--config-file")
CONTAINER_VARIABLES = ("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "DET_SLOT_TYPE")
# Under the system's containerd, and under one that dockerd starts.
BUNDLES = tuple(
    f"/run/{state}/io.containerd.runtime.v2.task/moby"
    for state in ("containerd", "docker/containerd/daemon")
)
HOOK = "/nvidia-container-runtime-hook"
UNUSABLE = (OSError, ValueError, KeyError, TypeError, AttributeError)


def collect_docker(daemon_pid: Optional[str]) -> Json:
    """With no daemon the socket is left alone, since a connection would start one."""
    pid = roots_daemon(daemon_pid)
    flags = daemons.options(_arguments(pid), *FLAGS)
    path = next((value for flag, value in flags if flag == "--config-file"), CONFIG)
    return {
        "running": pid is not None,
        "flags": flags,
        "info": _info() if pid else None,
        "config_path": path,
        "config": _config(path),
    }


def roots_daemon(pid: Optional[str]) -> Optional[str]:
    """The oldest dockerd can be some user's rootless one."""
    if pid is None or not _is_rootless(pid):
        return pid
    return next((each for each in pids_named("dockerd") if not _is_rootless(each)), None)


def is_running() -> bool:
    return roots_daemon(own_processes().get("dockerd")) is not None


def _is_rootless(pid: str) -> bool:
    return bool(re.search(r"^Uid:\s+[1-9]", read(f"/proc/{pid}/status") or "", re.MULTILINE))


def collect_details(docker: Json, daemon_pid: Optional[str], image: str) -> Json:
    """`docker` is what collect_docker gave."""
    pid = roots_daemon(daemon_pid)
    config = _parsed(docker["config_path"]) if "error" not in docker["config"] else {}
    proxies = config["proxies"] if isinstance(config.get("proxies"), dict) else {}
    names = (word.partition("=")[0] for word in _arguments(pid))
    details: Json = {
        "process": daemons.describe(pid) if pid else None,
        "flags": [name for name in names if re.fullmatch(r"--[a-z][a-z0-9-]+|-[A-Za-z]", name)],
        "keys": sorted({*config, *proxies}),
        "proxy": daemons.safe_url(str(proxies.get("https-proxy") or "")),
        "client": has_program(CLIENT[0]),
        "configured_cgroup_driver": _cgroup_driver(config),
        "default_runtime": str(config.get("default-runtime") or ""),
    }
    if pid and "error" not in docker["info"]:
        with contextlib.suppress(*UNUSABLE):
            info = whole_info()
            details["cgroup_driver"] = info["CgroupDriver"]
            details["selinux"] = "name=selinux" in (info["SecurityOptions"] or ())
            details["image"] = _image(image) if image else None
            running = ask("/containers/json") if info["ContainersRunning"] else []
            details["containers"] = [_container(each["Id"]) for each in running]
    return details


def _cgroup_driver(config: Json) -> str:
    """Of several in `exec-opts`, dockerd takes the first."""
    found = re.search(r"(?i)native\.cgroupdriver\s*=\s*(\w+)", str(config.get("exec-opts")))
    return found.group(1) if found else ""


@functools.lru_cache(maxsize=None)
def _arguments(pid: Optional[str]) -> List[str]:
    """The arguments of dockerd's next start if its unit shows them, else the running daemon's."""
    running = daemons.words(pid)[1:] if pid else []
    if not has_program("dockerd"):
        return running
    unit = units.command("docker.service")
    command = re.search(r"argv\[\]=\S*dockerd (.*?);", unit)
    if command is None:
        return running
    settings = "".join(re.findall(r"^Environment=(.*)", unit, re.MULTILINE))
    variables = dict(
        (quoted or plain).partition("=")[::2]
        for quoted, plain in re.findall(r'"([^"]*)"|(\S+)', settings)
    )
    for path in re.findall(r"^EnvironmentFiles?=(\S+)", unit, re.MULTILINE):
        text = (read(path) or "").replace("\\\n", " ")
        variables.update(re.findall(r"^\s*(\w+)=(.*)", text, re.MULTILINE))
    line = re.sub(r"\$\{?(\w+)\}?", lambda name: variables.get(name[1], ""), command[1])
    return re.sub("[\"']", "", line).split()


def ask(path: str) -> Any:
    return json.loads(daemons.get(SOCKET, path))


@functools.lru_cache(maxsize=None)
def whole_info() -> Any:
    return ask("/info")


def info_summary() -> Json:
    info = whole_info()
    return dict({key: info.get(key) for key in INFO_KEYS}, Runtimes=sorted(info["Runtimes"]))


def _info() -> Json:
    try:
        return info_summary()
    except UNUSABLE as failure:
        return {"error": f"{SOCKET}: {failure}"}


def _container(id: str) -> Json:
    container = ask(f"/containers/{id}/json")
    host, variables = container["HostConfig"], variables_of(container["Config"])
    cgroups = read(f"/proc/{container.get('State', {}).get('Pid')}/cgroup")
    return {
        "name": container["Name"].lstrip("/"),
        "image": container["Config"]["Image"],
        "runtime": host["Runtime"],
        "requests": [
            {"driver": each["Driver"], "capabilities": [*chain(*each["Capabilities"] or ())]}
            for each in host.get("DeviceRequests") or ()
        ],
        "devices": [each["PathOnHost"] for each in host.get("Devices") or ()],
        "privileged": host["Privileged"],
        "in_scope": f"{id}.scope" in cgroups if cgroups else None,
        "has_hook": _has_hook(id),
        "variables": {name: variables[name] for name in CONTAINER_VARIABLES if name in variables},
    }


def _has_hook(id: str) -> bool:
    """From the spec that it was started with, which no upgrade changes."""
    for folder in BUNDLES:
        with contextlib.suppress(*UNUSABLE):
            hooks = json.loads(read(f"{folder}/{id}/config.json") or "")["hooks"]["prestart"]
            return any(each["path"].endswith(HOOK) for each in hooks)
    return False


def _image(name: str) -> Optional[Json]:
    """The local copy. For a digest that Docker does not know, one that has the name alone."""
    named = name.partition("@")[0]
    answers = (ask(f"/images/{alias}/json") for alias in daemons.aliases(name, "docker"))
    found: Json = next((answer for answer in answers if "Id" in answer), {})
    exact = "Id" in found
    if not exact and named != name:
        copies = ask(f"/images/json?filters=%7B%22reference%22:%5B%22{named}%22%5D%7D")
        found = ask(f"/images/{copies[0]['Id']}/json") if copies else {}
    if "Id" not in found:
        return None
    return {
        "exact": exact,
        "id": found["Id"],
        "tags": found.get("RepoTags") or [],
        "digests": found.get("RepoDigests") or [],
        "requirement": variables_of(found.get("Config") or {}).get("NVIDIA_REQUIRE_CUDA", ""),
    }


def _parsed(path: str) -> Any:
    text = (read(path) or "").lstrip("\ufeff")
    return json.loads(text if text.strip() else "{}")


def _config(path: str) -> Json:
    try:
        config = _parsed(path)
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


def run_containers(
    image: str, tests: Dict[str, List[str]], login: Optional[Json] = None, pulls: bool = True
) -> Json:
    """Run `nvidia-smi -L` in a container, once for each named list of `docker run` options."""
    local = runs.first_known([*CLIENT, "image", "inspect", "--format", "{{.Id}}"], image, "docker")
    pull = runs.obtain(local, pulls, lambda: _pull(image, login))
    start = functools.partial(runs.run_like_docker, CLIENT, local or image)
    return runs.after_pull(pull, tests, start)


def _pull(image: str, login: Optional[Json]) -> Json:
    if not login:
        return runs.watched_pull([*CLIENT, "pull", "--quiet", image])
    import tempfile

    with runs.auth_file(login) as path, tempfile.TemporaryDirectory(dir=runs.MEMORY) as folder:
        os.symlink(path, f"{folder}/config.json")
        return runs.watched_pull([*CLIENT, "--config", folder, "pull", "--quiet", image])
