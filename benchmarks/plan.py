"""`provision plan` on converged lab nodes, against one `ssh NODE python3 -c pass` a node."""

import argparse
import compileall
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.command import ROOT, provision
from tests.fleet import LAB, count_execs, spec

MOST_TIMES_THE_FLOOR = 4
# Most of the floor is the key exchange, so the ratio depends on which one is agreed.
CHEAP_HANDSHAKE = ["-o", "KexAlgorithms=curve25519-sha256"]


def medians(rounds: int, work: dict[str, Callable[[], None]]) -> dict[str, float]:
    """Taken in turn, so that a slow moment of the machine falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds):
        for name, job in work.items():
            started = time.monotonic()
            job()
            times[name].append(time.monotonic() - started)
    return {name: round(statistics.median(each), 2) for name, each in times.items()}


def compare(folder: Path, rounds: int, ssh_options: list[str]) -> dict[str, float]:
    def floor() -> None:
        logins = (node.ssh_argv() for node in LAB.nodes)
        running = [
            subprocess.Popen([ssh, *ssh_options, *rest, "python3 -c pass"]) for ssh, *rest in logins
        ]
        if any([process.wait() for process in running]):  # noqa: C419 (waits for all)
            raise SystemExit("A node did not answer ssh.")

    def plan() -> None:
        environment = {"ANSIBLE_SSH_EXTRA_ARGS": shlex.join(ssh_options)}
        result = provision("plan", "-i", "bench", cwd=folder, env=environment)
        if result.status != 0:
            raise SystemExit(f"The fleet is not converged: {result!r}")

    return medians(rounds, {"provision": plan, "floor": floor})


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("--nodes", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    compileall.compile_dir(ROOT / "provisioner", quiet=1)  # as pip does when it installs
    LAB.up()
    try:
        LAB.add(*(spec(f"gpu{n:02}", "converged") for n in range(1, arguments.nodes + 1)))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            LAB.write_inventory(folder / "inventory/bench")
            execs = count_execs(folder, "plan", "-i", "bench") / arguments.nodes
            figures = {
                "plan": compare(folder, arguments.rounds, []),
                "plan_cheap_handshake": compare(folder, arguments.rounds, CHEAP_HANDSHAKE),
            }
    finally:
        LAB.down()

    ratios = {name: each["provision"] / each["floor"] for name, each in figures.items()}
    if arguments.json:
        print(json.dumps(figures | {"nodes": arguments.nodes, "execs_per_node": execs}))
    else:
        print(f"{arguments.nodes} nodes, {execs:g} SSH exec a node, medians of {arguments.rounds}")
        for name, each in figures.items():
            print(
                f"{name}: {each['provision']} s, floor {each['floor']} s, {ratios[name]:.1f} times"
            )
    return 0 if execs == 1 and ratios["plan"] <= MOST_TIMES_THE_FLOOR else 1


if __name__ == "__main__":
    sys.exit(main())
