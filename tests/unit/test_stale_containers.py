"""A container with an earlier driver's libraries is restarted by the run, or fails its node."""

import pytest

from provisioner.stages.reload import restart_stale
from tests.unit.pipeline import plan_cases
from tests.unit.test_verdict import errors, outcome_of, runs

OLD, NEW = "595.71.05", "595.91.07"
POD = {"id": "a", "name": "a", "space": "k8s.io", "has_gpus": True, "pids": ["7", "8"]}
AGENT = {"id": "b", "name": "determined-agent", "space": "moby", "has_gpus": True}
DRAINED = {"drain": {"format": 1, "holds": [{"scheduler": "kubernetes", "name": "n"}]}}


@pytest.mark.parametrize("mode", ["apply", "verify"])
@pytest.mark.parametrize("container", [POD, AGENT])
def test_it_fails_the_verification(store, mode, container):
    collected = {"activity": {"containers": [container | {"driver": "580.126.09"}]}}
    case = {"node": "converged", "collected": collected}
    outcome = outcome_of(store, case, collected, runs(), mode)
    assert (outcome.state, errors(outcome)) == ("failed", ["container-driver-stale"])


def planned(store, driver, settings, **collected):
    collected["activity"] = {"containers": [POD | {"driver": driver}]}
    case = {"node": "converged", "collected": collected, "settings": settings}
    plan_cases(store, {"gpu01": case}, "apply")
    return store.load("gpu01")


def test_an_upgrade_restarts_the_pods_that_its_drain_leaves_and_nothing_else(store):
    settings = {"provision_driver_version": NEW, "provision_approve": True}
    record = planned(store, OLD, settings, processes=["kubelet"])
    (reload,) = (each for each in record.plan.changes if each.id == "driver-reload")
    assert "then restart the containers that the drain leaves" in reload.summary
    assert record.consent.steps.activate.restarts_stale
    stale = [each | {"driver": OLD} for each in (POD, AGENT, AGENT | {"name": "job"})]
    running, asked = {"containers": [*stale, POD | {"pids": ["9"], "driver": NEW}]}, {}

    def call(function, arguments, limit):
        asked.update(arguments)
        return running

    restart_stale(record, call)
    assert asked == {"processes": ["7", "8"], "containers": ["b"]}


@pytest.mark.parametrize(
    ("journal", "changes"), [(DRAINED, ["containers-restart", "resume"]), ({}, [])]
)
def test_a_later_run_does_so_only_while_the_node_is_drained(store, journal, changes):
    record = planned(store, "580.126.09", {}, journal=journal)
    assert [each.id for each in record.plan.changes] == changes
