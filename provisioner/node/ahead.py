"""Download a change's packages and test image, and build its module, while the jobs still run.

Nothing here is needed: what it leaves undone, the change does later, and reports.
"""

import contextlib
import os
import re
import shutil
import tempfile
from typing import Dict, List, Optional

from provisioner.node import background, built_ahead, fetch, journal, lock
from provisioner.node.background import SCOPE
from provisioner.node.built_ahead import DKMS_CONFIG, FOLDER, SYMBOLS
from provisioner.node.containers import engines
from provisioner.node.packages import downloads, managers, sharing, snapshots
from provisioner.node.system import Json, complaint, discard, listing, matches, read, run, sync

STATE = "/run/provision-ahead"
BUILD_DEADLINE = 900
GIB = 1024**3
ROOM, MEMORY_A_JOB, MOST_JOBS = 4 * GIB, 2 * GIB, 16
DECOMPRESSORS = {".gz": "gzip", ".xz": "xz", ".zst": "zstd"}
SIGNED = b"~Module signature appended~\n"


class NotBuilt(Exception):
    """Its argument says why."""


def follow(
    id: str,
    seconds: int,
    packages: Optional[Json],
    kept: Optional[str],
    earlier: Dict[str, str],
    peers: Optional[Json],
    image: Optional[Json],
    module: Optional[Json],
) -> Json:
    """`id` is the run's. `image` is for `engines.pull`, and `module` for `build`.

    The others are as for `fetch.fetch`.
    """
    if (journal.load(lock.SUBJECT) or {}).get("run", id) != id:
        return {"answer": {"has_packages": False}}  # another run is changing the node
    building: List[bool] = []

    def work() -> Json:
        with sharing.joined(peers):
            results = fetch.download(kept, earlier, **packages).values() if packages else ()
        has_packages = all(each["status"] == 0 for each in results)
        if image:
            engines.pull(**image)
        if module and has_packages:
            building.append(True)
            try:
                build(**module)
            except (NotBuilt, OSError) as failure:
                return {"has_packages": True, "not_built": str(failure)}
        return {"has_packages": has_packages}

    def progress() -> Json:
        return {"received": downloads.METER.received, "building": bool(building)}

    return background.follow(STATE, id, work, progress, seconds)


def stop(seconds: int) -> Json:
    background.stop(STATE, seconds)
    return {}


def offer() -> Json:
    with contextlib.suppress(OSError):
        built_ahead.offer()
    return {}


def abandon() -> Json:
    """For a node that the run has not come to. Freeing a node's lock does the same."""
    if not os.path.exists(journal.path_of(lock.SUBJECT)):
        built_ahead.forget()
        for folder in (lock.SHARING, snapshots.DOWNLOADS):
            shutil.rmtree(folder, ignore_errors=True)
    return {}


def build(versions: Dict[str, str], kernels: List[str], from_bundle: bool) -> None:
    """`versions` are of the packages that hold the module's source. They are on the node."""
    built_ahead.forget()
    # DKMS looks for that script from its own folder, and builds without it where it is not found.
    if any("PRE_BUILD" in (read(each) or "") for each in matches(f"{DKMS_CONFIG}/nvidia*.conf")):
        raise NotBuilt(f"a file in {DKMS_CONFIG} sets PRE_BUILD")
    os.makedirs(FOLDER, mode=0o700)
    if shutil.disk_usage(FOLDER).free < ROOM:
        raise NotBuilt(f"{FOLDER} has less than {ROOM // GIB} GiB free")
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # so that the kernel ends the build, and not a job
    with tempfile.TemporaryDirectory(prefix=".", dir=FOLDER) as root:
        for name, version in versions.items():
            _unpack(name, version, root, from_bundle)
        found = matches(f"{root}/usr/src/nvidia*/dkms.conf")
        if len(found) != 1:
            raise NotBuilt(f"the packages hold {len(found)} sources for DKMS")
        os.mkdir(f"{root}/tree")
        for kernel in kernels:
            _build(root, os.path.basename(os.path.dirname(found[0])), kernel)


def _unpack(name: str, version: str, root: str, from_bundle: bool) -> None:
    """A bundle's packages had their signatures checked when they arrived."""
    manager = managers.current()
    path = snapshots.find(name, version, snapshots.ARRIVING if from_bundle else snapshots.AT_HAND)
    if path is None:
        raise NotBuilt(f"{name} is not in the package cache")
    if not (from_bundle or manager.is_authentic(path)):
        raise NotBuilt(f"{name} is not signed by a key that the node has")
    _must(manager.unpack(path, root), f"{name} cannot be unpacked")


def _build(root: str, source: str, kernel: str) -> None:
    name, _, version = source.rpartition("-")
    sources, jobs = f"{root}/usr/src", str(_jobs())
    argv = ["dkms", "build", "-m", name, "-v", version, "-k", kernel, "-j", jobs]
    argv += ["--dkmstree", f"{root}/tree", "--sourcetree", sources]
    # NVIDIA's dkms.conf takes its number of jobs from nproc, which heeds this variable.
    environment = {"OMP_NUM_THREADS": jobs, "DEBIAN_FRONTEND": "noninteractive"}
    _must(run(_at_low_priority(argv), BUILD_DEADLINE, environment), "DKMS failed")
    results = matches(f"{root}/tree/{name}/{version}/{kernel}/*/module")
    if not results:
        raise NotBuilt("DKMS left no module")
    built = results[0]
    for file in listing(built):
        _make_plain(f"{built}/{file}")
    open(f"{built}/{SYMBOLS}", "a").close()
    built_ahead.stamp(built, sources, source, kernel)
    for file in listing(built):
        sync(f"{built}/{file}")
    os.rename(built, f"{FOLDER}/{kernel}")


def _at_low_priority(argv: List[str]) -> List[str]:
    """`nice` counts only within a cgroup, so the build gets one beside all the others."""
    scope = ["--scope", f"--unit={SCOPE}{os.urandom(4).hex()}", "--slice=-.slice"]
    weights = ["--property=CPUWeight=1", "--property=IOWeight=1"]
    return ["systemd-run", "--quiet", *scope, *weights, "nice", "-n", "19", *argv]


def _jobs() -> int:
    free = re.search(r"^MemAvailable: *(\d+) kB", read("/proc/meminfo") or "", re.MULTILINE)
    affordable = int(free.group(1)) * 1024 // MEMORY_A_JOB if free else 0
    if not affordable:
        raise NotBuilt(f"less than {MEMORY_A_JOB // GIB} GiB of memory is free")
    return min(affordable, len(os.sched_getaffinity(0)), MOST_JOBS)


def _make_plain(path: str) -> None:
    """Undo DKMS's compression and signature. At the install it adds them, with that day's key."""
    stem, ending = os.path.splitext(path)
    if ending in DECOMPRESSORS:
        _must(run([DECOMPRESSORS[ending], "-d", "-f", path], 600), f"{path} cannot be read")
        discard(path)
        path = stem
    with open(path, "r+b") as file:
        # The signature, twelve bytes that end in its length, and the marker.
        trailer = 12 + len(SIGNED)
        file.seek(max(os.path.getsize(path) - trailer, 0))
        end = file.read()
        if end.endswith(SIGNED):
            file.truncate(file.tell() - trailer - int.from_bytes(end[8:12], "big"))


def _must(result: Json, what: str) -> None:
    if result["status"] != 0:
        raise NotBuilt(f"{what}: {complaint(result)}")
