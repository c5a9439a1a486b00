"""Canaries for idle nodes, --batch for all, and the control plane last."""

import pytest

from provisioner.outcome import State, error
from provisioner.report.text import plan_lines
from provisioner.stages.outcomes import end
from provisioner.stages.state import Record
from tests.unit.pipeline import plan_cases
from tests.unit.test_rollout import ALLOWED, batches, finish, fleet, host, refused

UPGRADE = {"provision_driver_version": "595.91.07"}
NEW_KERNEL = {"paths": {"/boot/vmlinuz-6.12.20-amd64": 150}}
MIG_OFF = {"smi": {"extra": "<mig_mode><current_mig>Disabled</current_mig></mig_mode>"}}
SKIPPED = (State.SKIPPED, "rollout-stopped")


def idle(count, settings, node="converged", **collected):
    case = {"node": node, "settings": ALLOWED | settings, "collected": collected}
    return {f"i{n}": case for n in range(1, count + 1)}


def canaries(store):
    return sorted(each.name for each in store if each.slot and each.slot.canary)


@pytest.mark.parametrize(
    ("node", "settings", "collected"),
    [
        ("converged", UPGRADE, {}),
        ("converged", {"provision_toolkit_version": "1.20.0"}, {}),
        ("converged", {"provision_kernel_version": "6.12.20-amd64"}, NEW_KERNEL),
        ("converged", {"provision_mig": ["3g.20gb", "3g.20gb"]}, MIG_OFF),
        ("bare", {}, NEW_KERNEL),  # its reboot, to be rid of nouveau, would start that
    ],
)
def test_what_can_break_an_idle_node_goes_to_a_canary_and_then_to_the_rest_together(
    store, node, settings, collected
):
    plan_cases(store, idle(3, settings, node, **collected), "apply")
    assert (batches(store), canaries(store)) == ([["i1"], ["i2", "i3"]], ["i1"])
    finish(store, ["i1"], State.FAILED)
    assert refused(store, 2) == {"i2": SKIPPED, "i3": SKIPPED}
    finish(store, ["i1"], State.CHANGED)
    assert refused(store, 2) == {}


def test_a_first_install_needs_no_canary(store):
    plan_cases(store, idle(3, {}, "bare"), "apply")
    assert store.batches == {}


def test_a_batch_that_is_given_binds_every_node_and_their_failures_count(store):
    plan_cases(store, idle(5, {"provision_batch": 2}, "bare"), "apply")
    assert (batches(store), canaries(store)) == ([["i1", "i2"], ["i3", "i4"], ["i5"]], [])
    finish(store, ["i1", "i2"], State.CHANGED)
    assert refused(store, 2) == {}
    finish(store, ["i2"], State.FAILED)
    assert refused(store, 2) == {"i3": SKIPPED, "i4": SKIPPED}


def test_the_default_share_binds_idle_nodes_once_it_is_given(store):
    plan_cases(store, idle(3, UPGRADE | {"provision_batch": "10%"}), "apply")
    assert batches(store) == [["i1"], ["i2"], ["i3"]]


def test_an_idle_node_is_the_canary_of_the_serving_ones(store):
    serving = {name: host(settings=UPGRADE) for name in ("a", "b")}
    plan_cases(store, serving | idle(3, UPGRADE), "apply")
    assert (batches(store), canaries(store)) == ([["i1"], ["i2", "i3"], ["a"], ["b"]], ["i1"])


def test_a_node_that_gets_a_lesser_change_is_no_canary_for_a_driver(store):
    plan_cases(store, {"a": host()} | idle(3, UPGRADE), "apply")
    finish(store, ["a"], State.CHANGED)
    finish(store, ["i1"], State.PENDING)
    assert refused(store, 3) == {"i3": (State.PENDING, "rollout-no-canary")}


@pytest.mark.parametrize("proof", [True, False])
def test_with_reboots_by_hand_the_canary_of_an_earlier_run_lets_the_rest_go(store, proof):
    settings = {
        "provision_reboot": False,
        "provision_kernel_version": "6.12.20-amd64",
        "provision_toolkit_version": "1.20.0",
    }
    cases = idle(3, settings, **NEW_KERNEL)
    plan_cases(store, cases | {"done": {"node": "converged"}}, "apply")
    finish(store, ["done"], State.OK if proof else State.FAILED)
    finish(store, ["i1"], State.REBOOT_NEEDED)
    assert list(refused(store, 2)) == ([] if proof else ["i3"])


def members(**settings):
    given = {f"provision_{name}": value for name, value in settings.items()}
    services = {"a": "etcd", "b": "etcd", "c": "slurmctld"}
    heads = {name: host(0, given, control_plane=[each]) for name, each in services.items()}
    return heads | fleet(3, **settings)


def test_control_plane_hosts_go_last_and_one_at_a_time(store):
    plan_cases(store, members(batch="100%"))
    lines = [line.plain for line in plan_lines({r.name: r.outcome for r in store}, 80)]
    assert lines[-6:-1] == [
        "  1. n01 (canary)",
        "  2. n[02-03]",
        "  3. a (control plane)",
        "  4. b (control plane)",
        "  5. c (control plane)",
    ]


def test_no_second_control_plane_host_goes_while_one_is_down(store):
    plan_cases(store, members(batch=3, max_failures=5), "apply")
    finish(store, ["n01", "n02", "a"], State.CHANGED)
    finish(store, ["n03"], State.FAILED)
    assert refused(store, 4) == {}
    finish(store, ["a"], State.FAILED)
    assert refused(store, 4) == {"b": (State.SKIPPED, "control-plane-waits")}


def test_a_host_that_was_never_reached_may_be_of_the_control_plane(store):
    plan_cases(store, members(batch=3), "apply")
    dark = Record(name="dark", mode="apply", settings=store.load("a").settings)
    store.save(end(dark, State.UNREACHABLE, error("node-unreachable", "", "")))
    finish(store, ["n01"], State.CHANGED)
    assert refused(store, 2) == {}
    finish(store, ["n02", "n03"], State.CHANGED)
    assert refused(store, 3) == {"a": (State.SKIPPED, "control-plane-waits")}
