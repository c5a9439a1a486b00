"""Find the work that runs on a node, and end or restart it."""

import contextlib
import os
import signal
import time
from typing import List

from provisioner.node import activity
from provisioner.node.containers import docker
from provisioner.node.module import holders
from provisioner.node.system import Json, process_status, run

GRACE = 30


def look(watch: float = 0) -> Json:
    table = activity.Table()
    processes = [
        {"pid": pid, "name": name, "container": table.container_of(pid)}
        for pid, name in holders("/dev/(nvidia|dxg)")
    ]
    live_restore = False
    # A connection would start a daemon that does not run.
    if table.named("dockerd"):
        with contextlib.suppress(*docker.UNUSABLE):
            live_restore = bool(docker.whole_info().get("LiveRestoreEnabled"))
    others = activity.collect(table, watch)
    return {
        "processes": processes,
        "containers": others.pop("containers"),
        "live_restore": live_restore,
        "activity": others,
    }


def end(processes: List[str], containers: List[str]) -> None:
    """Docker's `containers` are stopped, since it would start again one that is killed."""
    _signal(processes, signal.SIGTERM)
    deadline = time.monotonic() + GRACE
    if containers:
        run([*docker.CLIENT, "stop", "-t", str(GRACE), *containers], 2 * GRACE)
    while processes and time.monotonic() < deadline:
        time.sleep(0.2)
        processes = [pid for pid in processes if process_status(pid)[:1] not in ([], ["Z"])]
    _signal(processes, signal.SIGKILL)


def _signal(processes: List[str], number: int) -> None:
    for pid in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), number)


def restart(processes: List[str], containers: List[str]) -> Json:
    """Restart the containers that a reload has left with the old driver's libraries.

    `processes` are those of pods, which the kubelet starts again. `containers` are Docker's.
    """
    end(processes, [])
    for each in containers:
        run([*docker.CLIENT, "restart", "-t", str(GRACE), each], 2 * GRACE)
    return {}
