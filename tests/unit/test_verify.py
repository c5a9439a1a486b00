"""What the CUDA probe and a module that does not load make of a node."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner.checks.compute import check_compute
from provisioner.stages import on_node
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Survey, shaped
from provisioner.survey.sections import RawActiveChecks
from tests.unit import nodes
from tests.unit.pipeline import plan_cases
from tests.unit.smi_xml import exercise, probe, uuid
from tests.unit.test_verdict import answering, runs


def verified(store, work, before=None, after=None, mode="verify", **case):
    plan_cases(store, {"gpu01": {"node": "converged", "collected": before, **case}}, mode)
    survey = nodes.survey("converged", before if after is None else after)
    survey["health"]["exercised"] = True
    answer = {"survey": survey, "containers": runs(), "exercise": work}
    return on_node.verify(store.load("gpu01"), answering(answer)).outcome


def codes(findings):
    return [finding.code for finding in findings]


def facts_of(**changes):
    return parse_survey(shaped(Survey, nodes.survey("converged", changes)))


def second_gpu(run):
    return {"probes": exercise(0)["probes"] | {uuid(1): {uuid(1): run}}}


def failing(call, result, error=""):
    return probe(1, call=call, result=result, error=error)


@pytest.mark.parametrize("mode", ["apply", "verify"])
def test_right_answers_pass(store, mode):
    outcome = verified(store, exercise(0, 1), mode=mode)
    assert (outcome.state, outcome.findings) == ("ok", ())


@pytest.mark.parametrize("mode", ["apply", "verify"])
@pytest.mark.parametrize(
    ("run", "code", "says"),
    [
        (probe(1, address="0000:18:00.0", digest="0" * 64), "gpu-computes-wrongly", "is wrong"),
        (probe(0), "cuda-probe-failed", "the GPU at 0000:17:00.0 instead"),
        ({"status": None, "stderr": "no answer within 60 s"}, "cuda-probe-hangs", "60 s"),
        ({"status": -11}, "cuda-probe-failed", "signal 11"),
        (probe(1) | {"status": 1, "stderr": "a\nMemoryError\n"}, "cuda-probe-failed", "MemoryErr"),
        ({"stdout": "{}"}, "cuda-probe-failed", "neither"),
        (failing("cuInit", 802, "CUDA_ERROR_SYSTEM_NOT_READY"), "fabric-manager-unfit", "802"),
        (failing("cuInit", 803), "driver-library-mismatch", "803"),
        (failing("cuModuleLoadData", 221), "cuda-probe-failed", "PTX compiler is missing"),
        (failing("cuCtxSynchronize", 12345), "cuda-probe-failed", "error 12345"),
        (probe(1, call="dlopen", error="no such file"), "cuda-probe-failed", "no such file"),
    ],
)
def test_a_bad_answer_fails_the_node_and_names_its_gpu(store, mode, run, code, says):
    outcome = verified(store, second_gpu(run), mode=mode)
    assert (outcome.state, codes(outcome.findings)) == ("failed", [code])
    assert "the GPU at 0000:18:00.0" in outcome.findings[0].message
    assert says in outcome.findings[0].message


@pytest.mark.parametrize("work", [None, {}, exercise(0), {"probes": {uuid(0): {}, uuid(1): {}}}])
def test_an_answer_that_was_asked_for_and_is_missing_is_no_pass(store, work):
    outcome = verified(store, work)
    assert (outcome.state, codes(outcome.findings)) == ("failed", ["cuda-probe-failed"])


@given(st.integers(0, len(probe(1)["stdout"]) - 1))
def test_an_answer_that_is_cut_short_is_no_pass(length):
    work = shaped(RawActiveChecks, second_gpu({"stdout": probe(1)["stdout"][:length]}))
    assert codes(check_compute(facts_of(), work)) == ["cuda-probe-failed"]


def test_a_gpu_that_was_left_alone_is_named(store):
    outcome = verified(store, exercise(0) | {"left_alone": {uuid(1): "in use by a process"}})
    assert (outcome.state, codes(outcome.findings)) == ("ok", ["gpu-not-exercised"])


@pytest.mark.parametrize(("answers", "found"), [(2, []), (1, ["cuda-probe-failed"])])
def test_every_mig_device_must_answer(answers, found):
    mig = "<mig_mode><current_mig>Enabled</current_mig></mig_mode>"
    facts = facts_of(smi={"only": {1: f"{mig}<mig_devices>{'<mig_device/>' * 2}</mig_devices>"}})
    work = exercise(0)
    work["probes"][uuid(1)] = {f"MIG-{n}": probe(1) for n in range(answers)}
    assert codes(check_compute(facts, shaped(RawActiveChecks, work))) == found


def test_one_sick_gpu_does_not_hide_another(store):
    sick = {"smi": {"only": {0: "<compute_mode>ERR!</compute_mode>"}}}
    outcome = verified(store, second_gpu({"status": None}), sick)
    assert codes(outcome.findings) == ["gpu-error-state", "cuda-probe-hangs"]


@pytest.mark.parametrize(
    ("run", "state", "found"),
    [(probe(1), "ok", set()), (failing("cuInit", 999), "failed", {"cuda-probe-failed"})],
)
def test_the_probe_decides_on_a_gpu_whose_fan_cannot_be_read(store, run, state, found):
    fan = {"smi": {"only": {1: "<fan_speed>Unknown Error</fan_speed>"}}}
    outcome = verified(store, second_gpu(run), fan)
    assert (outcome.state, set(codes(outcome.findings))) == (state, {"gpu-sensor-error", *found})


def test_a_warning_that_the_second_survey_does_not_bear_out_is_dropped(store):
    flag = "<remapped_rows><remapped_row_pending>Yes</remapped_row_pending></remapped_rows>"
    pending = {"smi": {"only": {0: flag}}}
    stays = verified(store, exercise(0, 1), pending, mode="apply")
    assert (stays.state, codes(stays.findings)) == ("ok", ["gpu-memory-remap"])
    assert verified(store, exercise(0, 1), pending, {}, mode="apply").findings == ()


def fabric(state, status, health="N/A"):
    summary = f"<health><summary>{health}</summary></health>"
    return f"<fabric><state>{state}</state><status>{status}</status>{summary}</fabric>"


@pytest.mark.parametrize(
    ("xml", "state", "found"),
    [
        (fabric("Completed", "Success", "Healthy"), "ok", set()),
        (fabric("N/A", "N/A"), "ok", set()),
        (fabric("In Progress", "N/A"), "failed", {"fabric-manager-unfit"}),
        (fabric("Completed", "Timeout"), "failed", {"fabric-manager-unfit"}),
        (fabric("Completed", "Success", "Unhealthy"), "ok", {"fabric-degraded"}),
    ],
)
def test_the_fabric_state(store, xml, state, found):
    outcome = verified(store, exercise(0, 1), after={"smi": {"extra": xml}})
    assert (outcome.state, set(codes(outcome.findings))) == (state, found)


# As driver 550.163.01 says them.
NO_DRIVER = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n\n"
NO_GPU = "[   43.501305] NVRM: No NVIDIA GPU found.\n"
LEGACY = """\
[   43.440089] NVRM: The NVIDIA Tesla K80 GPU installed in this system is
               NVRM:  supported through the NVIDIA 470.xx Legacy drivers. Please
"""
SILENT = """\
[  418.891842] NVRM: The NVIDIA GPU 0000:17:00.0
               NVRM: (PCI ID: 10de:20b0) installed in this system has
               NVRM: fallen off the bus and is not responding to commands.
[  418.900389] NVRM: None of the NVIDIA devices were initialized.
"""
AGAIN = "[ 8.5] nvidia-nvlink: Nvlink Core is being initialized, major device number 245\n"
NOT_CALLED = "[ 9.0] NVRM: The NVIDIA probe routine was not called for 2 device(s).\n"
REJECTED = "[ 8.0] Loading of module with unavailable key is rejected\n"
TAINTED = "[ 8.0] nvidia: module verification failed: signature and/or required key missing\n"
NOUVEAU = {"paths": {"/sys/module/nouveau/initstate": 1}}


@pytest.mark.parametrize(
    ("log", "more", "code", "says"),
    [
        (NO_GPU, {}, "gpu-missing", "No NVIDIA GPU found"),
        (NO_GPU, {"gpus": []}, "gpu-missing", "No NVIDIA GPU found"),
        (LEGACY + NO_GPU, {}, "gpu-needs-legacy-branch", "is supported through the NVIDIA 470"),
        (LEGACY + NO_GPU + AGAIN + NOT_CALLED, {}, "driver-not-loaded", "was not called"),
        (SILENT, {}, "gpu-missing", "fallen off the bus and is not responding"),
        (REJECTED, {}, "secure-boot-unsigned", "unavailable key is rejected"),
        (REJECTED + NOT_CALLED, {}, "driver-not-loaded", "probe routine was not called"),
        (NOT_CALLED, NOUVEAU, "nouveau-bound", "probe routine was not called"),
        (TAINTED, {}, "driver-not-loaded", "built, but not loaded"),
        ("", {"built": {"6.12.10-amd64": None}}, "module-not-built", "6.12.10-amd64"),
    ],
)
def test_a_module_that_does_not_load_is_explained(store, log, more, code, says):
    before = {"loaded": None, "smi": None, **more}
    after = before | {
        "smi": {"status": 9, "stdout": NO_DRIVER},
        "health": {"kernel_log": {"stdout": log}},
    }
    outcome = verified(store, {}, before, after, settings={"provision_driver_source": "none"})
    (finding,) = (each for each in outcome.findings if each.severity == "error")
    assert (outcome.state, finding.code) == ("failed", code)
    for words in (says, "couldn't communicate with the NVIDIA driver", "exit status 9"):
        assert words in finding.message


def test_verify_does_not_go_back_to_a_node_whose_nvidia_smi_hung(store):
    hung = {"node": "converged", "collected": {"smi": {"status": "timeout"}}}
    plan_cases(store, {"gpu01": hung}, "verify")
    outcome = on_node.verify(store.load("gpu01"), answering(None)).outcome
    assert (outcome.state, codes(outcome.findings)) == ("failed", ["nvidia-smi-hangs"])
