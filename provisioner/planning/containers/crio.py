"""CRI-O: configured where it is, and never installed, since it must match the cluster's version."""

import json

from provisioner.outcome import error, warning
from provisioner.planning.containers.daemon import Daemon, name_missing_runtime, plan_daemon
from provisioner.planning.containers.select import NVIDIA_RUNTIME
from provisioner.planning.model import Draft, Node
from provisioner.planning.packages.manager import system_of
from provisioner.steps import HEADER, Argv, ContainersStep, EngineTest, File

UNIT = "crio.service"
SOCKET = "/run/crio/crio.sock"
DROP_IN = "/etc/crio/crio.conf.d/99-provision-nvidia.conf"


def plan_crio(node: Node, enable: tuple[str, ...], draft: Draft) -> ContainersStep:
    facts, state = node.facts, node.facts.engines.crio
    if state is None:
        draft.findings.append(
            error(
                "engine-missing",
                "CRI-O is not installed, and provision does not install it.",
                "Install the CRI-O of the cluster's Kubernetes version, or set provision_engine.",
            )
        )
        return ContainersStep()
    if state.config_error:
        message = f"CRI-O cannot read its config: {state.config_error}."
        draft.findings.append(error("engine-config-invalid", message, "Correct the file."))
    if state.process and state.live is None:
        message = f"CRI-O runs but does not answer on {SOCKET}."
        draft.findings.append(error("engine-not-responding", message, "See `journalctl -u crio`."))
    if "crictl" not in facts.programs:
        draft.findings.append(
            (error if facts.surveyed and not facts.site.gpu_operator else warning)(
                "test-container-skipped",
                "No test container can run: CRI-O has no client of its own, and crictl is missing.",
                "Install cri-tools on the node.",
            )
        )

    # CRI-O's packages keep their crun and runc off the PATH, where the toolkit looks for one.
    if {"crun", "runc"}.isdisjoint(facts.programs):
        draft.needs.install["crun"] = None
        draft.needs.components += system_of(node).family.docker_components
        draft.change("crio-runtime", "Install crun, which the nvidia runtime calls")
    files = () if "nvidia" in state.config.runtimes else (_drop_in(state.monitor),)
    if files:
        draft.change("crio-config", f"Add the nvidia runtime in {DROP_IN}")
    loaded = state.live is not None and "nvidia" in state.live.runtimes
    if state.live and not loaded:
        name_missing_runtime(node, "CRI-O", draft)

    daemon = Daemon("crio", "CRI-O", UNIT, False, state.process is not None, state.process)
    step = plan_daemon(node, daemon, not loaded, enable, draft)
    new_files = (*step.new_files, *(file.path for file in files))
    return step.model_copy(update={"files": (*step.files, *files), "new_files": new_files})


def _drop_in(monitor: str) -> File:
    """A runtime inherits nothing, and CRI-O's packages keep conmon off the PATH too."""
    values = {"runtime_path": NVIDIA_RUNTIME, "runtime_type": "oci", "monitor_path": monitor}
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items() if value)
    return File(path=DROP_IN, content=f"{HEADER}[crio.runtime.runtimes.nvidia]\n{lines}")


def crio_tests(node: Node) -> tuple[dict[str, Argv], EngineTest]:
    tests: dict[str, Argv] = {"runtime": ("--runtime", "nvidia")}
    engine = EngineTest(name="crio", address=SOCKET, crictl=("crictl",))
    can_test = "crictl" in node.facts.programs and not node.facts.site.gpu_operator
    return tests if can_test else {}, engine
