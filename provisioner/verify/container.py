"""Does a test container see the same GPUs as the host?"""

from collections.abc import Iterator, Mapping, Sequence

from provisioner.outcome import Finding, error
from provisioner.planning.docker_client import client_missing
from provisioner.planning.engine import TITLES
from provisioner.planning.steps.containers import EngineTest
from provisioner.survey.facts import Facts
from provisioner.survey.raw import Command, ContainerRuns
from provisioner.survey.smi import parse_listing
from provisioner.verify.container_causes import pull_failure, run_failure, unloaded_runtime
from provisioner.wording import listed

BY_HAND = {
    "docker": "docker run --rm {options} {image} nvidia-smi -L",
    "podman": "podman run --rm {options} {image} nvidia-smi -L",
    "containerd": "ctr --namespace k8s.io run --rm {options} {image} test nvidia-smi -L",
    "crio": "journalctl -u crio",
}


def check_containers(
    facts: Facts,
    image: str,
    tests: Mapping[str, Sequence[str]],
    runs: ContainerRuns | None,
    engine: EngineTest | None = None,
) -> Iterator[Finding]:
    if not tests:
        return
    engine = engine or EngineTest()
    title = TITLES[engine.name]
    if runs is None:
        yield error(
            "engine-not-running",
            f"{title} is not running, so the test container could not start.",
            f"Run provision; if {title} stays down, `journalctl -u {engine.name}` says why.",
        )
    elif engine.name == "docker" and facts.engines.docker.client is False:
        yield client_missing("Run provision: it installs the client, or says why it cannot.")
    elif not runs.pull.ok:
        yield pull_failure(facts, engine, image, runs.pull)
    else:
        yield from unloaded_runtime(facts, engine)
        for name, options in tests.items():
            run = runs.tests.get(name, Command(status=None, stderr="it was not started"))
            yield from _check_run(facts, engine, " ".join(options), image, run)


def _check_run(
    facts: Facts, engine: EngineTest, options: str, image: str, run: Command
) -> Iterator[Finding]:
    again = f"To see it on the node: `{BY_HAND[engine.name].format(options=options, image=image)}`."
    if not run.ok:
        message = f"The test container ({options}) failed: {run.complaint}"
        cause = run_failure(facts, engine, message, f"{run.stdout}\n{run.stderr}")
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
