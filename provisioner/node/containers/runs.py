"""Pull the test image and run `nvidia-smi -L` in it. No argument or named file holds a login."""

import base64
import contextlib
import functools
import json
import os
import pty
import re
import tempfile
import time
from typing import Callable, Dict, Iterator, List, Optional

from provisioner.node.containers import daemons
from provisioner.node.containers.daemons import CONTAINER_DEADLINE, PULL_DEADLINE, aliases
from provisioner.node.packages import downloads
from provisioner.node.system import Json, pids, pids_named, process_status, read, reveal, run

DAEMONS = ("containerd", "crio", "dockerd")
MEMORY = "/run"
HOST_NETWORK = 2
NEVER_PULLED = "the engine lacks it, and a run with a bundle asks no registry"
Tests = Dict[str, List[str]]


def watched_pull(
    argv: List[str], env: Optional[Dict[str, str]] = None, stdin: Optional[int] = None
) -> Json:
    """Run an image's pull, and give up on one that has stalled.

    No engine tells a quiet client what has arrived. So this goes by what the engine writes, which
    also grows while it unpacks a large layer.
    """
    is_podman = argv[0] == "podman"
    written: Dict[str, int] = {}
    # A daemon also answers other clients, so what it writes counts in full only once it reaches a
    # disk. Not every file system tells of that.
    share = 1 if is_podman else 64

    def total() -> int:
        for pid in _writers(is_podman):
            counts = dict(re.findall(r"(\w+): (\d+)", read(f"/proc/{pid}/io") or ""))
            if counts:
                written[pid] = int(counts["write_bytes"]) + int(counts["wchar"]) // share
        return sum(written.values())

    # Docker Desktop's daemon has no process here that could be watched.
    is_seen = bool(read("/proc/self/io")) if is_podman else total() > 0
    give_up = downloads.Meter().watch(total) if is_seen else None
    return run(argv, PULL_DEADLINE, env, give_up=give_up, stdin=stdin)


def _writers(is_podman: bool) -> List[str]:
    """The engine's processes, and the children that it unpacks with."""
    parents = {pid: "".join(process_status(pid)[1:2]) for pid in pids()}
    if is_podman:
        engines = [pid for pid, parent in parents.items() if parent == str(os.getpid())]
    else:
        engines = pids_named(*DAEMONS)
    return [pid for pid, parent in parents.items() if pid in engines or parent in engines]


def after_pull(pull: Json, tests: Tests, start: Callable[[str, List[str]], Json]) -> Json:
    results = {
        test: start(f"provision-test-{test}-{os.getpid()}", options)
        for test, options in tests.items()
        if pull["status"] == 0
    }
    return {"pull": pull, "tests": results}


def first_known(request: List[str], image: str, engine: str) -> Optional[str]:
    """The name that the engine has the image under. `request` fails for an unknown name."""
    names = aliases(image, engine)
    return next((name for name in names if run([*request, name])["status"] == 0), None)


def obtain(local: Optional[str], pulls: bool, pull: Callable[[], Json]) -> Json:
    if local:
        return {"status": 0}
    return pull() if pulls else {"status": 1, "stderr": NEVER_PULLED}


def _encoded(login: Json) -> str:
    return base64.b64encode(reveal(login["secret"]).encode()).decode()


@contextlib.contextmanager
def auth_file(login: Json) -> Iterator[str]:
    """A registry login in a file with no name, which not even a killed run leaves behind."""
    with tempfile.TemporaryFile("w", dir=MEMORY) as file:
        json.dump({"auths": {login["registry"]: {"auth": _encoded(login)}}}, file)
        file.flush()
        yield f"/proc/{os.getpid()}/fd/{file.fileno()}"


def run_like_docker(client: List[str], image: str, name: str, options: List[str]) -> Json:
    common = ["--rm", "--name", name, "--network", "none", "--entrypoint", "nvidia-smi"]
    result = run([*client, "run", *common, *options, image, "-L"], CONTAINER_DEADLINE)
    if result["status"] is None:
        run([*client, "rm", "--force", name])
    return result


def run_podman(image: str, tests: Tests, engine: Json) -> Json:
    local = first_known(["podman", "image", "exists"], image, "podman")
    pull = obtain(local, engine.get("pulls", True), lambda: _pull_with_podman(image, engine))
    return after_pull(pull, tests, functools.partial(run_like_docker, ["podman"], local or image))


def _pull_with_podman(image: str, engine: Json) -> Json:
    variables = {name: reveal(value) for name, value in engine["environment"].items()}
    with contextlib.ExitStack() as stack:
        if engine["login"]:
            variables["REGISTRY_AUTH_FILE"] = stack.enter_context(auth_file(engine["login"]))
        return watched_pull(["podman", "pull", "--quiet", image], variables)


def _crictl(engine: Json) -> List[str]:
    endpoint = f"unix://{engine['address']}"
    both = ["--runtime-endpoint", endpoint, "--image-endpoint", endpoint]
    return [*engine["crictl"], *both, "--timeout", f"{CONTAINER_DEADLINE}s"]


def _pull_with_crictl(image: str, engine: Json) -> Json:
    """The daemon pulls, with its own proxy and mirrors, as it does for a pod."""
    variables = {"CRICTL_AUTH": _encoded(engine["login"])} if engine["login"] else {}
    return watched_pull([*_crictl(engine), "pull", image], variables)


def run_containerd(image: str, tests: Tests, engine: Json) -> Json:
    ctr = [*engine["ctr"], "--address", engine["address"], "--namespace", "k8s.io"]
    pulls = engine.get("pulls", True)
    # `check` passes over an image whose layers were discarded once unpacked. A pull mends that.
    listing = [*ctr, "images", "check" if pulls and not engine["crictl"] else "list", "--quiet"]
    names = aliases(image, "containerd")
    local = next((n for n in names if run([*listing, f'name=="{n}"'])["stdout"].strip()), None)

    def start(name: str, options: List[str]) -> Json:
        # Its default share of the CPUs would need a cgroup controller that a node may lack.
        common = ["--rm", "--cpu-shares", "0"]
        command = [*ctr, "run", *common, *options, local or image, name, "nvidia-smi", "-L"]
        result = run(command, CONTAINER_DEADLINE)
        if result["status"] is None:
            run([*ctr, "tasks", "delete", "--force", name])
            run([*ctr, "containers", "delete", name])
        return result

    def pull() -> Json:
        if engine["crictl"]:
            return _pull_with_crictl(image, engine)
        # ctr pulls by itself, so it is given the daemon's proxy.
        pid = daemons.listener(engine["address"])
        command = [*ctr, "images", "pull", "--hosts-dir", "/etc/containerd/certs.d"]
        proxy = daemons.proxy_variables(pid) if pid else {}
        return _pull_with_ctr(command, image, proxy, engine["login"])

    return after_pull(obtain(local, pulls, pull), tests, start)


def _pull_with_ctr(
    command: List[str], image: str, variables: Dict[str, str], login: Optional[Json]
) -> Json:
    """ctr takes a password only as an argument or from a terminal, so it gets a terminal."""
    keyboard, terminal = pty.openpty()
    if login:
        user, _, password = reveal(login["secret"]).partition(":")
        command = [*command, "--user", user]
        os.write(keyboard, f"{password}\n".encode())
    try:
        done = watched_pull([*command, image], variables, terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)
    return {"status": done["status"], "stderr": "".join(done["stderr"].splitlines()[-1:])}


def run_crio(image: str, tests: Tests, engine: Json) -> Json:
    local = first_known([*_crictl(engine), "inspecti", "--quiet"], image, "crio")
    pull = obtain(local, engine.get("pulls", True), lambda: _pull_with_crictl(image, engine))
    return after_pull(pull, tests, functools.partial(_run_pod, _crictl(engine), local or image))


def _run_pod(crictl: List[str], image: str, name: str, options: List[str]) -> Json:
    """On the host's network, which needs no CNI plugin."""
    linux = {"security_context": {"namespace_options": {"network": HOST_NETWORK}}}
    with tempfile.TemporaryDirectory(dir=MEMORY, prefix=name) as folder:
        pod = {
            "metadata": {"name": name, "namespace": "provision", "uid": name},
            "log_directory": folder,
            "linux": linux,
        }
        container = {
            "metadata": {"name": name},
            "image": {"image": image},
            "command": ["nvidia-smi", "-L"],
            "envs": [{"key": "NVIDIA_VISIBLE_DEVICES", "value": "all"}],
            "log_path": "log",
            "linux": linux,
        }
        paths = {f"{folder}/container.json": container, f"{folder}/pod.json": pod}
        for path, document in paths.items():
            with open(path, "w") as file:
                json.dump(document, file)
        result = run([*crictl, "run", "--no-pull", *options, *paths], CONTAINER_DEADLINE / 2)
        if result["status"] == 0:
            result = _outcome(crictl, result["stdout"].strip())
        for id in run([*crictl, "pods", "--quiet", "--name", name])["stdout"].split():
            run([*crictl, "rmp", "--force", id])
    return result


def _outcome(crictl: List[str], id: str) -> Json:
    template = "{{.status.state}} {{.status.exitCode}}"
    end = time.monotonic() + CONTAINER_DEADLINE / 2
    while time.monotonic() < end:
        seen = run([*crictl, "inspect", "--output", "go-template", "--template", template, id])
        state, _, status = seen["stdout"].strip().partition(" ")
        if seen["status"] != 0:
            return seen
        if state == "CONTAINER_EXITED":
            return dict(run([*crictl, "logs", id]), status=int(status) if status.isdigit() else 1)
        time.sleep(0.2)
    return {"status": None, "stderr": f"no answer within {CONTAINER_DEADLINE / 2:g} s"}
