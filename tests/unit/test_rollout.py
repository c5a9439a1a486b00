import json
from pathlib import Path

import pytest

from provisioner.outcome import Change, Disruption, State, error
from provisioner.planning.fleet.consent import growth
from provisioner.report.text import plan_lines
from provisioner.settings.types import parse_share, share_of
from provisioner.stages import admission, rollout
from provisioner.stages.outcomes import end
from tests.unit import nodes
from tests.unit.pipeline import plan_cases

ALLOWED = {"provision_approve": True, "provision_reboot": True}


def host(containers=1, settings=None, **collected):
    """Its Docker must restart."""
    docker = {"info": {"Runtimes": ["runc"], "ContainersRunning": containers}}
    return {
        "node": "converged",
        "settings": ALLOWED | (settings or {}),
        "collected": {"docker": docker, **collected},
    }


def fleet(count, **settings):
    given = {f"provision_{name}": value for name, value in settings.items()}
    return {f"n{n:02}": host(settings=given) for n in range(1, count + 1)}


def batches(store):
    found = {}
    for record in sorted(store, key=lambda each: each.name):
        found.setdefault(record.slot.batch if record.slot else 0, []).append(record.name)
    return [found[number] for number in sorted(found)]


def finish(store, names, state, rolled_back=False, **more):
    for name in names:
        record = store.load(name)
        outcome = record.outcome.model_copy(update={"state": state})
        record = record.changed(**more).finish(outcome)
        store.save(record.finish_rollback(outcome, works=False) if rolled_back else record)


def refused(store, batch):
    found = rollout.refusals(store, batch)
    return {name: (state, finding.code) for name, (state, finding) in found.items()}


@pytest.mark.parametrize(
    ("count", "settings", "expected"),
    [
        (5, {}, [1, 1, 1, 1, 1]),
        (20, {}, [1, *[2] * 9, 1]),
        (8, {"batch": 3}, [1, 3, 3, 1]),
        (8, {"batch": "50 %"}, [1, 4, 3]),
        (3, {"batch": "100%"}, [1, 2]),
    ],
)
def test_a_canary_goes_before_the_batches(store, count, settings, expected):
    plan_cases(store, fleet(count, **settings), "apply")
    assert list(map(len, batches(store))) == list(store.batches.values()) == expected
    assert [each.name for each in store if each.slot.canary] == ["n01"]


def test_idle_nodes_and_those_that_are_not_disturbed_go_at_once(store):
    calm = {"node": "converged", "collected": {"docker": {"info": {"ContainersRunning": 1}}}}
    plan_cases(store, fleet(2) | {"idle": host(containers=0), "calm": calm}, "apply")
    assert batches(store) == [["calm", "idle"], ["n01"], ["n02"]]
    assert store.batches == {0: 2, 1: 1, 2: 1}


def test_with_no_serving_node_there_is_no_rollout(store):
    plan_cases(store, {"a": host(containers=0), "b": host(containers=0)}, "apply")
    assert store.batches == {}


def test_a_node_without_consent_takes_no_place_in_a_batch(store):
    held = host(settings={"provision_approve": False})
    plan_cases(store, {"a": held} | fleet(2), "apply")
    assert batches(store) == [["a"], ["n01"], ["n02"]]


def other_system(**settings):
    return host(settings=settings, os={"VERSION_ID": "12", "VERSION_CODENAME": "bookworm"})


@pytest.mark.parametrize(
    ("size", "expected"),
    [(1, [["n01"], ["old"], ["n02"], ["n03"]]), (2, [["n01", "old"], ["n02", "n03"]])],
)
def test_each_system_has_its_canary_and_no_more_than_a_batch_of_them_go(store, size, expected):
    plan_cases(store, fleet(3, batch=size) | {"old": other_system(provision_batch=4)}, "apply")
    assert batches(store) == expected
    assert {each.name for each in store if each.slot.canary} == {"n01", "old"}


def test_the_plan_shows_the_batches_though_nothing_is_allowed_yet(store):
    plan_cases(store, fleet(6, batch=3, approve=False))
    lines = [line.plain for line in plan_lines({r.name: r.outcome for r in store}, 80)]
    assert lines[-5:-1] == [
        "Rollout: 6 nodes; each batch is verified before the next",
        "  1. n01 (canary)",
        "  2. n[02-04]",
        "  3. n[05-06]",
    ]


@pytest.mark.parametrize(
    ("state", "more"),
    [
        (State.FAILED, {}),
        (State.UNREACHABLE, {}),
        (State.REBOOT_NEEDED, {}),
        (State.CHANGED, {"drained": True}),
    ],
)
def test_the_first_failure_stops_the_rest(store, state, more):
    plan_cases(store, fleet(4, batch=2), "apply")
    finish(store, ["n01"], state, **more)
    assert refused(store, 2) == dict.fromkeys(["n02", "n03"], (State.SKIPPED, "rollout-stopped"))


def test_a_node_that_ansible_lost_counts_as_failed(store):
    plan_cases(store, fleet(2), "apply")
    assert refused(store, 2) == {"n02": (State.SKIPPED, "rollout-stopped")}


@pytest.mark.parametrize(("most", "goes_on"), [(2, False), (3, True), ("50%", True)])
def test_more_failures_can_be_allowed(store, most, goes_on):
    plan_cases(store, fleet(6, batch=3, max_failures=most), "apply")
    finish(store, ["n01", "n02"], State.CHANGED)
    finish(store, ["n03", "n04"], State.FAILED)
    assert (refused(store, 3) == {}) is goes_on


def test_until_a_canary_passes_each_batch_tries_one_node(store):
    plan_cases(store, fleet(7, batch=3), "apply")
    finish(store, ["n01"], State.PENDING)
    assert refused(store, 2) == dict.fromkeys(["n03", "n04"], (State.PENDING, "rollout-no-canary"))
    finish(store, ["n02"], State.CHANGED)
    finish(store, ["n03", "n04"], State.PENDING)
    assert refused(store, 3) == {}


@pytest.mark.parametrize("rolled_back", [True, False])
def test_an_idle_node_stops_the_rollout_only_if_the_change_broke_it(store, rolled_back):
    plan_cases(store, fleet(1) | {"idle": host(containers=0)}, "apply")
    finish(store, ["idle"], State.FAILED, rolled_back=rolled_back)
    assert bool(refused(store, 1)) is rolled_back


@pytest.mark.parametrize(("state", "stops"), [("open", True), ("done", False)])
def test_an_idle_node_that_an_upgrade_has_left_broken_stops_the_rollout(store, state, stops):
    kept = json.loads((Path(__file__).parent / "stored/rollback-1.json").read_text())
    kept["points"][0]["state"] = state
    plan_cases(store, fleet(1) | {"idle": host(0, journal={"rollback": kept})}, "apply")
    finish(store, ["idle"], State.FAILED)
    assert bool(refused(store, 1)) is stops


def test_a_node_that_cannot_be_drained_does_not_stand_in_for_the_canary(store):
    plan_cases(store, fleet(4, batch=3), "apply")
    finish(store, ["n01", "n02"], State.BLOCKED)
    assert refused(store, 2) == {"n04": (State.PENDING, "rollout-no-canary")}


def test_a_version_that_an_earlier_run_rolled_back_is_not_tried_on_the_next_node(store):
    plan_cases(store, fleet(1) | {"tried": host(containers=0)}, "apply")
    store.save(end(store.load("tried"), State.BLOCKED, error("rolled-back-before", "", "")))
    assert refused(store, 1) == {"n01": (State.SKIPPED, "rollout-stopped")}


def test_a_failure_within_a_batch_does_not_split_it(store):
    plan_cases(store, fleet(3, batch=2), "apply")
    finish(store, ["n01"], State.CHANGED)
    assert rollout.refusal(store, store.load("n02")) is None
    finish(store, ["n01", "n02"], State.FAILED)
    assert rollout.refusal(store, store.load("n03")) is None


def test_at_its_turn_a_node_goes_on_only_if_its_plan_has_not_grown(store):
    plan_cases(store, fleet(1), "apply")

    def at_its_turn(case):
        survey = nodes.survey("converged", case["collected"])
        return admission.replan(store.load("n01"), lambda *_: survey)

    assert not at_its_turn(host()).final
    grown = at_its_turn(host(paths={"/boot/initrd.img-6.12.10-amd64": 150}))
    assert (grown.final, grown.outcome.state) == (True, State.PENDING)
    assert grown.outcome.findings[0].code == "plan-changed"


APPROVED = [
    Change(id="driver-install", summary="Install driver 595.71.05 on 6.12.10-amd64"),
    Change(id="docker", summary="Restart Docker", disruption=Disruption.RESTART),
]


@pytest.mark.parametrize(
    ("id", "summary", "disruption", "grew"),
    [
        ("docker", "Start Docker", "none", False),
        ("docker", "Restart Docker, under python3.11", "restart", False),
        ("docker", "Restart Docker", "reboot", True),
        ("driver-install", "Install driver 595.71.05.", "none", False),
        ("driver-install", "Install driver 595.71.05", "restart", True),
        ("driver-install", "Install driver 595.91.07", "none", True),
        ("reboot", "Reboot", "none", True),
    ],
)
def test_what_was_approved_is_what_is_applied(id, summary, disruption, grew):
    change = Change(id=id, summary=summary, disruption=disruption)
    assert bool(growth(APPROVED, [change])) is grew


@pytest.mark.parametrize("value", [0, "0%", "101%", -1, 2.5, "a few", "", True, None, "1\n2", "٣"])
def test_a_share_is_a_count_or_a_percentage(value):
    with pytest.raises(ValueError, match="percentage"):
        parse_share(value)


def test_a_percentage_is_never_rounded_up_but_from_nothing():
    assert [share_of("10%", count) for count in (1, 19, 20, 5000)] == [1, 1, 2, 500]
