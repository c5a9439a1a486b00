"""What is downloaded before a node is drained, the lists that a run keeps, and a step's wait."""

import os
import time

import pytest

from provisioner.node.packages import installed, lists, managers
from provisioner.outcome import State
from provisioner.stages import detached, fetch
from provisioner.stages.lock_owner import new_owner
from provisioner.stages.remote_call import RemoteError
from tests.unit.pipeline import plan_cases

KEPT = "/var/tmp/provision-lists-1"
RHEL8 = {
    "node": "rocky",
    "settings": {"provision_engine": "none"},
    "collected": {
        "os": {"ID": "rhel", "VERSION_ID": "8.10"},
        "site": {"python_version": [3, 6]},
    },
}


def planned(store, case, mode="apply"):
    plan_cases(store, {"gpu01": case}, mode)
    return store.load("gpu01").model_copy(update={"lists": KEPT, "owner": new_owner(os.getpid())})


def fetched(record, **downloads):
    asked = {}

    def call(function, arguments, limit):
        asked.update(arguments["arguments"])
        return {"answer": {"first": None, "downloads": downloads}}

    return fetch.fetch(record, call, None), asked


def test_apt_installs_from_the_lists_that_it_downloaded_by(store):
    record, asked = fetched(planned(store, {}))
    step = record.consent.steps.packages
    assert "nvidia-driver-cuda" in asked["packages"]["commands"]["install"]
    assert "update" not in step.refresh
    (install,) = step.commands
    assert install[1] == "--option=Provision=true"
    assert f"--option=Dir::State::Lists={KEPT}/lists" in install
    assert not fetch.is_due(record)


def test_dnf_needs_no_network_afterwards_for_python_or_epel(store):
    record, asked = fetched(planned(store, RHEL8))
    step = record.consent.steps.packages
    assert list(asked["packages"]["commands"]) == ["python", "prepare", "install"]
    assert step.preflight is None
    assert [argv[-1] for argv in step.commands[:2]] == ["python3.12", lists.release_of(KEPT)]
    fetching = [argv for argv in step.commands if argv[0] != "sed"]
    assert all("--setopt=*.metadata_expire=-1" in argv for argv in fetching)


def test_a_download_that_fails_blocks_the_node(store):
    failure = {"status": 100, "stderr": "E: Failed to fetch libcuda1.deb  404  Not Found"}
    with pytest.raises(RemoteError, match=r"Fetch the packages.*404") as raised:
        fetched(planned(store, {}), install=failure)
    assert raised.value.state is State.BLOCKED


def test_a_plan_alone_keeps_no_lists(store):
    record = planned(store, {}, "plan")
    assert fetch.lists_of(record, {}) is None
    assert fetch.lists_of(record, {fetch.VARIABLE: "1"}) == KEPT


def test_lists_are_reused_only_for_the_same_repositories_and_while_fresh(tmp_path):
    lists.remember(str(tmp_path), "these", {"update": 1})
    assert lists.recall(str(tmp_path), "these", 60) == {"update": 1}
    assert lists.recall(str(tmp_path), "others", 60) is None
    os.utime(tmp_path / "refresh.json", (0, time.time() - 61))
    assert lists.recall(str(tmp_path), "these", 60) is None


def test_lists_are_fetched_anew_once_a_repository_goes_round_the_proxy():
    direct = {"path": "/etc/yum.repos.d/epel.repo", "section": "epel", "key": "proxy", "value": ""}
    first = lists.mark({}, {}, {"install": ["dnf", "install", "dkms"]}, [])
    assert lists.mark({}, {}, {"install": ["dnf", "install", "dkms-3"]}, []) == first
    assert lists.mark({}, {}, {"install": ["dnf", "install", "dkms"]}, [direct]) != first


def test_only_the_holder_of_the_lock_removes_another_runs_lists(tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "PREFIX", f"{tmp_path}/")
    monkeypatch.setattr(lists.downloads, "expire", lambda: None)  # not this machine's
    for name in ("own", "other", "old"):
        (tmp_path / name).mkdir()
    os.utime(tmp_path / "old", (0, 0))
    lists.tidy(f"{tmp_path}/own", alone=False)
    assert os.listdir(tmp_path) == ["other"]
    lists.tidy(f"{tmp_path}/own", alone=True)
    assert os.listdir(tmp_path) == []


def test_a_lock_of_dnfs_from_before_a_power_cut_has_no_holder(tmp_path, monkeypatch):
    lock = tmp_path / "rpmdb_lock.pid"
    monkeypatch.setattr(type(managers.current()), "pid_files", (str(lock),))
    lock.write_text(str(os.getpid()))
    installed.drop_stale_locks()
    assert f"process {os.getpid()}" in installed.lock_holder("")
    os.utime(lock, (0, 1000))
    assert installed.lock_holder("") is None
    installed.drop_stale_locks()
    assert not lock.exists()


@pytest.mark.parametrize(("seconds", "surveys"), [(60, True), (0, False)])
def test_a_node_is_surveyed_again_once_the_earlier_step_has_ended(store, seconds, surveys):
    going = {"run": {"format": 1, "title": "Install the packages", "running": True}}
    record, states = planned(store, {"collected": {"journal": going}}), ["lost", "running"]
    after = detached.outwait(
        record,
        lambda *_: {"state": states.pop()},
        seconds,
        lambda: False,
        lambda waited: waited.changed(python="surveyed"),
    )
    assert (after.python == "surveyed", not states) == (surveys, surveys)
    assert [note.code for note in after.notes] == ["step-in-progress"] * surveys
