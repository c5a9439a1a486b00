"""Time provision and its peers on the lab. Fails if a target is missed. See docs/performance.md."""

import argparse
import compileall
import json
import sys
import tempfile
from pathlib import Path

from benchmarks import contenders, install, nodes, plan, surveys, targets, upgrade, verbs
from benchmarks.timing import say
from tests.command import ROOT
from tests.fleet import LAB

# In the order in which they run: scale keeps the nodes of plan.
PARTS = {
    "faults": plan.faults,
    "surveys": surveys.surveys,
    "verbs": verbs.verbs,
    "install": install.install,
    "site_install": install.site_install,
    "site_upgrade": upgrade.site_upgrade,
    "plan": plan.plan,
    "site_plan": plan.site_plan,
    "scale": plan.scale,
}
USUAL = ("install", "site_install", "site_upgrade", "plan", "site_plan")
CONTENDERS = ("provision", "ansible", "ansible_tuned", "mitogen", "pyinfra")


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=USUAL, help=" ".join(USUAL))
    add("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="all of them")
    add("--nodes", type=count, default=20, help="20; scale also takes ten times as many")
    add("--install-nodes", type=count, help="as --nodes")
    add("--site-nodes", type=count, default=10, help="10, for site_install and site_upgrade")
    add("--surveys", type=count, default=5000, help="5000; it also takes a tenth")
    add("--rounds", type=count, default=5, help="5, for what takes seconds")
    add("--slow-rounds", type=count, default=1, help="1, for what takes minutes")
    add("--keep", action="store_true", help="leave the lab and its snapshots for the next run")
    add("--json", action="store_true")
    asked = parser.parse_args()
    if asked.surveys < 10:
        parser.error("--surveys must be 10 or more")
    return asked


def main() -> int:
    asked = arguments()
    if "scale" in asked.parts:
        nodes.check_room(asked.nodes * 10)
    if {"plan", "site_plan", "scale", "faults"} & set(asked.parts):
        for package in contenders.PACKAGES.keys() & asked.only:
            contenders.installed(package)
    for name in ("provisioner", "plugins"):
        compileall.compile_dir(ROOT / name, quiet=1)  # as pip does when it installs
    figures: dict[str, object] = {"nodes": asked.nodes}
    LAB.up()
    try:
        nodes.remove_all()
        for name in (name for name in PARTS if name in asked.parts):
            with tempfile.TemporaryDirectory() as folder:
                found = PARTS[name](Path(folder), asked)
            say(json.dumps(found))
            figures |= found
    finally:
        (nodes.remove_all if asked.keep else LAB.down)()

    verdicts = list(targets.judged(figures))
    for line, met in verdicts:
        print(f"{'met' if met else 'MISSED':6}  {line}", file=sys.stderr if asked.json else None)
    if asked.json:
        print(json.dumps(figures))
    return 0 if all(met for _, met in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
