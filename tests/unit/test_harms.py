"""What a change ends by the way: a package restarts Docker, or reloads systemd."""

import json

import pytest

from provisioner.node.containers import docker
from provisioner.outcome import Change, Disruption
from provisioner.planning.fleet.drain import harms_at
from provisioner.planning.fleet.work import Running, at_stake
from provisioner.stages.drain import guard
from provisioner.stages.drain.base import DrainContext
from provisioner.stages.drain.session import DrainSession
from provisioner.survey.sections import Container
from tests.unit.pipeline import plan_cases

NOTEBOOK = Container(id="a", name="notebook", space="moby")
TRAINING = Container(id="b", name="train", space="moby", has_gpus=True)


def waited_for(changes, **running):
    harms = harms_at("start", changes, reboots=False)
    return at_stake(Running(**running), harms, pods_drained=False, own_pods=False).containers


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


@pytest.mark.parametrize(
    ("driver", "waits"), [("systemd", [["train"], []]), ("cgroupfs", [[], []])]
)
def test_a_reload_of_systemd_minds_a_container_that_has_started_since(store, driver, waits):
    safe = {"id": "c", "name": "serve", "space": "moby", "has_gpus": True}
    by_cdi = [{"name": "serve", "requests": [{"driver": "cdi"}]}]
    collected = {
        "programs": {"kubelet": True},
        "activity": {"containers": [safe]},
        "docker": {"info": {"ContainersRunning": 1}},
        "engines": {
            "device_links": {"/dev/nvidia0": True},
            "docker": {"cgroup_driver": driver, "containers": by_cdi},
        },
    }
    settings = {"provision_toolkit_version": "1.20.0"}
    case = {"node": "converged", "collected": collected, "settings": settings}
    plan_cases(store, {"gpu01": case}, "apply")
    record = store.load("gpu01")
    assert [each.id for each in record.plan.changes if each.disruption != "none"] == []

    def in_the_way(*containers):
        reach = DrainContext(lambda *_: {"containers": containers}, store, dict, bool)
        looked = guard.guard(record, reach, "start")
        return looked.drain.waits_for.split()[2:]

    assert [in_the_way(safe, TRAINING.model_dump()), in_the_way(safe)] == waits


def test_a_drained_node_does_not_wait_for_the_pods_that_its_reboot_has_made_anew(store):
    settings = {
        "provision_driver_version": "595.91.07",
        "provision_approve": True,
        "provision_reboot": True,
    }
    case = {"node": "converged", "collected": {"processes": ["kubelet"]}, "settings": settings}
    plan_cases(store, {"gpu01": case}, "apply")
    record = store.load("gpu01")
    plugin = {"id": "p", "name": "device-plugin", "space": "k8s.io", "has_gpus": True}
    reach = DrainContext(
        lambda *_: {"containers": [plugin, TRAINING.model_dump()]}, store, dict, bool
    )
    _, stake = DrainSession(record, reach).own_work(
        record.consent.steps.drain, ["new-gpu-containers"]
    )
    assert stake.containers == (TRAINING,)


@pytest.mark.parametrize(
    ("hooks", "found"),
    [({"prestart": [{"path": "/usr/bin/nvidia-container-runtime-hook"}]}, True), ({}, False)],
)
def test_the_hook_is_seen_in_the_spec_of_a_running_container(tmp_path, monkeypatch, hooks, found):
    (tmp_path / "abc").mkdir()
    (tmp_path / "abc/config.json").write_text(json.dumps({"hooks": hooks}))
    monkeypatch.setattr(docker, "BUNDLES", (f"{tmp_path}/absent", str(tmp_path)))
    assert docker._has_hook("abc") is found
