"""What a change ends by the way: a package restarts Docker, or reloads systemd."""

import pytest

from provisioner.outcome import Change, Disruption
from provisioner.planning.drain import harms_at
from provisioner.planning.work import Running, at_stake
from provisioner.survey.sections.activity import Container
from tests.unit.pipeline import plan_cases

NOTEBOOK = Container(id="a", name="notebook", space="moby")
TRAINING = Container(id="b", name="train", space="moby", has_gpus=True)


def waited_for(changes, **running):
    harms = harms_at("start", changes, reboots=False)
    return at_stake(Running(**running), harms, pods_drained=False, cdsw=False).containers


@pytest.mark.parametrize("id", ["docker-client", "rollback-packages", "rollback-removals"])
def test_a_package_that_restarts_docker_waits_for_containers_without_a_gpu(id):
    change = Change(id=id, summary="", disruption=Disruption.RESTART)
    assert waited_for([change], containers=(NOTEBOOK,)) == (NOTEBOOK,)


def test_a_restart_that_containers_outlive_does_not_hide_the_reload_that_takes_their_gpus(store):
    hooked = [{"name": "train", "requests": [{"capabilities": ["gpu"]}]}]
    collected = {
        "docker": {"info": {"ContainersRunning": 1}},
        "engines": {"docker": {"cgroup_driver": "systemd", "containers": hooked}},
    }
    plan_cases(store, {"gpu01": {"node": "adopted", "collected": collected}})
    changes = store.load("gpu01").plan.changes
    assert "docker-restart" in [each.id for each in changes]
    assert waited_for(changes, containers=(NOTEBOOK, TRAINING), live_restore=True) == (TRAINING,)
