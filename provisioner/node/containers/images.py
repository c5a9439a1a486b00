"""Load images into an engine, from blobs that a bundle has delivered."""

import contextlib
import io
import json
import os
import subprocess
import tarfile
import tempfile
import threading
import time
from typing import IO, Callable, Dict, List, Optional

from provisioner.node.containers import docker, stores
from provisioner.node.containers.daemons import loaded_name
from provisioner.node.system import Json, has_program, pids_named, run, search_path

OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def look(engine: Json, names: List[str]) -> Optional[Json]:
    """None if the engine is not running: a connection to Docker's socket would start it."""
    if engine["name"] == "docker" and not pids_named("dockerd"):
        return None
    return stores.status(engine["name"], names, engine["address"])


def load(engine: Json, image: Json, folder: str, deadline: float) -> Json:
    """`folder` has the image's blobs, each named by its checksum."""
    name, client = loaded_name(image["name"], engine["name"]), _client(engine)
    verb = ["import", "-"] if engine["name"] == "containerd" else ["load", "--quiet"]
    try:
        if engine["name"] == "crio" and not has_program("podman"):
            return _copy_with_skopeo(name, image, folder, deadline)
        result = _feed(
            [*client, *verb], lambda to: write_archive(to, name, image, folder), deadline
        )
    except (OSError, ValueError) as failure:
        result = {"status": 1, "stderr": str(failure)}
    # containerd, also under Docker, names an image before it unpacks it. That would pass for done.
    store = look(engine, [name]) if result["status"] != 0 else None
    if store and f"sha256:{image['manifest']}" in store["images"][name]:
        run([*client, "rm", name])
    return result


def _client(engine: Json) -> List[str]:
    """The engine's command for images, without its verb."""
    if engine["name"] == "docker":
        return [*docker.CLIENT, "image"]
    if engine["name"] == "containerd":
        return [*engine["ctr"], "--address", engine["address"], "--namespace", "k8s.io", "images"]
    own = _crios_own_storage() if engine["name"] == "crio" else {}
    return ["podman", *(f"--{option}={value}" for option, value in own.items() if value), "image"]


def _crios_own_storage() -> Dict[str, str]:
    """By Podman's options. Empty where CRI-O uses the storage that Podman and skopeo would."""
    config = stores.crio_config()
    options = ("storage-driver", "root", "runroot")
    own = {option: stores.setting(config, option.replace("-", "_")) for option in options}
    return {} if own["root"] in ("", stores.storage_root()) else own


def _feed(command: List[str], write: Callable[[IO[bytes]], None], deadline: float) -> Json:
    with tempfile.TemporaryFile() as said:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=said,
            env=dict(os.environ, LC_ALL="C", PATH=search_path()),
        )
        assert process.stdin is not None
        end, timer = time.monotonic() + deadline, threading.Timer(deadline, process.kill)
        timer.start()
        try:
            # An engine that gives up closes the pipe, and says why.
            with contextlib.suppress(BrokenPipeError), process.stdin as pipe:
                write(pipe)
        finally:
            status = process.wait()
            timer.cancel()
        if time.monotonic() >= end:
            return {"status": None, "stderr": f"no answer within {deadline:g} s"}
        said.seek(0)
        return {"status": status, "stderr": said.read().decode("utf-8", "replace")}


def _copy_with_skopeo(name: str, image: Json, folder: str, deadline: float) -> Json:
    """skopeo reads no OCI archive from a pipe, so it gets a layout that links to the blobs."""
    own = _crios_own_storage()
    store = "[{storage-driver}@{root}+{runroot}]".format(**own).replace("[@", "[") if own else ""
    with tempfile.TemporaryDirectory(dir=folder) as layout:
        os.mkdir(f"{layout}/blobs")
        os.symlink(folder, f"{layout}/blobs/sha256")
        for path, text in _descriptions(name, image, folder).items():
            with open(f"{layout}/{path}", "wb") as file:
                file.write(text)
        ends = [f"oci:{layout}", f"containers-storage:{store}{name}"]
        return run(["skopeo", "copy", "--quiet", *ends], deadline)


def write_archive(sink: IO[bytes], name: str, image: Json, folder: str) -> None:
    with tarfile.open(fileobj=sink, mode="w|") as tar:
        for path, text in _descriptions(name, image, folder).items():
            tar.addfile(_member(path, len(text)), io.BytesIO(text))
        for checksum in dict.fromkeys((image["manifest"], image["config"], *image["layers"])):
            with open(f"{folder}/{checksum}", "rb") as file:
                size = os.fstat(file.fileno()).st_size
                tar.addfile(_member(f"blobs/sha256/{checksum}", size), file)


def _descriptions(name: str, image: Json, folder: str) -> Dict[str, bytes]:
    """The files that make the blobs both an OCI layout and an archive of `docker save`."""
    with open(f"{folder}/{image['manifest']}", "rb") as file:
        manifest = file.read()
    entry = {
        "mediaType": json.loads(manifest).get("mediaType", OCI_MANIFEST),
        "digest": f"sha256:{image['manifest']}",
        "size": len(manifest),
        "annotations": dict.fromkeys(
            ("io.containerd.image.name", "org.opencontainers.image.ref.name"), name
        ),
    }
    saved = {
        "Config": f"blobs/sha256/{image['config']}",
        "RepoTags": [] if "@" in name else [name],
        "Layers": [f"blobs/sha256/{layer}" for layer in image["layers"]],
    }
    documents = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2, "manifests": [entry]},
        "manifest.json": [saved],
    }
    return {path: json.dumps(document).encode() for path, document in documents.items()}


def _member(path: str, size: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(path)
    member.size = size
    return member
