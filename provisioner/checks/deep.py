"""`verify --deep`: NVLink, InfiniBand and DCGM's diagnostic."""

import re
from collections.abc import Iterator, Sequence

from provisioner.catalog import load_catalog
from provisioner.checks import active
from provisioner.errors import ParseError
from provisioner.outcome import Finding, error, info, warning
from provisioner.survey.facts import Facts
from provisioner.survey.health import DiagResult, parse_diag, parse_nvlinks
from provisioner.survey.sections import Command, RawActiveChecks, RawPort
from provisioner.survey.system import BRIDGE_CLASS
from provisioner.wording import counted, excerpt, grouped, listed

LINK_FIX = "Reset the GPUs, or reboot the node. If the links stay so, {}."
# By device id, the models that list more links than they are sold with: H100 NVL and PCIe, whose
# bridges carry 12 of 18, and the H800 and A800.
WIRED_LINKS = {"2321": 12, "2331": 12, "2322": 8, "2324": 8, "20f3": 8, "20f5": 8, "20f6": 8}
CABLE_FIX = "Check the cable and the switch's port; `ibstat` shows the state on the node."


@active(order=20, deep=True)
def check_deep(facts: Facts, results: RawActiveChecks) -> Iterator[Finding]:
    deep = results.deep
    if deep is None:
        yield _unanswered("The deep checks", "the node sent none")
        return
    yield from _check_nvlinks(facts, deep.nvlink)
    yield from _check_ports([port for port in deep.ports if port.link_layer != "Ethernet"])
    if deep.diag:
        yield from _check_diag(deep.diag)
    elif deep.diag_left_out:
        yield info(
            "dcgm-diag-left-out",
            f"`dcgmi diag` was not run: {deep.diag_left_out}.",
            "It needs DCGM (provision_dcgm: true), and every GPU idle and whole.",
        )
    else:
        yield _unanswered("`dcgmi diag`", "the node sent none")


def _check_nvlinks(facts: Facts, answer: Command | None) -> Iterator[Finding]:
    if facts.module.in_effect.get("NVreg_NvLinkDisable", "0") != "0":
        return
    links = parse_nvlinks(answer.stdout) if answer else {}
    # An old nvidia-smi prints nothing at all for a GPU without NVLink.
    if answer is None or answer.status is None or not (answer.ok or links):
        yield _unanswered("`nvidia-smi nvlink -s`", answer.complaint if answer else "CUDA hung")
        return
    # In MIG mode a GPU gives up its links.
    gpus = {gpu.address: gpu for gpu in facts.smi_gpus if not gpu.mig}
    states = {address: links.get(gpu.uuid or "", {}) for address, gpu in gpus.items()}
    up = {at: {n: rate for n, rate in each.items() if rate} for at, each in states.items()}
    ids = {gpu.address: gpu.device_id for gpu in facts.gpus}
    for name, alike in grouped((address, gpu.name) for address, gpu in gpus.items()).items():
        most = max(len(up[address]) for address in alike)
        fastest = max((rate for address in alike for rate in up[address].values()), default=0)
        model = ids.get(alike[0], "0000")
        on_a_board = "SXM" in name or bool(load_catalog().fabric.smallest_board(model))
        fix = LINK_FIX.format(_service(facts, on_a_board))
        for address in alike:
            it, active = f"The GPU at {address}", len(up[address])
            # A card in a slot has no link until someone fits a bridge.
            wired = gpus[address].fabric_state or (
                on_a_board and len(alike) > 1 and (most or _has_whole_board(facts))
            )
            expected = WIRED_LINKS.get(model, len(states[address]))
            if 0 < active < most or (wired and not active):
                others = f", where another has {most}" if most else ""
                message = f"{it} has {counted(active, 'active NVLink')}{others}."
                yield error("nvlink-down", message, fix)
            elif 0 < active < expected:
                yield warning(
                    "nvlink-down",
                    f"{it} has {active} of its {expected} NVLinks active.",
                    f"Some boards and bridges wire fewer than all. Otherwise: {fix}",
                )
            if slow := {n: rate for n, rate in up[address].items() if rate < fastest}:
                rates = listed((f"link {n} at {rate:g}" for n, rate in slow.items()), most=4)
                message = f"{it} runs {rates} GB/s, where others reach {fastest:g}."
                yield warning("nvlink-slow", message, fix)


def _has_whole_board(facts: Facts) -> bool:
    """A guest that gets some of a board's GPUs, and none of its switches, gets no links."""
    has_switches = any(each.device_class == BRIDGE_CLASS for each in facts.pci or ())
    return facts.fabric.bare_metal or facts.fabric.bridged or has_switches


def _service(facts: Facts, on_a_board: bool) -> str:
    if facts.health.guest:
        return "tell whoever runs the virtual machine's host"
    return "have the baseboard serviced" if on_a_board else "reseat the NVLink bridges"


def _check_ports(ports: Sequence[RawPort]) -> Iterator[Finding]:
    active = [port for port in ports if port.state.endswith(": ACTIVE")]
    for port in ports:
        state = f"InfiniBand {port.name} is in state {port.state!r} ({port.phys_state})."
        if port in active:
            fastest = max((each for each in active if each.board == port.board), key=_gigabits)
            if _gigabits(port) < _gigabits(fastest):
                yield warning(
                    "infiniband-port-slow",
                    f"InfiniBand {port.name} runs at {port.rate}, and {fastest.name} on the same "
                    f"kind of card at {fastest.rate}.",
                    CABLE_FIX,
                )
        elif port.phys_state.endswith("LinkUp"):
            fix = "It has a link, but no subnet manager has taken it on. Start one on that fabric."
            yield error("infiniband-port-down", state, fix)
        elif active:
            yield warning("infiniband-port-down", state, f"It may be a spare. If not: {CABLE_FIX}")
        else:
            yield error("infiniband-port-down", state, CABLE_FIX)


def _gigabits(port: RawPort) -> float:
    rate = re.match(r"[0-9]+(\.[0-9]+)?", port.rate)
    return float(rate[0]) if rate else 0


def _check_diag(answer: Command) -> Iterator[Finding]:
    try:
        results = parse_diag(answer.stdout)
    except ParseError as failure:
        why = str(failure) if "{" in answer.stdout else answer.complaint
        yield _unanswered("`dcgmi diag`", why)
        return
    fix = "`dcgmi diag -r 2` on the node gives the details, and what NVIDIA advises."
    failed = [each for each in results if each.status.startswith("fail")]
    warned = [each for each in results if each.status.startswith("warn")]
    if failed:
        yield error("dcgm-diag-failed", f"`dcgmi diag` failed {_tests(failed)}", fix)
    elif not answer.ok or not any(each.status == "pass" for each in results):
        yield _unanswered("`dcgmi diag`", f"it exited with {answer.status}, and named no failure")
    if warned:
        yield warning("dcgm-diag-failed", f"`dcgmi diag` warned of {_tests(warned)}", fix)


def _tests(results: Sequence[DiagResult]) -> str:
    names = listed(dict.fromkeys(f'"{each.test}"' for each in results))
    said = excerpt("\n".join(dict.fromkeys(line for each in results for line in each.said)))
    return f"{names}: {said}" if said else f"{names}."


def _unanswered(what: str, why: str) -> Finding:
    return error(
        "deep-check-failed",
        f"{what} gave no usable answer: {why}",
        "Run it on the node to see more. DCGM's service is nvidia-dcgm.",
    )
