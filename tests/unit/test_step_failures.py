"""A failed step is given its cause."""

from pathlib import Path

import pytest
import yaml

from provisioner.node import failure_logs
from provisioner.stages.diagnosis import (
    FailureLogs,
    build_log,
    diagnose,
    failed_units,
    step_failure,
)
from tests.unit.pipeline import plan_cases

CASES = yaml.safe_load(Path(__file__).with_name("step_failures.yml").read_text())
PRINTED = ("cmd", "stdout", "stderr", "module_stderr", "msg")


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_the_cause(case):
    item = {"failed": True, "msg": "non-zero return code"}
    result = {"results": [{"rc": 0}, item | {key: case[key] for key in PRINTED if key in case}]}
    assert (build_log(result), failed_units(result)) == (case.get("log"), case.get("units", []))
    finding = step_failure("Step", result, FailureLogs(**case.get("seen", {})))
    assert finding.code == case["code"]
    assert case["says"] in finding.message
    assert case.get("never", "{") not in finding.message


def test_an_error_late_in_a_huge_log_is_found(tmp_path):
    error = "nv.c:1:1: error: at last"
    (tmp_path / "make.log").write_text(
        f"cc -Werror=format {'-I. ' * 500}\n" * 4000 + error + "\nend"
    )
    assert FailureLogs(**failure_logs.look(f"{tmp_path}/*.log", [])).errors == (error,)


@pytest.mark.parametrize(("machine", "fix"), [("none", "reseat"), ("kvm", "Stop the virtual")])
def test_only_a_card_that_can_be_reached_is_to_be_reseated(store, machine, fix):
    plan_cases(store, {"a": {"collected": {"fabric": {"virtualization": {"stdout": machine}}}}})
    result = {"stderr": "modprobe: ERROR: could not insert 'nvidia': No such device"}
    seen = {"kernel": ["NVRM: No NVIDIA GPU found."]}
    findings = diagnose(store.load("a"), "Load", result, lambda *_: seen).outcome.findings
    assert [fix in each.fix for each in findings if "NVRM" in each.message] == [True]
