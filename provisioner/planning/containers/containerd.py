"""containerd: the NVIDIA runtime and CDI in what its files add up to, and in the running daemon."""

from collections.abc import Iterator

from provisioner.outcome import Finding, error
from provisioner.planning.containers.daemon import Daemon, name_missing_runtime, plan_daemon
from provisioner.planning.containers.docker import CDI_TEST
from provisioner.planning.containers.select import (
    NVIDIA_RUNTIME,
    embedding_unit,
    engine_version,
    install_engine,
    is_missing,
)
from provisioner.planning.model import Draft, Node, System
from provisioner.steps import Argv, ContainersStep, EngineTest
from provisioner.survey.engines import Containerd
from provisioner.survey.sections import CriConfig
from provisioner.versions import numbers
from provisioner.wording import listed

UNIT = "containerd.service"
CONFIG = "/etc/containerd/config.toml"
SOCKET = "/run/containerd/containerd.sock"
EMBEDDED_SOCKET = "/run/k3s/containerd/containerd.sock"
RKE2_PROGRAMS = "/var/lib/rancher/rke2/bin"


def plan_containerd(
    node: Node, system: System, enable: tuple[str, ...], draft: Draft
) -> ContainersStep:
    facts, seen = node.facts, node.facts.engines.containerd
    if unit := embedding_unit(facts):
        return _plan_embedded(node, unit, enable, draft)
    installs = is_missing(facts, "containerd")
    if installs:
        packages = node.catalog.toolkit.engine_packages["containerd"][system.manager]
        install_engine(node, system, "containerd", packages, ("containerd.io",), draft)

    path = seen.config_path if seen else CONFIG
    config, live, process = (seen.config, seen.live, seen.process) if seen else (None, None, None)
    cdi = engine_version(node, "containerd") >= numbers(
        node.catalog.toolkit.reads_cdi["containerd"]
    )
    lacks = _lacks(config, cdi)
    if lacks:
        disabled = ["the CRI plugin"] if seen and config is None else []
        draft.change("containerd-config", f"Add {listed(disabled + lacks)} to containerd's config")
    if seen and not installs:
        draft.findings.extend(_check(seen))
        _name_fault(node, seen, draft)

    daemon = Daemon("containerd", "containerd", UNIT, installs, process is not None, process)
    step = plan_daemon(node, daemon, bool(lacks or _lacks(live, cdi)), enable, draft)
    runtime = NVIDIA_RUNTIME if lacks else None
    return step.model_copy(update={"config_path": path, "containerd_runtime": runtime})


def runtime_of(config: CriConfig | None) -> str:
    """The program of the runtime `nvidia`."""
    return config.runtimes.get("nvidia", "") if config else ""


def _lacks(config: CriConfig | None, cdi: bool) -> list[str]:
    return [
        *([] if runtime_of(config) else ["the nvidia runtime"]),
        *(["CDI"] if cdi and not (config and config.cdi) else []),
    ]


def _name_fault(node: Node, seen: Containerd, draft: Draft) -> None:
    if seen.nvidia_files and not runtime_of(seen.config):
        cause = (
            "the file is not imported, a later one replaces its section, or it names the plugin "
            "of another config version"
            if seen.config
            else "the CRI plugin is disabled"
        )
        draft.repair(
            "containerd-config-ignored",
            f"containerd ignores the nvidia runtime in {listed(seen.nvidia_files)}: {cause}.",
            "adds the runtime where containerd reads it",
        )
    elif seen.process and not runtime_of(seen.live):
        name_missing_runtime(node, "containerd", draft)


def _check(seen: Containerd) -> Iterator[Finding]:
    current = seen.process is not None and seen.process.started > seen.config_modified
    if seen.config_error:
        yield error(
            "engine-config-invalid",
            f"containerd cannot read its config: {seen.config_error}",
            f"Correct {seen.config_path} or what it imports. provision never replaces them.",
        )
    elif current and seen.config and seen.live is None:
        yield error(
            "engine-not-responding",
            "containerd runs, but its CRI plugin does not answer.",
            "`journalctl -u containerd | grep 'failed to load plugin'` on the node says why.",
        )


def _plan_embedded(node: Node, unit: str, enable: tuple[str, ...], draft: Draft) -> ContainersStep:
    """k3s and RKE2 add the runtime themselves, if they find its program when they start."""
    seen = node.facts.engines.containerd
    live, process = (seen.live, seen.process) if seen and seen.embedded else (None, None)
    behind = not runtime_of(live)
    if process and behind:
        name_missing_runtime(node, "containerd", draft)
    # The prefix keeps the proxy from the cluster's own traffic.
    daemon = Daemon("containerd", "containerd", unit, False, bool(process), process, "CONTAINERD_")
    return plan_daemon(node, daemon, behind, enable, draft)


def containerd_tests(node: Node) -> tuple[dict[str, Argv], EngineTest]:
    """ctr reads no CRI config, so it is told the program that this config names."""
    facts, seen = node.facts, node.facts.engines.containerd
    program = (seen and (runtime_of(seen.config) or runtime_of(seen.live))) or NVIDIA_RUNTIME
    tests: dict[str, Argv] = {
        "runtime": ("--runc-binary", program, "--env", "NVIDIA_VISIBLE_DEVICES=all")
    }
    if engine_version(node, "containerd") >= (2,):
        tests["cdi"] = CDI_TEST

    unit = embedding_unit(facts) or ""
    address = EMBEDDED_SOCKET if unit else seen.address if seen else SOCKET
    ctr: Argv = ("ctr",)
    crictl: Argv = ("crictl",) if "crictl" in facts.programs else ()
    if unit.startswith("k3s"):
        ctr, crictl = ("k3s", "ctr"), ("k3s", "crictl")
    elif unit:
        ctr, crictl = (f"{RKE2_PROGRAMS}/ctr",), (f"{RKE2_PROGRAMS}/crictl",)
    engine = EngineTest(name="containerd", address=address, ctr=ctr, crictl=crictl)
    # The GPU Operator has its own ways to give a pod its GPUs, and its own test of them.
    return {} if facts.site.gpu_operator else tests, engine
