"""A running CDSW deployment: who restarts, and when."""

import pytest

from tests.unit.cdsw_nodes import (
    BEGUN,
    DONE,
    HAVE,
    MASTER_IP,
    OLD,
    PARCEL,
    master,
    plan,
    summary,
    take_turn,
    worker,
)

RESTARTS, REJOINS = (
    ["drain", "cdsw-config", "cdsw-restart"],
    ["drain", "cdsw-config", "cdsw-rejoin"],
)
H100 = {"gpus": ["2330"]}
CASES = {
    "converged": (master(), worker(), [], []),
    "another driver": (master(OLD), worker(OLD), RESTARTS, REJOINS),
    "only one worker's config changes": (master(), worker(OLD), [], REJOINS),
    "touched since the start": (
        master(config_changed=300),
        worker(config_changed=300),
        *[["cdsw-config-newer"]] * 2,
    ),
    "a master that could not be joined": (
        master(kubelet_started=None),
        worker(OLD),
        ["cdsw-not-running"],
        ["cdsw-master-down"],
    ),
    "cut after leaving": (
        master(),
        worker(kubelet_started=None, journal=BEGUN),
        [],
        ["cdsw-rejoin"],
    ),
    "cut before the restart": (master(journal=BEGUN), worker(), ["cdsw-restart"], []),
    "restarted under the same kubelet": (
        master(config_changed=300, journal=DONE, journal_changed=400),
        worker(),
        [],
        [],
    ),
    "changed again since": (
        master(config_changed=500, journal=DONE, journal_changed=400),
        worker(),
        ["cdsw-config-newer"],
        [],
    ),
    "stopped by the operator": (
        master(),
        worker(OLD, kubelet_started=None),
        [],
        ["cdsw-config", "cdsw-not-running"],
    ),
    "a volume without libcuda": (master(), worker(cuda=[]), [], ["cdsw-volume"]),
    "parcel": (
        master(OLD, **PARCEL),
        worker(OLD, **PARCEL),
        *[["cdsw-config", "cdsw-manager-restart"]] * 2,
    ),
    "no master": (master(addresses=[]), worker(), *[["cdsw-no-master"]] * 2),
    "two addresses": (master(), worker(master_ip="192.0.2.11"), *[["cdsw-two-masters"]] * 2),
    "one address twice": (master(), worker(addresses=[MASTER_IP]), *[["cdsw-two-masters"]] * 2),
    "a later journal": (master(), worker(journal='{"format": 2}'), [], ["cdsw-journal-unreadable"]),
    "no release": (master(), worker(OLD, version={"status": 1}), [], ["cdsw-release-unknown"]),
    "a blocked worker": (
        master(OLD),
        worker(OLD, journal="{"),
        ["cdsw-window-blocked"],
        ["cdsw-journal-unreadable"],
    ),
    "a worker that is blocked since it took the config": (
        master(journal=BEGUN),
        worker(journal=BEGUN, version={"status": 1}),
        ["cdsw-window-blocked"],
        ["cdsw-release-unknown"],
    ),
    "an unreachable master": (None, worker(OLD), None, ["cdsw-window-blocked"]),
    "an unreachable master, and nothing to do": (None, worker(), None, []),
}


@pytest.mark.parametrize("case", CASES)
def test_what_master_and_worker_are_to_do(store, case):
    first, second, *expected = CASES[case]
    found = plan(store, {"m": first, "w": second})
    assert [found.get("m"), found["w"]] == expected


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ({"m": master(), "x": worker()}, REJOINS),
        ({"m": master(OLD), "x": worker()}, ["cdsw-window-blocked"]),
        ({"m": master(journal=BEGUN)}, ["cdsw-window-blocked"]),
        ({"m": master(), "x": worker(collected=H100)}, ["cdsw-gpu-unsupported"]),
        ({"m": master(), "x": worker(collected={"libraries": OLD})}, ["cdsw-drivers-differ"]),
        ({"m": master(), "x": None}, [*REJOINS, "cdsw-node-unseen", "cdsw-config-differs"]),
    ],
)
def test_the_nodes_outside_a_limit_have_a_say(store, others, expected):
    assert plan(store, {"w": worker(OLD), **others}, outside=others) == {"w": expected}


def test_a_node_without_a_gpu_learns_the_driver_from_outside_the_limit(store):
    assert plan(store, {"m": master(OLD), "w": worker()}, outside=["w"]) == {"m": RESTARTS}
    assert (
        HAVE in store.load("m").plan.steps.platforms["cdsw"]["assignments"]["NVIDIA_LIBRARY_PATH"]
    )


@pytest.mark.parametrize("approve", [False, True])
def test_one_node_that_may_not_be_disturbed_holds_the_others(store, approve):
    idle = worker(OLD, collected={"processes": []})
    found = plan(store, {"m": master(OLD), "w": idle}, mode="apply", approve=approve)
    assert ("cdsw-window-waits" in found["w"]) is not approve
    steps = store.load("w").consent.steps.platforms
    assert '"begun"' in steps["cdsw"]["journal"]["content"] if approve else steps is None


@pytest.mark.parametrize(("release", "leave"), [("1.5.0", "reset"), ("1.10.5", "stop")])
def test_the_master_leads_and_the_worker_leaves_as_its_release_does(store, release, leave):
    plan(store, {"m": master(OLD), "w": worker(OLD)}, mode="apply", approve=True)
    after = {"m": master(journal=BEGUN), "w": worker(journal=BEGUN, version={"stdout": release})}
    assert take_turn(store, after) == {"m": {"lead": ["restart"]}, "w": {"join": [leave, "join"]}}


@pytest.mark.parametrize("failed", ["m", "x"])
def test_nothing_restarts_if_a_node_fails_on_the_way(store, failed):
    plan(store, {"m": master(OLD), "w": worker(OLD), "x": worker(OLD)}, mode="apply", approve=True)
    after = {"m": master(journal=BEGUN), "w": worker(journal=BEGUN), "x": worker(journal=BEGUN)}
    assert not any(take_turn(store, after | {failed: None}).values())
    assert "cdsw-window-open" in summary(store)["w"]


def test_nor_in_the_next_run_if_that_node_fails_again(store):
    cut = {"m": master(journal=BEGUN), "w": worker(journal=BEGUN), "x": worker(journal=BEGUN)}
    plan(store, cut, mode="apply", approve=True)
    assert not any(take_turn(store, cut | {"x": None}).values())
    assert plan(store, cut, outside=["x"]) == {name: ["cdsw-window-blocked"] for name in "mw"}


def test_the_steps_in_the_web_interface_are_listed_with_the_settings(store):
    given = {
        "cdsw_engine_image": "r.example/cuda:2",
        "cdsw_max_gpus": 4,
        "cdsw_projects": "a/b,c/d",
    }
    plan(store, {"m": master(), "w": worker()}, **given)
    (steps,) = store.load("m").outcome.findings
    assert all(part in steps.fix for part in ("Job to 4", "add r.example/cuda:2", "a/b and c/d"))
    plan(store, {"m": master(), "w": worker()})
    assert store.load("m").outcome.findings == ()
