"""`provision plan` on converged lab nodes: against its peers and the floor, and on a big fleet."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from benchmarks import nodes, site
from benchmarks.contenders import Fleet
from benchmarks.timing import Timed, medians, say
from tests.fleet import LAB, count_execs, spec

SLOW = ("ansible", "ansible_tuned", "mitogen")
UNREACHABLE = 4  # ansible-playbook's status, which is no verdict on the node
# One that the checks meet early, one in the middle and their last.
FAULTS = {
    "no blacklist": "rm /etc/modprobe.d/provision-blacklist.conf",
    "Docker stopped": "systemctl stop docker.socket docker.service",
    "wrong volume": "sed -i /^NVIDIA_LIBRARY_PATH=/s/driver/other/ /etc/cdsw/config/cdsw.conf",
}


def chosen(fleet: Fleet, asked: Namespace) -> dict[str, Callable[[], Timed]]:
    return {name: job for name, job in fleet.checkers().items() if name in asked.only}


def plan(folder: Path, asked: Namespace) -> dict[str, object]:
    fleet = Fleet(folder, nodes.converged(asked.nodes))
    execs = count_execs(folder, "plan", "-i", fleet.inventory) / asked.nodes
    say(f"plan: {execs:g} SSH exec a node")
    return {"plan": _in_turn("plan", fleet, asked, chosen(fleet, asked)), "execs_per_node": execs}


def site_plan(folder: Path, asked: Namespace) -> dict[str, object]:
    """Without Ansible's own two, which take minutes even on the plain lab."""
    fleet = Fleet(folder, nodes.converged(asked.nodes))
    jobs = {name: job for name, job in chosen(fleet, asked).items() if "ansible" not in name}
    with site.modelled([]):
        return {"site_plan": _in_turn("site_plan", fleet, asked, jobs)}


def _in_turn(
    part: str, fleet: Fleet, asked: Namespace, jobs: dict[str, Callable[[], Timed]]
) -> dict[str, float]:
    jobs = jobs | {"floor": fleet.floor}
    rounds = {name: asked.slow_rounds if name in SLOW else asked.rounds for name in jobs}
    return medians(part, {name: (rounds[name], job) for name, job in jobs.items()})


def scale(folder: Path, asked: Namespace) -> dict[str, object]:
    """The small fleet is timed before the rest boot, so that their idling does not slow it."""
    figures: dict[str, float] = {}
    for size, count in (("small", asked.nodes), ("large", asked.nodes * 10)):
        fleet = Fleet(folder, nodes.converged(count))
        rounds = asked.rounds if size == "small" else asked.slow_rounds
        work = {size: (rounds, fleet.checkers()["provision"])}
        if size == "large" and "pyinfra" in asked.only:
            work["large_pyinfra"] = rounds, fleet.pyinfra
        figures |= medians(f"scale, {count} nodes", work)
    return {"scale": figures}


def faults(folder: Path, asked: Namespace) -> dict[str, object]:
    """Whether each contender passes a sound node, and fails it once it is broken."""
    wrong = []
    for fault, command in {"sound": "true", **FAULTS}.items():
        (node,) = LAB.add(spec("broken", "converged"))
        node.run(command)
        for name, job in chosen(Fleet(folder, [node.name]), asked).items():
            result = job()
            say(f"faults: {name}, {fault}: status {result.status}")
            if (result.status == 0) != (fault == "sound") or result.status == UNREACHABLE:
                wrong.append(f"{name}, {fault}")
                say(result.output[-2000:])
        LAB.remove(node.name)
    return {"misjudged": wrong}
