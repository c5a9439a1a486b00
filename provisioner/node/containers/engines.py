"""Collect the state of the container engines, and run the test containers."""

import os
import re
from typing import Dict, List, Optional, Tuple

from provisioner.node.containers import containerd, daemons, docker, runs
from provisioner.node.system import Json, has_program, matches, read, run

CRIO_KEYS = ("default_runtime", "runtime_path", "monitor_path", "selinux")
PODMAN_CONFIGS = (
    "/etc/containers/containers.conf",
    "/etc/containers/containers.conf.d/*.conf",
    "/root/.config/containers/containers.conf",
    "/root/.config/containers/containers.conf.d/*.conf",
)
DEVICES = ("/dev/nvidia[0-9]*", "/dev/nvidiactl", "/dev/nvidia-uvm*", "/dev/nvidia-modeset")
BATCH_DAEMONS = ("slurmd", "pbs_mom", "sbatchd", "sge_execd", "condor_startd", "nomad")
EMBEDDING_UNITS = ("k3s.service", "k3s-agent.service", "rke2-server.service", "rke2-agent.service")
SELINUX_BOOLEANS = ("container_use_devices", "container_use_xserver_devices")

# Where the containers role keeps the drop-ins that it changes, until the engine has restarted.
EARLIER_DROP_INS = "/run/provision-engine/"

# Added to the collector's lists of what to survey.
WANTS: Dict[str, Tuple[str, ...]] = {
    "files": (
        "/etc/systemd/system/*.service.d/provision-*",
        f"{EARLIER_DROP_INS}*",
        "/etc/crio/crio.conf.d/*provision-*",
        "/etc/containers/containers.conf.d/provision-*",
        "/root/.config/containers/containers.conf.d/provision-*",
    ),
    "paths": ("/var/lib/snapd/snap/bin/docker",),
    "programs": ("cri-dockerd", "crictl", "crun", "getenforce", "kubelet", "runc", *BATCH_DAEMONS),
    "packages": ("containerd*", "podman", "podman-docker", "runc", "nftables"),
    "units": ("containerd.service", "crio.service", *EMBEDDING_UNITS, "provision-dev-char.service"),
}


def collect(survey: Json, processes: Dict[str, str], image: str = "", engine: str = "auto") -> Json:
    """`image` and `engine` are the settings. An engine that cannot be the node's is not asked."""
    programs = survey["programs"]
    only_docker = "dockerd" in programs and survey["kubelet_endpoint"] is None

    def asked(name: str) -> bool:
        return name in programs and (engine == name or (engine == "auto" and not only_docker))

    return {
        "docker": docker.collect_details(survey["docker"], processes.get("dockerd"), image),
        "containerd": containerd.collect_containerd(asked("containerd")),
        "crio": _crio(processes.get("crio")) if asked("crio") else None,
        "podman": _podman() if asked("podman") else None,
        "rootless": "rootlesskit" in processes,
        "podman_proxy": _podman_proxy() if "podman" in programs else "",
        "toolkit_config": daemons.toml_excerpt(
            read("/etc/nvidia-container-runtime/config.toml") or "", "no-cgroups", "mode"
        ),
        "cdi_flags": _cdi_flags(),
        "cdi_missing": _cdi_missing(survey["files"]),
        "device_links": _device_links(),
        "selinux": _selinux() if "getenforce" in programs else "",
    }


def _crio(pid: Optional[str]) -> Json:
    try:
        live = daemons.get(daemons.CRIO_SOCKET, "/config") if pid else ""
    except OSError:
        live = ""
    files = matches("/etc/crio/crio.conf", "/etc/crio/crio.conf.d/*")
    return {
        "version": run(["crio", "--version"])["stdout"].partition("\n")[0],
        "process": daemons.describe(pid) if pid else None,
        "live": daemons.toml_excerpt(live, *CRIO_KEYS),
        "files": {path: daemons.toml_excerpt(read(path) or "", *CRIO_KEYS) for path in files},
    }


def _podman() -> Json:
    """Podman is asked only for its version: any other command would create its storage."""
    theirs = [path for path in matches(*PODMAN_CONFIGS) if "provision-" not in path]
    sets_variables = r"^\s*\[engine\]\s*$(?:\n(?!\s*\[\w).*)*?\n\s*env\s*="
    return {
        "version": run(["podman", "--version"])["stdout"],
        "env_files": [p for p in theirs if re.search(sets_variables, read(p) or "", re.MULTILINE)],
    }


def _podman_proxy() -> str:
    """Podman also takes the proxy of whoever runs it."""
    paths = matches("/etc/environment", "/etc/profile.d/*proxy*", *PODMAN_CONFIGS)
    setting = re.compile(r"""^[^#\n]*\bhttps_proxy=["']?([^\s"']+)""", re.I | re.M)
    urls = [url for path in paths for url in setting.findall(read(path) or "")]
    return daemons.safe_url(urls[-1]) if urls else ""


def _cdi_flags() -> Optional[str]:
    text = read("/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env") or ""
    found = re.findall(r"^\s*NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS=(.*)", text, re.MULTILINE)
    return found[-1].strip("\"' ") if found else None


def _cdi_missing(files: Dict[str, str]) -> Dict[str, List[str]]:
    """The paths in each CDI spec that are missing. NVIDIA's own devices come with the driver."""
    named = r"""(?:hostPath|path)"?:\s*["']?(/(?!dev/nvidia)[^\s"',]+)"""
    return {
        spec: sorted(path for path in set(re.findall(named, text)) if not os.path.exists(path))
        for spec, text in files.items()
        if "/cdi/" in spec
    }


def _device_links() -> Dict[str, bool]:
    """Whether systemd can find each device by its number."""
    linked = {}
    for path in filter(os.path.exists, matches(*DEVICES)):
        number = os.stat(path).st_rdev
        if number:
            linked[path] = os.path.exists(f"/dev/char/{os.major(number)}:{os.minor(number)}")
    return linked


def _selinux() -> str:
    mode: str = run(["getenforce"])["stdout"]
    return mode + (run(["getsebool", *SELINUX_BOOLEANS])["stdout"] if "Enforcing" in mode else "")


def run_tests(
    survey: Json, image: str, tests: Dict[str, List[str]], options: Json
) -> Optional[Json]:
    """None if the engine is not there to run them, or nvidia-smi fails on the host already."""
    if not (tests and survey["smi"] and survey["smi"]["status"] == 0):
        return None
    first = _run_tests(image, tests, options)
    if first is None:
        return None
    # An engine now and then drops the end of what a short-lived container prints.
    gpus = survey["smi"]["stdout"].count("<gpu id=")
    short = {
        name: tests[name]
        for name, result in first["tests"].items()
        if result["status"] == 0 and len(re.findall(r"(?m)^GPU .*\)$", result["stdout"])) < gpus
    }
    second = _run_tests(image, short, options) if short else None
    return dict(first, tests={**first["tests"], **(second["tests"] if second else {})})


def pull(image: str, options: Json) -> None:
    """Unless the engine has the image, or is not running."""
    _run_tests(image, {}, options)


def _run_tests(image: str, tests: Dict[str, List[str]], options: Json) -> Optional[Json]:
    name = options.get("name", "docker")
    if name == "docker":
        how = options.get("login"), options.get("pulls", True)
        return docker.run_containers(image, tests, *how) if docker.is_running() else None
    if name == "podman":
        return runs.run_podman(image, tests, options) if has_program(name) else None
    start = runs.run_crio if name == "crio" else runs.run_containerd
    return start(image, tests, options) if daemons.listener(options["address"]) else None


def kubelet_endpoint(pid: Optional[str]) -> Optional[str]:
    if pid is None:
        return None
    arguments = daemons.words(pid)
    configs = [path for _, path in daemons.options(arguments, "--config")]
    text = "\0".join([*arguments, read((configs or ["/var/lib/kubelet/config.yaml"])[-1]) or ""])
    match = re.search(r'container-?runtime-?endpoint"?[=:\0]\s*([^\s\0]+)', text, re.IGNORECASE)
    # Up to Kubernetes 1.23 the kubelet serves Docker itself, and needs no endpoint for that.
    return match.group(1) if match else "".join(matches("/run/dockershim.sock"))
