"""`pytest -m gpu`: the script that nodes get, on this machine's own GPUs. It changes nothing."""

import subprocess
import sys
from pathlib import Path

import pytest

from provisioner.catalog import load_catalog
from provisioner.outcome import has_error
from provisioner.stages import script
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Verification, shaped
from provisioner.verify.compute import check_compute
from provisioner.verify.gpus import check_driver, check_fabric

pytestmark = [
    pytest.mark.gpu,
    # Without these two, nvidia-smi and CUDA would load modules.
    pytest.mark.skipif(
        not (Path("/proc/driver/nvidia/version").exists() and Path("/dev/nvidia-uvm").exists()),
        reason="this machine runs no NVIDIA driver",
    ),
]


@pytest.fixture(scope="module")
def answer():
    arguments = {"image": "", "tests": {}, "gpus": {"deep": False, "patience": 60}}
    done = subprocess.run(
        ["sh", "-c", script.command(sys.executable)],
        input=script.script("collector", "verify", arguments),
        capture_output=True,
        check=True,
    )
    return shaped(Verification, script.answer(done.stdout.decode()))


def test_the_passive_checks_pass(answer):
    facts = parse_survey(answer.survey)
    assert facts.smi_gpus
    assert all(gpu.uuid and gpu.name for gpu in facts.smi_gpus)
    # A container sees the whole bus, and only the GPUs that it was given.
    given = {gpu.address for gpu in facts.smi_gpus}
    facts = facts.model_copy(update={"pci": tuple(g for g in facts.gpus if g.address in given)})
    findings = [*check_driver(facts, load_catalog(), None), *check_fabric(facts)]
    assert not has_error(findings), findings


def test_each_idle_gpu_computes_what_the_controller_does(answer):
    findings = list(check_compute(parse_survey(answer.survey), answer.exercise))
    assert not has_error(findings), findings
    if not answer.exercise.probes:
        pytest.skip(f"no GPU is idle: {answer.exercise.left_alone}")
