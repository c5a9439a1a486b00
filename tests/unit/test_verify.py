"""What the CUDA probe, the deep checks and a module that does not load make of a node."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner.stages import visits
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Survey, shaped
from provisioner.survey.sections.health import RawDeep, RawExercise
from provisioner.verify.compute import check_compute
from provisioner.verify.deep import check_deep
from tests.unit import nodes
from tests.unit.pipeline import plan_cases
from tests.unit.smi_xml import exercise, probe, uuid
from tests.unit.test_smi import CAPTURES, needs_captures
from tests.unit.test_verdict import runs


def verified(store, work, before=None, after=None, mode="verify", **case):
    plan_cases(store, {"gpu01": {"node": "converged", "collected": before, **case}}, mode)
    survey = nodes.survey("converged", before if after is None else after)
    survey["health"]["exercised"] = True
    answer = {"survey": survey, "containers": runs(), "exercise": work}
    return visits.verify(store.load("gpu01"), lambda *_: answer).outcome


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
    work = shaped(RawExercise, second_gpu({"stdout": probe(1)["stdout"][:length]}))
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
    assert codes(check_compute(facts, shaped(RawExercise, work))) == found


def test_one_sick_gpu_does_not_hide_another(store):
    sick = {"smi": {"only": {0: "<fan_speed>ERR!</fan_speed>"}}}
    outcome = verified(store, second_gpu({"status": None}), sick)
    assert codes(outcome.findings) == ["gpu-error-state", "cuda-probe-hangs"]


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


def links(*gpus):
    return "".join(
        f"GPU {index}: NVIDIA A100 (UUID: {uuid(index)})\n"
        + "".join(
            f"\t Link {link}: {f'{rate} GB/s' if rate else '<inactive>'}\n"
            for link, rate in enumerate(rates)
        )
        for index, rates in enumerate(gpus)
    )


def port(state="4: ACTIVE", phys_state="5: LinkUp", rate="400 Gb/sec (4X NDR)", **more):
    fields = {"name": "mlx5_0 port 1", "board": "MT_1", "link_layer": "InfiniBand"}
    return fields | {"state": state, "phys_state": phys_state, "rate": rate} | more


def diag(*results, root="DCGM Diagnostic", status=0):
    tests = [{"name": "memory", "results": list(results)}]
    return {"status": status, "stdout": json.dumps({root: {"test_categories": [{"tests": tests}]}})}


def deep_findings(facts=None, **parts):
    well = {"nvlink": {}, "ports": [], "diag": diag({"status": "Pass"}), "diag_left_out": None}
    found = check_deep(facts or facts_of(), shaped(RawDeep, well | parts))
    return [f"{finding.severity} {finding.code}" for finding in found]


DOWN = port("1: DOWN", "2: Polling", "10 Gb/sec (4X SDR)")
FAIL = {"status": "Fail", "warnings": [{"warning": "DBE detected"}]}
OLD_FAIL = diag({"status": "Fail", "warnings": "DBE"}, root="DCGM GPU Diagnostic", status=226)


@pytest.mark.parametrize(
    ("parts", "found"),
    [
        ({"nvlink": {"stdout": links([25, 25], [25, 25])}}, []),
        ({"nvlink": {"stdout": links([0, 0], [0, 0])}}, []),
        ({"nvlink": {"stdout": links([25, 25], [25, 0])}}, ["error nvlink-down"]),
        ({"nvlink": {"stdout": links([25, 0], [25, 0])}}, ["warning nvlink-down"] * 2),
        ({"nvlink": {"stdout": links([25, 25], [25, 12.5])}}, ["warning nvlink-slow"]),
        ({"nvlink": {"status": None}}, ["error deep-check-failed"]),
        ({"ports": [port(), port()]}, []),
        ({"ports": [DOWN | {"link_layer": "Ethernet"}]}, []),
        ({"ports": [DOWN]}, ["error infiniband-port-down"]),
        ({"ports": [port(), DOWN]}, ["warning infiniband-port-down"]),
        ({"ports": [port(), port("2: INIT")]}, ["error infiniband-port-down"]),
        ({"ports": [port(), port(rate="100 Gb/sec (1X NDR)")]}, ["warning infiniband-port-slow"]),
        ({"ports": [port(), port(rate="100 Gb/sec (2X HDR)", board="MT_2")]}, []),
        ({"diag": diag({"status": "Pass"}, FAIL)}, ["error dcgm-diag-failed"]),
        ({"diag": OLD_FAIL}, ["error dcgm-diag-failed"]),
        ({"diag": diag({"status": "Pass"}, {"status": "Warn"})}, ["warning dcgm-diag-failed"]),
        ({"diag": diag({"status": "Skip"})}, ["error deep-check-failed"]),
        ({"diag": diag({"status": "Pass"}, status=226)}, ["error deep-check-failed"]),
        ({"diag": diag({"status": 3})}, ["error deep-check-failed"]),
        ({"diag": {"status": 255, "stdout": "Unable to connect"}}, ["error deep-check-failed"]),
        ({"diag": None, "diag_left_out": "DCGM is not installed"}, ["info dcgm-diag-left-out"]),
        ({"diag": None}, ["error deep-check-failed"]),
    ],
)
def test_the_deep_checks(parts, found):
    assert deep_findings(**parts) == found


def test_a_gpu_behind_switches_must_have_links():
    facts = facts_of(smi={"extra": fabric("Completed", "Success")})
    assert deep_findings(facts, nvlink={"stdout": links([0], [])}) == ["error nvlink-down"] * 2


def test_deep_checks_that_were_asked_for_and_are_missing_are_no_pass(store):
    outcome = verified(store, exercise(0, 1), settings={"provision_deep": True})
    assert (outcome.state, codes(outcome.findings)) == ("failed", ["deep-check-failed"])


@needs_captures
def test_no_real_listing_of_links_raises_an_alarm():
    paths = list(CAPTURES.glob("text/*/nvlink.txt"))
    assert paths
    for path in paths:
        # The captures' UUID is all zeros, as is that of our first GPU.
        assert uuid(0) in path.read_text()
        wired = fabric("Completed", "Success") if "Link 0" in path.read_text() else ""
        facts = facts_of(gpus=["2330"], smi={"extra": wired})
        assert deep_findings(facts, nvlink={"stdout": path.read_text()}) == []
