"""The other verbs, on a small fleet and on ten times as many nodes."""

import shlex
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from types import SimpleNamespace

from benchmarks import nodes
from benchmarks.contenders import KEY_EXCHANGE, Fleet, installed
from benchmarks.timing import Timed, say, timed
from tests.command import BIN
from tests.e2e.air_gap import Outside
from tests.fleet import LAB

NEWER_TOOLKIT = ("-e", "provision_toolkit_version=1.20.0")
COMMAND = "nvidia-smi -L"


def verbs(folder: Path, asked: Namespace) -> dict[str, object]:
    """Each figure is the seconds and the peak megabytes of one run."""
    figures: dict[str, dict[str, list[float]]] = {}
    for size, count in (("small", max(asked.nodes // 10, 1)), ("large", asked.nodes)):
        nodes.remove_all()
        for name, result in _runs(Fleet(folder, nodes.converged(count))).items():
            result.passed(name)
            say(f"verbs: {name}, {count} nodes: {result.seconds:.2f} s")
            figures.setdefault(name, {})[size] = [round(result.seconds, 2), round(result.megabytes)]
    nodes.remove_all()
    return {"verbs": figures}


def _runs(fleet: Fleet) -> dict[str, Timed]:
    def playbook(name: str) -> Timed:
        return fleet.tuned(f"gpu.provision.{name}", "-e", "provision_approve=true")

    def change() -> None:
        fleet.provision("apply", "--yes", "--retry", *NEWER_TOOLKIT).passed("the toolkit's upgrade")

    runs = {
        "plan": fleet.provision("plan"),
        "plan playbook": playbook("plan"),
        "verify": fleet.provision("verify"),
        "report": timed(fleet.folder, BIN / "provision", "report", "--last"),
        "verify playbook": playbook("verify"),
        "doctor": fleet.provision("doctor"),
        "exec": timed(fleet.folder, BIN / "provision", "exec", "-i", fleet.inventory, COMMAND),
        "clush": _clush(fleet),
        "logs": fleet.provision("logs"),
        "watch": fleet.provision("watch", "--once"),
    }
    change()
    runs["rollback"] = fleet.provision("rollback", "--yes")
    change()
    runs["rollback playbook"] = playbook("rollback")
    return runs | _bundles(fleet)


def _clush(fleet: Fleet) -> Timed:
    options = shlex.join((*LAB.ssh_options, *KEY_EXCHANGE, "-i", str(LAB.ssh_key)))
    addresses = ",".join(node.address for node in fleet.nodes)
    argv = ("--dshbak", "--maxrc", f"--options={options}", "--user=root", "-w", addresses, COMMAND)
    return timed(fleet.folder, installed("ClusterShell") / "bin/clush", *argv)


def _bundles(fleet: Fleet) -> dict[str, Timed]:
    """The second finds the first's downloads in its cache."""
    with tempfile.TemporaryDirectory() as name:
        request = Path(name, "site.request")
        argv = ("bundle", "request", "-i", fleet.inventory, "-o", request, "--json", *NEWER_TOOLKIT)
        asked = timed(fleet.folder, "sh", "-c", '"$@" 2>/dev/null', "sh", BIN / "provision", *argv)
        runs = {"bundle request": asked.passed("provision bundle request")}
        outside = Outside(LAB, Path(name))
        for cache in ("cold", "warm"):
            began = time.monotonic()
            outside.create_for(f"{cache}.bundle", request, SimpleNamespace(stdout=asked.output))
            runs[f"bundle create, {cache}"] = Timed(time.monotonic() - began, 0)
    return runs
