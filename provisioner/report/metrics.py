"""The fleet in Prometheus' text format, for node_exporter's textfile collector."""

from collections import Counter
from collections.abc import Iterator

from provisioner.outcome import Outcome, State
from provisioner.report.fleet import Fleet, changes_due
from provisioner.report.text import printable

Sample = tuple[str, dict[str, str | None], int]
HELP = {
    "report_timestamp_seconds": "When the nodes were as these metrics say.",
    "nodes": "How many nodes are in each state.",
    "node_state": "1 for the state that the node is in, and 0 for the others.",
    "node_info": "The node's system and loaded driver.",
    "node_gpus": "How many GPUs the node's survey found.",
    "node_changes_due": "How many planned changes have not been made.",
    "node_finding": "1 for each finding of the node.",
    "gpu_info": "A GPU's model and identity.",
    "gpu_memory_bytes": "A GPU's total memory.",
}


def metrics_text(fleet: Fleet) -> str:
    # So that the files of two fleets, or of a plan and a verification, can lie side by side.
    shared = {"inventory": fleet.name, "basis": str(fleet.basis), "limit": fleet.limit}
    # By their labels: one series that is given twice would spoil the whole file.
    series: dict[str, dict[str, int]] = {name: {} for name in HELP}
    for name, labels, value in _samples(fleet):
        pairs = (f'{key}="{_escaped(text)}"' for key, text in (shared | labels).items() if text)
        series[name][",".join(pairs)] = value
    lines = []
    for name, samples in series.items():
        if samples:
            lines += [f"# HELP provision_{name} {HELP[name]}", f"# TYPE provision_{name} gauge"]
            lines += (f"provision_{name}{{{labels}}} {value}" for labels, value in samples.items())
    return "\n".join(lines) + "\n"


def _samples(fleet: Fleet) -> Iterator[Sample]:
    yield "report_timestamp_seconds", {}, int(fleet.taken.timestamp())
    states = Counter(outcome.state for outcome in fleet.nodes.values())
    for state in State:
        yield "nodes", {"state": state}, states[state]
    for node, outcome in fleet.nodes.items():
        for name, labels, value in _of_node(outcome):
            if name != "node_changes_due" or fleet.knows_changes:
                yield name, {"node": node, **labels}, value


def _of_node(outcome: Outcome) -> Iterator[Sample]:
    for state in State:
        yield "node_state", {"state": state}, int(outcome.state is state)
    for finding in outcome.findings:
        yield "node_finding", {"code": finding.code, "severity": finding.severity}, 1
    if not (outcome.system or outcome.gpus):
        return  # It was not surveyed, and 0 GPUs would be a guess.
    yield "node_info", {**dict(outcome.system or {}), "driver": outcome.driver.loaded}, 1
    yield "node_gpus", {}, len(outcome.gpus)
    yield "node_changes_due", {}, len(changes_due(outcome))
    for gpu in outcome.gpus:
        identity = {"model": gpu.name, "uuid": gpu.uuid, "serial": gpu.serial, "vbios": gpu.vbios}
        yield "gpu_info", {"pci_address": gpu.pci_address, **identity}, 1
        if gpu.memory_mib is not None:
            yield "gpu_memory_bytes", {"pci_address": gpu.pci_address}, gpu.memory_mib << 20


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"')
