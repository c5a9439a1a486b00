"""Run a program in an image of the operator's, with the node's GPUs."""

import os
import tempfile
from typing import Dict, List, Optional

from provisioner.node import gpu_users, work
from provisioner.node.containers import docker, runs
from provisioner.node.system import Json, pids, process_name, read, run

MOST_OUTPUT = 200 * 1024


def run_program(
    engine: Json, image: str, options: List[str], command: List[str], deadline: int
) -> Json:
    """Runs nothing if a GPU is allocated. The image's own entry point sets up its CUDA."""
    claims = _claims()
    if claims:
        return {"holders": claims}
    others = _NewUsers()
    if engine["name"] == "docker":
        client = docker.CLIENT
        pull = docker.run_containers(image, {}, engine["login"], engine["pulls"])["pull"]
    else:
        client, pull = ["podman"], runs.run_podman(image, {}, engine)["pull"]
    if pull["status"] != 0:
        return {"pull": pull}
    local = runs.first_known([*client, "image", "inspect"], image, engine["name"]) or image
    name = f"provision-test-framework-{os.getpid()}"
    with tempfile.TemporaryDirectory(dir=runs.MEMORY) as folder:
        others.id_file = f"{folder}/id"
        # A pull can take minutes.
        claims = _claims() or sorted(set(others.new().values()))
        if claims:
            return {"holders": claims}
        common = ["--rm", "--name", name, f"--cidfile={others.id_file}", "--network", "none"]
        argv = [*client, "run", *common, *options, local, *command]
        result = run(argv, deadline, give_up=others.give_up)
    if result["status"] is None:
        run([*client, "rm", "--force", name])
    if others.found:
        return {"holders": others.found}
    ends = {stream: result[stream][-MOST_OUTPUT:] for stream in ("stdout", "stderr")}
    return {"run": dict(result, **ends)}


def _claims() -> List[str]:
    return sorted(set(gpu_users.claims([process_name(pid) for pid in pids()]).values()))


class _NewUsers:
    """The GPU users that appear while the check runs, which then stops for them."""

    def __init__(self) -> None:
        self.id_file = self.own = ""
        self.before = self._users()
        self.last: Dict[str, str] = {}
        self.found: List[str] = []

    def _users(self) -> Dict[str, str]:
        self.own = self.own or (read(self.id_file) or "").strip()
        seen = work.look()
        users = {p["pid"]: p["name"] for p in seen["processes"] if p["container"] != self.own}
        given = (c for c in seen["containers"] if c.get("has_gpus") and c["id"] != self.own)
        return dict(users, **{each["id"]: f"the container {each['name']}" for each in given})

    def new(self) -> Dict[str, str]:
        return {key: name for key, name in self._users().items() if key not in self.before}

    def give_up(self) -> Optional[str]:
        """Only a user that is seen twice in a row counts: a monitor's nvidia-smi is soon gone."""
        new = self.new()
        self.found = sorted({name for key, name in new.items() if key in self.last})
        self.last = new
        return ", ".join(self.found) or None
