"""A driver upgrade of serving nodes at the modelled site: `provision`, against a tuned playbook."""

import json
import shlex
import statistics
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import nodes, site
from benchmarks.contenders import Fleet
from benchmarks.timing import Timed, medians, say
from tests.e2e.test_rollout import JOB, NEWER
from tests.fleet import LAB, TOOLKIT, VERSIONS
from tests.lab import NodeSpec

WANTED = ("-e", f"provision_driver_version={NEWER} provision_toolkit_version={TOOLKIT}")
JOBS: dict[str, Callable[[Fleet], Timed]] = {
    "provision": lambda fleet: fleet.provision("apply", "--yes", "--batch=2", *WANTED),
    "ansible_tuned": lambda fleet: fleet.tuned("upgrade.yml", *WANTED),
}
SNAPSHOT = "serving"


def fleet_of(folder: Path, names: list[str]) -> Fleet:
    """Without CDSW, whose nodes all change in one window."""
    return Fleet(folder, names, site.heavy_driver() | {"provision_platforms": []})


def serving(folder: Path, count: int) -> Fleet:
    """Each node has a job, and commands that end and start it, and note when."""
    if not (LAB.snapshots / SNAPSHOT).exists():
        (node,) = LAB.add(NodeSpec("mk-serving", console=False))
        fleet_of(folder, [node.name]).provision("apply", *VERSIONS).passed("the first install")
        node.snapshot(SNAPSHOT)
        LAB.remove(node.name)
    fleet, hosts = fleet_of(folder, nodes.boot("old", count, SNAPSHOT)), {}
    for node in fleet.nodes:
        node.run(JOB)
        ssh, times = shlex.join(node.ssh_argv()), folder / f"{node.name}.times"
        times.write_text("")
        hosts[node.name] = {
            "provision_drain_command": f"date +%s.%N >>{times}; {ssh} systemctl stop job",
            "provision_resume_command": f"{ssh} {shlex.quote(JOB)} && date +%s.%N >>{times}",
        }
    (fleet.inventory / "scheduler.json").write_text(json.dumps({"all": {"hosts": hosts}}))
    return fleet


def out_of_service(folder: Path, name: str) -> float:
    drained, resumed = map(float, (folder / f"{name}.times").read_text().split())
    return resumed - drained


def site_upgrade(folder: Path, asked: Namespace) -> dict[str, object]:
    outages: dict[str, list[float]] = {}
    uplink: dict[str, int] = {}
    doubts: list[str] = []

    def on_new_nodes(name: str) -> Timed:
        fleet = serving(folder, asked.site_nodes)
        names = [node.name for node in fleet.nodes]
        with site.modelled(names):
            result = JOBS[name](fleet).passed(name)
            uplink[name] = site.uplink_bytes() // 10**6
        outages.setdefault(name, []).extend(out_of_service(folder, each) for each in names)
        # Off the clock.
        seen = fleet.provision("verify", *WANTED)
        loaded = {node.run("cat /sys/module/nvidia/version").stdout.strip() for node in fleet.nodes}
        if seen.status != 0 or loaded != {NEWER}:
            say(seen.output[-2000:])
            doubts.append(f"verify fails after {name}, with {sorted(loaded)} loaded")
        LAB.remove(*names)
        return result

    work = {n: (asked.slow_rounds, partial(on_new_nodes, n)) for n in JOBS if n in asked.only}
    return {
        "site_upgrade": medians("site_upgrade", work),
        "site_upgrade_nodes": asked.site_nodes,
        "site_upgrade_out_of_service": {
            name: round(statistics.median(each), 1) for name, each in outages.items()
        },
        "site_upgrade_uplink_mb": uplink,
        "site_upgrade_doubts": doubts,
    }
