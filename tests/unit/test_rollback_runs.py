"""`provision rollback` undoes one run, and an upgrade needs a way back."""

import os
import subprocess

import pytest

from provisioner.outcome import State, error
from provisioner.planning.rollback import restore_point
from provisioner.settings.validate import validate
from provisioner.stages import on_node, restore_points
from provisioner.stages import plan as stages
from provisioner.stages.lock_owner import new_owner
from provisioner.stages.outcomes import end
from provisioner.survey.restore_points import RestorePoints
from tests.unit.test_rollback import NOW, POINT, STORED, UPGRADE, FakeNode, codes

OLDER = POINT | {"id": "20260101T100500", "run": "20260101T100000-aaaaaaaa"}
NEWEST = POINT | {"id": "20260301T120500", "run": "20260301T120000-bbbbbbbb"}
LATER_BATCH = NEWEST | {"id": "20260302T030000"}


def having(*kept):
    return STORED | {"points": list(kept)}


def undone(*kept):
    return restore_point.rolled_back(RestorePoints.model_validate(having(*kept))).model_dump(
        mode="json"
    )


def rolled_back(store, journals, **settings):
    """The first line of each node's plan, or its state. A journal of None is out of reach."""
    given = validate({f"provision_{name}": value for name, value in settings.items()})
    stages.prepare(store, dict.fromkeys(journals, given), "plan", None, is_rollback=True)
    for name, entry in journals.items():
        record = store.load(name)
        lost = end(record, State.UNREACHABLE, error("node-unreachable", "", ""))
        store.save(on_node.survey(record, FakeNode(entry)) if entry else lost)
    stages.plan(store, 0, limited=False)
    outcomes = {name: store.load(name).outcome for name in journals}
    return [each.changes[0].summary if each.changes else each.state for each in outcomes.values()]


MARCH, JANUARY = (f"Undo the run of 2026-0{time}:00:00 UTC" for time in ("3-01 12", "1-01 10"))


@pytest.mark.parametrize(
    ("journals", "settings", "expected"),
    [
        ([having(NEWEST), having(LATER_BATCH), having(OLDER)], {}, [MARCH, MARCH, "ok"]),
        ([having(NEWEST), having(OLDER)], {"rollback_each": True}, [MARCH, JANUARY]),
        # The same command again, or after a canary has gone back by itself.
        ([undone(NEWEST), having(OLDER)], {}, ["ok", "ok"]),
        ([undone(NEWEST), having(LATER_BATCH), having(OLDER)], {}, ["ok", MARCH, "ok"]),
        ([undone(OLDER, NEWEST), having(OLDER)], {"rollback_further": True}, [JANUARY, JANUARY]),
        ([having(NEWEST), having(OLDER | {"state": "returning"})], {}, [MARCH, JANUARY]),
        ([None, having(OLDER)], {}, ["unreachable", "blocked"]),
        ([STORED | {"format": 2}, having(OLDER)], {}, ["blocked", "blocked"]),
        ([None, having(OLDER)], {"rollback_each": True}, ["unreachable", JANUARY]),
        ([STORED, having(OLDER)], {}, ["Undo the run of 2026-01-31 23:59:00 UTC", "ok"]),
    ],
)
def test_only_the_newest_run_is_undone(store, journals, settings, expected):
    named = {f"n{number}": entry for number, entry in enumerate(journals)}
    assert rolled_back(store, named, **settings) == expected


def test_a_node_that_stays_says_why(store):
    rolled_back(store, {"a": having(NEWEST), "b": having(OLDER)})
    (finding,) = store.load("b").outcome.findings
    assert "by the run of 2026-01-01 10:00:00 UTC, stays" in finding.message


def test_the_nodes_of_one_run_name_it_alike_and_a_run_takes_over_what_it_finishes():
    owner, runs = new_owner(os.getpid()), set()
    for node in (FakeNode(None), FakeNode(having(OLDER | {"state": "open"}) | {"rejected": {}})):
        record = restore_points.mark(
            node.plan(UPGRADE, False, "apply").model_copy(update={"owner": owner}), node
        )
        runs.add(restore_points.history_in(record).last.run)
    assert runs == {f"{owner.since:%Y%m%dT%H%M%S}-{owner.run[:8]}"}


@pytest.mark.parametrize(
    ("settings", "collected", "goes_on"),
    [
        ({}, {}, False),
        ({"provision_rollback": False}, {}, True),
        ({}, {"loaded": None, "smi": None}, True),
    ],
)
def test_a_working_driver_is_not_replaced_with_no_way_back(settings, collected, goes_on):
    earlier = {"packages": {"libcuda1": {"version": NOW, "at_hand": False, "size": None}}}
    record = FakeNode(None, collected=collected, earlier=earlier).plan(UPGRADE | settings, False)
    assert "rollback-unavailable" in codes(record)
    assert (bool(record.outcome.changes), record.plan.blocked) == (goes_on, not goes_on)


def test_damaged_restore_points_are_not_ok_though_nothing_is_to_change():
    record = FakeNode({"age": 1}).plan(is_rollback=False)
    assert (record.outcome.state, codes(record)) == ("blocked", ["journal-unreadable"])


def test_a_rollback_unpacks_again_from_the_kept_file(tmp_path):
    node = FakeNode(collected={"dpkg": {"last_failed": True, "half_done": True}})
    node.survey["paths"]["/var/lib/dpkg/updates/0001"] = 1
    *fetch, _ = node.plan().plan.steps.packages.unpack_again[-4:]
    version = subprocess.check_output(["dpkg-query", "-Wf", "${Version}", "dpkg"], text=True)
    machine = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    store, control = tmp_path / "store", tmp_path / "tree/DEBIAN/control"
    store.mkdir()
    control.parent.mkdir(parents=True, mode=0o755)
    for each in ("0.1", version):
        fields = f"Package: dpkg\nVersion: {each}\nArchitecture: {machine}\n"
        control.write_text(f"{fields}Maintainer: none\nDescription: none\n")
        build = ["dpkg-deb", "--build", tmp_path / "tree", store / f"dpkg@{each}.deb"]
        subprocess.run(build, check=True, capture_output=True)
    subprocess.run([*fetch, store, f"dpkg:{machine}"], cwd=tmp_path, check=True)
    assert [path.name for path in tmp_path.glob("*.deb")] == [f"dpkg@{version}.deb"]
