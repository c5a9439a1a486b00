"""The cases of tests/cases, whose README has the format."""

import json

import pytest
import yaml

from tests.unit.nodes import CASES
from tests.unit.pipeline import plan_cases

GIVEN = {"name", "node", "collected", "settings", "apt", "dnf", "mode", "shown", "others"}
COMPARED = {"findings", "faults", "state", "wanted", "changes", "roles", "repairs", "notes"}


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=f"{path.stem}: {case['name']}")
        for path in sorted(CASES.glob("*.yml"))
        for case in yaml.safe_load(path.read_text())
    ],
)
def test_case(case, store):
    assert set(case) <= GIVEN | COMPARED | {"says", "never", "quiet"}
    shown = {"gpu01": case["shown"]} if "shown" in case else None
    plan_cases(store, {"gpu01": case, **case.get("others", {})}, case.get("mode", "plan"), shown)

    record = store.load("gpu01")
    outcome = record.outcome
    faults = [finding for finding in record.plan.repairs if finding.severity == "error"]
    weighty = [each for each in outcome.findings if each.severity != "info"]
    found = {
        "findings": [finding.code for finding in weighty if finding not in faults],
        "faults": [finding.code for finding in weighty if finding in faults],
        "repairs": [finding.code for finding in record.plan.repairs],
        "notes": [finding.code for finding in record.plan.findings if finding.severity == "info"],
        "state": outcome.state,
        "wanted": outcome.driver.wanted,
        "changes": [change.id for change in outcome.changes],
        "roles": list(record.consent.steps.model_dump(exclude_none=True)),
    }
    expected = {"findings": []} | {key: case[key] for key in COMPARED & set(case)}
    assert {key: found[key] for key in expected} == expected

    assert {finding.code for finding in outcome.findings}.isdisjoint(case.get("quiet", []))

    text = json.dumps([outcome.model_dump(), record.plan.steps.model_dump(exclude_none=True)])
    assert [phrase for phrase in case.get("says", []) if phrase not in text] == []
    assert [phrase for phrase in case.get("never", []) if phrase in text] == []


@pytest.mark.parametrize(("node", "dry_runs"), [("converged", 0), ("adopted", 0), ("bare", 1)])
def test_apt_is_asked_only_when_packages_are_due_and_then_once(store, node, dry_runs):
    assert plan_cases(store, {"gpu01": {"node": node}}) == dry_runs
