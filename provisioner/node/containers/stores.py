"""Which of some images each engine has. No daemon is started for it, and no storage made."""

import contextlib
import json
import os
import re
from typing import Dict, List, Optional

from provisioner.node.containers import daemons, docker
from provisioner.node.containers.containerd import CONFIG, EMBEDDED_SOCKET
from provisioner.node.containers.daemons import aliases, full_name, split_name
from provisioner.node.system import Json, has_program, matches, read, run

RKE2_CTR = "/var/lib/rancher/rke2/bin/ctr"
STORAGE_CONFIGS = ("/etc/containers/storage.conf", "/usr/share/containers/storage.conf")
STORAGE = "/var/lib/containers/storage"

Digests = Dict[str, List[str]]


def collect(survey: Json, names: List[str]) -> Dict[str, Json]:
    """By engine, for those that are there and can tell."""
    seen = dict(survey["engines"], docker=survey["docker"]["running"])
    address = (seen["containerd"] or {}).get("address", "")
    engines = (engine for engine in ("docker", "podman", "containerd", "crio") if seen[engine])
    stores = {engine: status(engine, names, address) for engine in engines}
    return {engine: store for engine, store in stores.items() if store}


def status(engine: str, names: List[str], address: str) -> Optional[Json]:
    """The engine's storage folder, and the digests of its images. None if it does not answer."""
    with contextlib.suppress(*docker.UNUSABLE):
        if engine == "docker":
            return _docker(names)
        if engine == "containerd":
            return _containerd(names, address)
        if engine == "podman":
            return _storage(names, storage_root())
        config = crio_config()
        pause = setting(config, "pause_image")
        root = setting(config, "root") or storage_root()
        store = _storage([*names, pause] if pause else names, root, setting(config, "imagestore"))
        return dict(store, pause=pause, can_load=has_program("podman") or has_program("skopeo"))
    return None


def _digests(names: List[str], engine: str, known: Digests) -> Digests:
    """Look each name up in `known`, whose keys are spelled as the engine spells them."""
    return {
        name: [id for alias in aliases(full_name(name), engine) for id in known.get(alias, ())]
        for name in names
    }


def _docker(names: List[str]) -> Json:
    asked = (alias for name in names for alias in aliases(full_name(name), "docker"))
    answers = {alias: docker.ask(f"/images/{alias}/json") for alias in asked}
    known = {alias: [answer["Id"]] for alias, answer in answers.items() if "Id" in answer}
    return {
        "root": docker.whole_info()["DockerRootDir"],
        "images": _digests(names, "docker", known),
    }


def _containerd(names: List[str], address: str) -> Optional[Json]:
    if not daemons.listener(address):
        return None
    ctr, root = ["ctr"], "/var/lib/containerd"
    if address == EMBEDDED_SOCKET:
        ctr, root = ["k3s", "ctr"] if has_program("k3s") else [RKE2_CTR], "/var/lib/rancher"
    else:
        root = setting((read(CONFIG) or "").split("\n[")[0], "root") or root
    listing = run([*ctr, "--address", address, "--namespace", "k8s.io", "images", "list"], 60)
    if listing["status"] != 0:
        return None
    targets = dict(re.findall(r"^(\S+)\s+\S+\s+(sha256:\w+)", listing["stdout"], re.MULTILINE))
    # The CRI plugin gives each image its id for a second name.
    ids = {target: [name] for name, target in targets.items() if name.startswith("sha256:")}
    known = {full_name(name): [target, *ids.get(target, ())] for name, target in targets.items()}
    return {"root": root, "images": _digests(names, "containerd", known)}


def _storage(names: List[str], root: str, separate: str = "") -> Json:
    """The storage of Podman and CRI-O, from its files: Podman's first command would make them."""
    config = _storage_config()
    root = separate or setting(config, "imagestore") or root
    shared = re.search(r"^[ \t]*additionalimagestores\s*=\s*\[([^]]*)", config, re.MULTILINE)
    roots = [*re.findall(r"""^[^#\n]*?["'](/[^"']+)""", shared[1] if shared else "", re.M), root]
    known: Digests = {}
    for path in matches(*(f"{each}/*-images/images.json" for each in roots)):
        with open(path, "rb") as file:
            images = json.load(file)
        for image in images or ():
            digests = [image.get("digest"), *(image.get("big-data-names") or ())]
            pins = re.findall(r"sha256:\w+", " ".join(filter(None, digests)))
            for name in image.get("names") or ():
                for alias in (name, *(f"{split_name(name)[0]}@{pin}" for pin in pins)):
                    known[alias] = [f"sha256:{image['id']}"]
    return {"root": root, "images": _digests(names, "podman", known)}


def _storage_config() -> str:
    return next((read(path) or "" for path in STORAGE_CONFIGS if os.path.exists(path)), "")


def storage_root() -> str:
    return setting(_storage_config(), "graphroot") or STORAGE


def crio_config() -> str:
    """The running daemon's, or else what its files add up to, which has defaults as comments."""
    with contextlib.suppress(OSError):
        return daemons.get(daemons.CRIO_SOCKET, "/config")
    return re.sub(r"(?m)^# (?=\w+ = )", "", run(["crio", "config"])["stdout"])


def setting(toml: str, key: str) -> str:
    found = re.search(rf"""^[ \t]*{key}\s*=\s*["']([^"']*)""", toml, re.MULTILINE)
    return found[1] if found else ""
