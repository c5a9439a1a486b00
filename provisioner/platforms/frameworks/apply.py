"""Run the framework checks on a verified node, and judge their output."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from provisioner.errors import ParseError
from provisioner.node.containers.daemons import PULL_DEADLINE, qualified
from provisioner.node.platforms import frameworks
from provisioner.outcome import Finding, error, info, warning
from provisioner.stages.platforms import Stage
from provisioner.stages.remote_call import RemoteCall
from provisioner.stages.state import Record
from provisioner.steps import Argv
from provisioner.survey.raw import shaped
from provisioner.survey.sections import Command
from provisioner.value import Value
from provisioner.wording import excerpt, listed

MARKER = "provision-result:"
PRODUCT = [[22, 28], [49, 64]]
# What NVIDIA asks for its images: NCCL and data loaders need the shared and the pinned memory.
MEMLOCK = "--ulimit=memlock=-1"
NGC_OPTIONS = ("--shm-size=1g", MEMLOCK, "--ulimit=stack=67108864")
LIMIT_REFUSED = re.compile(r"rlimit.{0,100}not permitted", re.IGNORECASE)
# For Python 2.7 and 3, and TensorFlow 1 and 2. Without soft placement it cannot slip to the CPU.
TENSORFLOW = f"""\
import json
import tensorflow as tf
v1 = getattr(getattr(tf, "compat", tf), "v1", tf)
with tf.Graph().as_default():
    with tf.device("/device:GPU:0"):
        a = tf.constant([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], shape=[2, 3])
        b = v1.placeholder(tf.float32, shape=[3, 2])
        c = tf.matmul(a, b)
    with v1.Session(config=v1.ConfigProto(allow_soft_placement=False)) as session:
        product = session.run(c, {{b: [[1, 2], [3, 4], [5, 6]]}}).tolist()
print("{MARKER}" + json.dumps([tf.__version__, c.device, product]))
"""
PYTORCH = f"""\
import json
import torch
a = torch.arange(1.0, 7.0, device="cuda" if torch.cuda.is_available() else "cpu")
c = a.reshape(2, 3).mm(a.reshape(3, 2))
print("{MARKER}" + json.dumps([torch.__version__, str(c.device), c.tolist()]))
"""
PYTHON = "python=$(command -v python || command -v python3 || echo python); "
RESNET = (
    "cd /workspace/nvidia-examples/cnn || cd /opt/tensorflow/nvidia-examples/cnn || exit 127; "
    'exec "$python" -u resnet.py --batch_size=64 --num_iter=30 --iter_unit=batch --display_every=10'
)
NO_GPU = re.compile(r"Cannot assign a device|Could not satisfy explicit device|no CUDA-capable")
NOT_IN_IMAGE = re.compile(r"No module named '?(tensorflow|torch)\b")


@dataclass(frozen=True)
class Check:
    title: str
    script: str
    """For sh, with `program` as $0."""
    program: str = "sh"

    def command(self, shell: tuple[str, ...] = ("sh", "-c"), before: str = "") -> tuple[str, ...]:
        """`before` is shell text that sets the environment up."""
        return (*shell, before + PYTHON + self.script, self.program)


CHECKS = {
    "tensorflow": Check("TensorFlow", 'exec "$python" -c "$0"', TENSORFLOW),
    "pytorch": Check("PyTorch", 'exec "$python" -c "$0"', PYTORCH),
    "resnet": Check("NGC's ResNet sample", RESNET),
}


def judge(name: str, image: str, run: Command) -> Finding:
    """An error, or a note of what was computed."""
    where = f"{CHECKS[name].title} in {image}"
    if run.status is None:
        fix = "Raise provision_frameworks_timeout: an old image compiles its kernels on a new GPU."
        return error("framework-failed", f"{where} gave {run.stderr}.", fix)
    if NO_GPU.search(run.stderr) and not run.ok:
        return _off_the_gpu(where)
    if not run.ok:
        lacks = run.status == 127 or NOT_IN_IMAGE.search(run.stderr)
        fix = "Name an image that has it." if lacks else "Check that the image suits the GPU."
        return error("framework-failed", f"{where} failed: {_last_lines(run)}", fix)
    return _judge_training(where, run) if name == "resnet" else _judge_product(where, run)


def _judge_product(where: str, run: Command) -> Finding:
    try:
        version, device, product = json.loads(run.stdout.rpartition(MARKER)[2].partition("\n")[0])
    except (ValueError, TypeError, RecursionError):
        return _no_result(where, run)
    if not re.search(r"GPU:\d|^cuda", str(device)):
        return _off_the_gpu(where)
    if product != PRODUCT:
        return _wrong(f"{where} gave {str(product)[:80]} for a product that is {PRODUCT}.")
    return _passed(f"{where}, version {version!s:.40}, computed {PRODUCT} on {device!s:.40}.")


def _judge_training(where: str, run: Command) -> Finding:
    # As TensorFlow 2's sample prints it, and as the table of TensorFlow 1's.
    rates = re.findall(r"images_per_sec: ([0-9]+\.[0-9])", run.stdout)
    rows = re.findall(r"(?m)^ *\d+ +[0-9.]+ +([0-9]+\.[0-9]) +(\S+) +\S+ +\S+ *$", run.stdout)
    losses = [*re.findall(r"\bloss: (\S+)", run.stdout), *(loss for _, loss in rows)]
    rates += [rate for rate, _ in rows]
    if not rates:
        return _no_result(where, run)
    if not re.search(r"Created (TensorFlow )?device .{0,100}GPU:\d", run.stderr + run.stdout):
        return _off_the_gpu(where)
    if not losses:
        return _no_result(where, run)
    if not re.match(r"-?[0-9]", losses[-1]):
        return _wrong(f"{where} ended with a loss of {losses[-1][:40]}.")
    return _passed(f"{where} trained on the GPU at {rates[-1]} images a second.")


def _last_lines(run: Command) -> str:
    return excerpt("\n".join((run.stderr or run.stdout).strip().splitlines()[-2:])) or run.complaint


def _no_result(where: str, run: Command) -> Finding:
    fix = "Name an image whose entry point runs the command that it is given."
    return error("framework-failed", f"{where} printed no result: {_last_lines(run)}", fix)


def _off_the_gpu(where: str) -> Finding:
    return error(
        "framework-not-on-gpu",
        f"{where} found no GPU to run on, though the test container did.",
        "Name an image whose framework is built for CUDA, in a version that the driver serves.",
    )


def _wrong(message: str) -> Finding:
    return error("framework-wrong-result", message, "Run `provision verify --deep` on the node.")


def _passed(message: str) -> Finding:
    return info("framework-passed", message, "Run `provision verify` to repeat the check.")


class Answer(Value):
    holders: tuple[str, ...] = ()
    """The GPU users that kept the check from running."""
    pull: Command | None = None
    run: Command | None = None


class Frameworks(Stage):
    def check(self, record: Record, call: RemoteCall) -> Iterator[Finding]:
        for name, image in record.settings.frameworks.items():
            yield run_check(record, call, name, image)


def run_check(
    record: Record,
    call: RemoteCall,
    name: str,
    image: str,
    options: Argv = (),
    command: Argv | None = None,
) -> Finding:
    """`options` are added to the engine's, and `command` replaces the check's own."""
    step, facts, settings = record.consent.steps.verify, record.node().facts, record.settings
    assert step is not None
    if facts.gpu_processes or not step.tests:
        return _skipped(name, facts.gpu_processes)
    # The password is for the test image's registry alone.
    registries = {qualified(each).partition("/")[0] for each in (image, settings.test_image)}
    engine = step.engine.model_dump() | ({"login": None} if len(registries) > 1 else {})
    given = [*next(iter(step.tests.values())), *NGC_OPTIONS, *options]
    arguments = {
        "engine": engine,
        "image": image,
        "options": given,
        "command": command or CHECKS[name].command(),
        "deadline": settings.frameworks_timeout,
    }
    limit = settings.survey_timeout + PULL_DEADLINE + settings.frameworks_timeout
    answer = shaped(Answer, call(frameworks.run_program, arguments, limit))
    note = ""
    if answer.run and not answer.run.ok and LIMIT_REFUSED.search(answer.run.stderr):
        # An engine that is itself in a container, or rootless, cannot raise the limit.
        arguments["options"] = [each for each in given if each != MEMLOCK]
        answer = shaped(Answer, call(frameworks.run_program, arguments, limit))
        note = " The engine could not give it unlimited locked memory."
    if answer.pull:
        return error(
            "framework-failed",
            f"The image {image} cannot be had: {answer.pull.complaint}",
            "Put it in the bundle, with provision_frameworks."
            if record.bundle
            else "Check its name, or pull it on the node first: a big one can take too long.",
        )
    if answer.holders:
        return _skipped(name, answer.holders)
    if answer.run is None:
        raise ParseError("it tells nothing of the framework check")
    finding = judge(name, image, answer.run)
    return finding.model_copy(update={"message": finding.message + note})


def _skipped(name: str, users: tuple[str, ...]) -> Finding:
    why = f"a GPU is in use by {listed(users, most=3)}" if users else "no container gets a GPU"
    return warning(
        "framework-skipped",
        f"{CHECKS[name].title} was not run: {why}.",
        "Verify again when the node is idle.",
    )


STAGE = Frameworks()
