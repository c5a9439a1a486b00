"""containerd: the NVIDIA runtime and CDI in what its files add up to, and in the running daemon."""

from collections.abc import Iterator

from provisioner.node.containers.containerd import CONFIG, EMBEDDED_SOCKET, SOCKET
from provisioner.outcome import Finding, error
from provisioner.planning.containers import select
from provisioner.planning.containers.daemon import Daemon, name_missing_runtime, plan_daemon
from provisioner.planning.containers.docker import CDI_TEST
from provisioner.planning.model import Draft, Node
from provisioner.planning.packages.manager import system_of
from provisioner.steps import Argv, ContainersStep, EngineTest
from provisioner.survey.engines import Containerd
from provisioner.survey.sections import CriConfig
from provisioner.wording import listed

UNIT = "containerd.service"
RKE2_PROGRAMS = "/var/lib/rancher/rke2/bin"


def plan_containerd(node: Node, enable: tuple[str, ...], draft: Draft) -> ContainersStep:
    facts, state = node.facts, node.facts.engines.containerd
    if unit := select.embedding_unit(facts):
        return _plan_embedded(node, unit, enable, draft)
    installs = select.is_missing(facts, "containerd")
    if installs:
        packages = node.catalog.toolkit.engine_packages["containerd"][system_of(node).manager]
        select.install_engine(node, "containerd", packages, ("containerd.io",), draft)

    path = state.config_path if state else CONFIG
    config = state.config if state else None
    live = state.live if state else None
    process = state.process if state else None
    cdi = select.reads_cdi(node, "containerd")
    lacks = _lacks(config, cdi)
    if lacks:
        disabled = ["the CRI plugin"] if state and config is None else []
        draft.change("containerd-config", f"Add {listed(disabled + lacks)} to containerd's config")
    if state and not installs:
        draft.findings.extend(_check(state))
        _name_fault(node, state, draft)

    daemon = Daemon("containerd", "containerd", UNIT, installs, process is not None, process)
    step = plan_daemon(node, daemon, bool(lacks or _lacks(live, cdi)), enable, draft)
    runtime = select.NVIDIA_RUNTIME if lacks else None
    return step.model_copy(update={"config_path": path, "containerd_runtime": runtime})


def runtime_of(config: CriConfig | None) -> str:
    """The program of the runtime `nvidia`."""
    return config.runtimes.get("nvidia", "") if config else ""


def _lacks(config: CriConfig | None, cdi: bool) -> list[str]:
    return [
        *([] if runtime_of(config) else ["the nvidia runtime"]),
        *(["CDI"] if cdi and not (config and config.cdi) else []),
    ]


def _name_fault(node: Node, state: Containerd, draft: Draft) -> None:
    if state.nvidia_files and not runtime_of(state.config):
        cause = (
            "the file is not imported, a later one replaces its section, or it names the plugin "
            "of another config version"
            if state.config
            else "the CRI plugin is disabled"
        )
        draft.repair(
            "containerd-config-ignored",
            f"containerd ignores the nvidia runtime in {listed(state.nvidia_files)}: {cause}.",
            "adds the runtime where containerd reads it",
        )
    elif state.process and not runtime_of(state.live):
        name_missing_runtime(node, "containerd", draft)


def _check(state: Containerd) -> Iterator[Finding]:
    current = state.process is not None and state.process.started > state.config_modified
    if state.config_error:
        yield error(
            "engine-config-invalid",
            f"containerd cannot read its config: {state.config_error}",
            f"Correct {state.config_path} or what it imports. provision never replaces them.",
        )
    elif current and state.config and state.live is None:
        yield error(
            "engine-not-responding",
            "containerd runs, but its CRI plugin does not answer.",
            "`journalctl -u containerd | grep 'failed to load plugin'` on the node says why.",
        )


def _plan_embedded(node: Node, unit: str, enable: tuple[str, ...], draft: Draft) -> ContainersStep:
    """k3s and RKE2 add the runtime themselves, if they find its program when they start."""
    state = node.facts.engines.containerd
    live, process = (state.live, state.process) if state and state.embedded else (None, None)
    behind = not runtime_of(live)
    if process and behind:
        name_missing_runtime(node, "containerd", draft)
    # The prefix keeps the proxy from the cluster's own traffic.
    daemon = Daemon("containerd", "containerd", unit, False, bool(process), process, "CONTAINERD_")
    return plan_daemon(node, daemon, behind, enable, draft)


def containerd_tests(node: Node) -> tuple[dict[str, Argv], EngineTest]:
    """ctr reads no CRI config, so it is told the program that this config names."""
    facts, state = node.facts, node.facts.engines.containerd
    program = (
        state and (runtime_of(state.config) or runtime_of(state.live))
    ) or select.NVIDIA_RUNTIME
    tests: dict[str, Argv] = {
        "runtime": ("--runc-binary", program, "--env", "NVIDIA_VISIBLE_DEVICES=all")
    }
    if select.engine_version(node, "containerd") >= (2,):
        tests["cdi"] = CDI_TEST

    unit = select.embedding_unit(facts) or ""
    address = EMBEDDED_SOCKET if unit else state.address if state else SOCKET
    ctr: Argv = ("ctr",)
    crictl: Argv = ("crictl",) if "crictl" in facts.programs else ()
    if unit.startswith("k3s"):
        ctr, crictl = ("k3s", "ctr"), ("k3s", "crictl")
    elif unit:
        ctr, crictl = (f"{RKE2_PROGRAMS}/ctr",), (f"{RKE2_PROGRAMS}/crictl",)
    engine = EngineTest(name="containerd", address=address, ctr=ctr, crictl=crictl)
    # The GPU Operator has its own ways to give a pod its GPUs, and its own test of them.
    return {} if facts.site.gpu_operator else tests, engine
