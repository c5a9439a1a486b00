"""Does a test container see the same GPUs as the host?"""

import re
from collections.abc import Iterator

from provisioner.catalog import load_catalog
from provisioner.outcome import Finding, error
from provisioner.planning.containers.containerd import runtime_of
from provisioner.planning.containers.daemon import proxy_elsewhere
from provisioner.planning.containers.device_access import (
    DEVICES_BOOLEAN,
    TOOLKIT_CONFIG,
    unlinked_devices,
)
from provisioner.planning.containers.docker import client_missing
from provisioner.planning.containers.images import ANOTHER_IMAGE, copy_without_digest, digest_fix
from provisioner.planning.containers.select import TITLES
from provisioner.planning.containers.toolkit import newer_specs, staleness, toolkit_skew
from provisioner.steps import EngineTest, VerifyStep
from provisioner.survey.facts import Facts
from provisioner.survey.raw import ContainerRuns
from provisioner.survey.sections import Command
from provisioner.survey.smi import parse_listing
from provisioner.wording import listed

NO_ROUTE = r"timeout|timed out|no answer|deadline exceeded|unreachable|no such host|lookup |refused"
PULL_FIXES = {
    r"Proxy Authentication": "Check provision_proxy_login.",
    r"proxyconnect": "Check provision_proxy, or add the registry to provision_no_proxy.",
    r"x509|unknown authority": "Set provision_ca_certificate to the registry's authority.",
    r"unauthorized|authoriz|authenticat|denied|credentials|password": (
        "Check the image's name, and set provision_registry_login if its registry needs a login."
    ),
}
UNKNOWN_RUNTIME = (
    r"invalid runtime name|could not select device driver|failed to find runtime handler"
    r'|runtime "nvidia" not found'
)
BY_HAND = {
    "docker": "docker run --rm {options} {image} nvidia-smi -L",
    "podman": "podman run --rm {options} {image} nvidia-smi -L",
    "containerd": "ctr --namespace k8s.io run --rm {options} {image} test nvidia-smi -L",
    "crio": "journalctl -u crio",
}


def pull_failure(facts: Facts, engine: EngineTest, image: str, pull: Command) -> Finding:
    message = f"The test image {image} could not be pulled: {pull.complaint}"
    title = TITLES[engine.name]
    copy = copy_without_digest(facts) if engine.name == "docker" else None
    if copy:
        return error("image-digest-lost", message, digest_fix(copy))
    found = None if engine.environment else proxy_elsewhere(facts, title)
    if found and re.search(NO_ROUTE, pull.stderr, re.IGNORECASE):
        fix = f"{found[0]} has a proxy and {title} has none. Set provision_proxy: {found[1]}"
        return error("proxy-missing", message, fix)
    fixes = (fix for said, fix in PULL_FIXES.items() if re.search(said, pull.stderr, re.IGNORECASE))
    usual = "Set provision_test_image to an image that the node can pull, or load it there."
    return error("test-image-unavailable", message, next(fixes, usual))


def _unloaded_runtime(facts: Facts, engine: EngineTest) -> Iterator[Finding]:
    """ctr's container does not go through the CRI plugin, as a pod's would."""
    state = facts.engines.containerd
    if engine.name != "containerd" or (state and runtime_of(state.live)):
        return
    message = "The running containerd has no nvidia runtime"
    if state and state.nvidia_files and not runtime_of(state.config):
        message += f", since it ignores the one in {listed(state.nvidia_files)}."
        yield error("containerd-config-ignored", message, "Run provision.")
    else:
        yield error("runtime-not-registered", f"{message}.", "Run provision.")


def _run_failure(facts: Facts, engine: EngineTest, message: str, output: str) -> Finding | None:
    """Why a test container failed. One message has many causes, so the survey decides."""

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, output, re.IGNORECASE))

    engines, title = facts.engines, TITLES[engine.name]
    if says(UNKNOWN_RUNTIME):
        fix = f"Run provision. If it has nothing to change, restart {title}."
        return error("runtime-not-registered", message, fix)
    if says("unsatisfied condition: cuda"):
        return error("image-needs-newer-driver", message, ANOTHER_IMAGE)
    if says("libnvidia-ml") and engine.name == "docker" and facts.docker_snap:
        return error("docker-snap", message, "Run `snap remove docker`, then provision again.")
    if says("Insufficient Permissions") and engines.selinux.enforcing:
        fix = f"Run `setsebool -P {DEVICES_BOOLEAN} on`. `ausearch -m avc` shows what was denied."
        return error("selinux-denies-gpu", message, fix)
    if says("bpf_prog_query") or (says("NVML: Unknown Error") and engines.no_cgroups):
        fix = f"In {TOOLKIT_CONFIG}, no-cgroups must be false for root's engine."
        return error("no-cgroups-conflict", message, fix)
    if says("NVML: Unknown Error") and unlinked_devices(facts):
        return error("reload-strips-gpus", message, "Run provision: it makes /dev/char's links.")
    if says("additionalGids") or (
        says("unresolvable CDI") and not engine.reads_groups and newer_specs(facts)
    ):
        return error("cdi-spec-too-new", message, "Run provision: it generates an older format.")
    loaded = facts.driver.loaded.version if facts.driver.loaded else None
    stale = [spec.path for spec in facts.cdi_specs if staleness(facts, spec, loaded)]
    if stale and says("cannot stat|no such file|CDI"):
        return error("cdi-spec-stale", message, f"Run provision: it renews {listed(stale)}.")
    if skew := toolkit_skew(facts, load_catalog().toolkit.packages):
        return error("toolkit-version-skew", message, f"Run provision: the node has {skew}.")
    return None


def check_containers(
    facts: Facts, step: VerifyStep, runs: ContainerRuns | None
) -> Iterator[Finding]:
    if not step.tests:
        return
    engine, title = step.engine, TITLES[step.engine.name]
    if runs is None:
        yield error(
            "engine-not-running",
            f"{title} is not running, so the test container could not start.",
            f"Run provision; if {title} stays down, `journalctl -u {engine.name}` says why.",
        )
    elif engine.name == "docker" and facts.engines.docker.client is False:
        yield client_missing("Run provision: it installs the client, or says why it cannot.")
    elif not runs.pull.ok:
        yield pull_failure(facts, engine, step.image, runs.pull)
    else:
        yield from _unloaded_runtime(facts, engine)
        for name, options in step.tests.items():
            run = runs.tests.get(name, Command(status=None, stderr="it was not started"))
            yield from _check_run(facts, engine, " ".join(options), step.image, run)


def _check_run(
    facts: Facts, engine: EngineTest, options: str, image: str, run: Command
) -> Iterator[Finding]:
    again = f"To see it on the node: `{BY_HAND[engine.name].format(options=options, image=image)}`."
    if not run.ok:
        message = f"The test container ({options}) failed: {run.complaint}"
        cause = _run_failure(facts, engine, message, f"{run.stdout}\n{run.stderr}")
        yield cause or error("test-container-failed", message, again)
        return
    host = {gpu.uuid: gpu for gpu in facts.smi_gpus if gpu.uuid}
    inside = parse_listing(run.stdout)
    # Of a GPU in MIG mode a container gets the instances, and so nothing if there are none.
    differences = [
        f"lacks the GPU at {gpu.address}"
        for uuid, gpu in host.items()
        if uuid not in inside and (gpu.mig_devices or not gpu.mig)
    ]
    differences += [f"has {uuid}, which the host has not" for uuid in sorted(inside - set(host))]
    if differences:
        message = f"The test container ({options}) {listed(differences)}."
        yield error("test-container-gpus-differ", message, again)
