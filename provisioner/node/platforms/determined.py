"""Collect Determined's containers, its database's versions, and what the master knows.

To show who shares the checkpoints' folder, each agent's node leaves an empty file NODE.TOKEN there,
its mark. Commands read that folder, since a network file system can hang for good.
"""

import contextlib
import io
import json
import os
import subprocess
import tarfile
from typing import List, Optional

from provisioner.node.containers import docker
from provisioner.node.platforms import determined_api, determined_tls
from provisioner.node.system import Json, discard, listing, read, reveal, run, search_path, until

MARKS = ".provision"
# An NFS client may show an old listing for a minute.
WAIT_SECONDS = 70
LOOK = f"""
above=$1
while [ ! -d "$above" ]; do above=$(dirname "$above"); done
stat -f -c '%T\n%i' "$above" && stat -L -c %i "$above" || exit
[ ! -d "$1/{MARKS}" ] || ls "$1/{MARKS}"
"""
PREFIX = "provision-determined-"
DATABASE, MASTER, GPU_AGENT = f"{PREFIX}db", f"{PREFIX}master", f"{PREFIX}agent"
VOLUME, NETWORK = DATABASE, f"{PREFIX}net"
SPEC_LABEL, POSTGRES_LABEL = "provision.determined.spec", "provision.determined.postgres"
AUTHORITY_LABEL = "provision.determined.authority"
CHECKPOINTS_LABEL = "provision.determined.checkpoints"
NAMES_LABEL = "provision.determined.names"
CONFIGS = "/etc/determined"
MASTER_CONFIG = f"{CONFIGS}/master.yaml"
DUMPS = "/var/lib/provision/determined-dumps"
# The newest release that may have migrated the database.
VERSION_FILE = "/var/lib/provision/determined-version"


def look(folder: str) -> Json:
    """Of a folder that is missing, the file system is the one that it would be made on."""
    done = run(["sh", "-c", LOOK, "sh", folder], 10)
    if done["status"] != 0:
        return {"failure": done["stderr"].strip() or "it cannot be read"}
    kind, device, inode, *marks = done["stdout"].splitlines()
    return {"file_system": kind, "identity": f"{device}:{inode}", "marks": marks}


def make(folder: str) -> None:
    """Tasks run as their owners. A folder that is there keeps its permissions."""
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, 0o1777)


def mark(folder: str, node: str) -> str:
    """A new mark each time, which a copy of the folder cannot have."""
    make(folder)
    make(f"{folder}/{MARKS}")
    _unmark(folder, node)
    name = f"{node}.{os.urandom(8).hex()}"
    with open(f"{folder}/{MARKS}/{name}", "x"):
        return name


def owner(mark: str) -> str:
    return mark.rpartition(".")[0]


def sees(folder: str, node: str, marks: List[str], seconds: int) -> bool:
    """Whether the node comes to see all those `marks`, or without any, that of some other node."""

    def sees_them() -> bool:
        seen = look(folder).get("marks", ())
        return set(marks) <= set(seen) and any(owner(each) != node for each in seen)

    return until(sees_them, min(seconds, WAIT_SECONDS))


def prove(folder: str, node: str, marks: List[str], seconds: int) -> bool:
    """The node's own mark stays only if it sees the others'."""
    is_shared = sees(folder, node, marks, seconds)
    if not is_shared:
        _unmark(folder, node)
    return is_shared


def _unmark(folder: str, node: str) -> None:
    for name in listing(f"{folder}/{MARKS}"):
        if owner(name) == node:
            discard(f"{folder}/{MARKS}/{name}")


def collect(survey: Json, checkpoints: str, master: Optional[Json] = None) -> Json:
    """`master` has its port and its passwords' placeholders, on the node that is to be it."""
    found = _collect_running(survey, master)
    # The master's setting counts, which a node knows only from its agents.
    folders = {each.pop("checkpoints") for each in (found["containers"] or {}).values()}
    found["checkpoints"] = {folder: look(folder) for folder in folders | {checkpoints} if folder}
    found["authority"] = determined_tls.load(determined_tls.AUTHORITY)
    found["is_certified"] = bool(found["authority"] and determined_tls.load(determined_tls.AGENT))
    return found


def _collect_running(survey: Json, master: Optional[Json]) -> Json:
    if not survey["docker"]["running"]:
        return {"containers": None}
    try:
        found = _engine()
    except docker.UNUSABLE as failure:
        return {"containers": None, "failure": repr(failure)}
    own = found["containers"].get(MASTER, {})
    if master and own.get("spec"):
        found["config"] = _master_config(master["database_password"])
        found["sight"] = {"failure": "its container does not publish that port"}
        # Whatever else listens there must not be told the password.
        if own["state"] == "running" and master["port"] in own["ports"]:
            authority = (found["config"] or {}).get("authority", "") if own["authority"] else None
            local = {"host": determined_api.LOCAL, "port": master["port"], "authority": authority}
            found["sight"] = determined_api.look(local, master["admin_password"])
    if found["containers"].get(GPU_AGENT, {}).get("state") == "running":
        found["agent_smi"] = run([*docker.CLIENT, "exec", GPU_AGENT, "nvidia-smi", "-L"], 60)
    return found


def _engine() -> Json:
    containers = {}
    for listed in docker.ask("/containers/json?all=1"):
        name, image = _name(listed["Names"]), listed["Image"]
        if image.startswith("sha256:"):  # its tag has moved on
            shown = docker.ask(f"/containers/{listed['Id']}/json")
            image = shown.get("Config", {}).get("Image", "")
        if name.startswith(PREFIX) or "determined-master" in image or "determined-agent" in image:
            labels = listed["Labels"] or {}
            ports = [each for each in listed["Ports"] or () if "PublicPort" in each]
            containers[name] = {
                "image": image,
                "state": listed["State"],
                "spec": labels.get(SPEC_LABEL),
                "ports": [each["PublicPort"] for each in ports],
                "is_public": any(each.get("IP") in ("0.0.0.0", "::") for each in ports),
                "names": [each for each in labels.get(NAMES_LABEL, "").split(",") if each],
                "authority": labels.get(AUTHORITY_LABEL, ""),
                "checkpoints": labels.get(CHECKPOINTS_LABEL),
            }
    ranges = (docker.ask("/networks/bridge").get("IPAM") or {}).get("Config") or ()
    gateways = (r.get("Gateway") or r["Subnet"] for r in ranges if ":" not in r["Subnet"])
    return {
        "containers": containers,
        "desktop": docker.whole_info().get("OperatingSystem") == "Docker Desktop",
        "bridge": next(gateways, None),
        "database": _database(),
    }


def _name(names: Optional[List[str]]) -> str:
    """A container that is being removed has none. A link adds one with a second slash."""
    return next((name[1:] for name in names or () if name.count("/") == 1), "")


def find_volume() -> Optional[Json]:
    """An error of Docker's must not read as a database that is not there."""
    volume: Json = docker.ask(f"/volumes/{VOLUME}")
    if "Mountpoint" in volume:
        return volume
    if "no such volume" in volume["message"].lower():
        return None
    raise ValueError(volume["message"])


def _database() -> Optional[Json]:
    volume = find_volume()
    if volume is None:
        return None
    # Docker Desktop's volumes are in a machine of its own, so there only the label tells.
    on_disk = read(f"{volume['Mountpoint']}/PG_VERSION")
    major = on_disk or (volume["Labels"] or {}).get(POSTGRES_LABEL)
    return {"postgres": (major or "").strip(), "determined": (read(VERSION_FILE) or "").strip()}


def _master_config(database_password: str) -> Optional[Json]:
    """The file holds the passwords, so only a summary of it leaves the node."""
    unreadable = (*docker.UNUSABLE, tarfile.TarError, subprocess.SubprocessError)
    with contextlib.suppress(*unreadable):
        packed = subprocess.check_output(
            [*docker.CLIENT, "cp", f"{MASTER}:{CONFIGS}", "-"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": search_path()},
            timeout=20,
        )
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            files = {
                os.path.basename(each.name): (archive.extractfile(each) or io.BytesIO()).read()
                for each in archive
                if each.isfile()
            }
        config = json.loads(files[os.path.basename(MASTER_CONFIG)].decode())
        return {
            "authority": files.get(determined_tls.AUTHORITY, b"").decode(),
            "has_password": config["db"]["password"] == reveal(database_password),
            "default_pool": config["resource_manager"]["default_compute_resource_pool"],
        }
    return None


def last_words(name: str) -> str:
    logs = run([*docker.CLIENT, "logs", "--tail", "2", name])
    return str(logs["stderr"].strip() or logs["stdout"].strip())
