"""Bare to verified: `provision`, against a tuned playbook."""

import contextlib
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import nodes, site
from benchmarks.contenders import Fleet
from benchmarks.timing import Timed, medians, say
from tests.fleet import LAB, VERSIONS

JOBS: dict[str, Callable[[Fleet], Timed]] = {
    "provision": lambda fleet: fleet.provision("apply", "--reboot", *VERSIONS),
    "ansible_tuned": lambda fleet: fleet.tuned("install.yml", *VERSIONS),
}


def install(folder: Path, asked: Namespace) -> dict[str, object]:
    return _compared("install", folder, asked, asked.install_nodes or asked.nodes, at_site=False)


def site_install(folder: Path, asked: Namespace) -> dict[str, object]:
    return _compared("site_install", folder, asked, asked.site_nodes, at_site=True)


def _compared(
    part: str, folder: Path, asked: Namespace, count: int, at_site: bool
) -> dict[str, object]:
    settings = site.heavy_driver() if at_site else {}
    packages: dict[str, set[str]] = {}
    uplink: dict[str, int] = {}
    doubts: list[str] = []

    def on_new_nodes(name: str) -> Timed:
        names = nodes.bare(count)
        with site.modelled(names) if at_site else contextlib.nullcontext():
            result = JOBS[name](Fleet(folder, names, settings)).passed(name)
            if at_site:
                uplink[name] = site.uplink_bytes() // 10**6
        # Off the clock, one node of each must satisfy both sides.
        first = Fleet(folder, names[:1], settings)
        checks = {"verify": first.provision("verify"), "check.yml": first.tuned("check.yml")}
        for check, seen in checks.items():
            if seen.status != 0:
                say(seen.output[-2000:])
                doubts.append(f"{check} fails after {name}")
        packages[name] = set(first.nodes[0].run("dpkg-query --show").stdout.splitlines())
        LAB.remove(*names)
        return result

    work = {n: (asked.slow_rounds, partial(on_new_nodes, n)) for n in JOBS if n in asked.only}
    figures: dict[str, object] = {part: medians(part, work)}
    if len(packages) > 1 and (differing := packages["provision"] ^ packages["ansible_tuned"]):
        doubts.append(f"only one of the two installed {sorted(differing)}")
    if at_site and "provision" in work:
        alone = nodes.bare(1)
        with site.modelled([]):  # its build need not wait
            JOBS["provision"](Fleet(folder, alone, settings)).passed("one node")
            uplink["one_node"] = site.uplink_bytes() // 10**6
        LAB.remove(*alone)
    if at_site:
        figures[f"{part}_uplink_mb"] = uplink
    return figures | {f"{part}_nodes": count, f"{part}_doubts": doubts}
