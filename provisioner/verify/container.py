"""Does a test container see the same GPUs as the host?"""

from collections.abc import Iterator, Mapping, Sequence

from provisioner.outcome import Finding, error
from provisioner.planning.steps.containers import EngineTest
from provisioner.survey.facts import Facts
from provisioner.survey.raw import Command, ContainerRuns
from provisioner.survey.smi import parse_listing
from provisioner.wording import listed


def check_containers(
    facts: Facts,
    image: str,
    tests: Mapping[str, Sequence[str]],
    runs: ContainerRuns | None,
    engine: EngineTest | None = None,
) -> Iterator[Finding]:
    if not tests:
        return
    if runs is None:
        yield error(
            "engine-not-running",
            "Docker is not running, so the test container could not start.",
            "Run provision; if Docker stays down, `journalctl -u docker` says why.",
        )
    elif not runs.pull.ok:
        yield error(
            "test-image-unavailable",
            f"The test image {image} could not be pulled: {runs.pull.complaint}",
            "Set provision_test_image to an image that the node can pull, or load it there.",
        )
    else:
        for name, options in tests.items():
            run = runs.tests.get(name, Command(status=None, stderr="it was not started"))
            yield from _check_run(facts, " ".join(options), image, run)


def _check_run(facts: Facts, options: str, image: str, run: Command) -> Iterator[Finding]:
    again = f"To see it on the node: `docker run --rm {options} {image} nvidia-smi -L`."
    if not run.ok:
        unknown = ("invalid runtime name", "could not select device driver")
        if any(phrase in run.stderr for phrase in unknown):
            yield error(
                "runtime-not-registered",
                f"Docker does not accept {options}: {run.complaint}",
                "Run provision. If it has nothing to change, restart Docker.",
            )
        else:
            message = f"The test container ({options}) failed: {run.complaint}"
            yield error("test-container-failed", message, again)
        return
    host = {gpu.uuid: gpu.address for gpu in facts.smi_gpus if gpu.uuid}
    inside = parse_listing(run.stdout)
    differences = [f"lacks the GPU at {host[uuid]}" for uuid in host if uuid not in inside]
    differences += [f"has {uuid}, which the host has not" for uuid in sorted(inside - set(host))]
    if differences:
        message = f"The test container ({options}) {listed(differences)}."
        yield error("test-container-gpus-differ", message, again)
