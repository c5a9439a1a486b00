"""Two names for one machine."""

import csv
import io
import os

import pytest

from provisioner.node import journal, machine
from provisioner.stages import lock
from provisioner.stages.lock_owner import new_owner
from tests.unit.pipeline import plan_cases
from tests.unit.test_lock import call, refusal

SAME_ADDRESS = "name,ip\ngpu01,192.0.2.1\ngpu02,192.0.2.1\ngpu03,192.0.2.3\n"


@pytest.mark.parametrize("mode", ["plan", "apply", "verify"])
def test_both_names_are_blocked_and_no_other(store, mode):
    rows = csv.DictReader(io.StringIO(SAME_ADDRESS))
    plan_cases(store, {row["name"]: {"collected": {"identity": row["ip"]}} for row in rows}, mode)
    blocked = {each.name: each for each in store if each.outcome.state == "blocked"}
    assert set(blocked) == {"gpu01", "gpu02"}
    for each in blocked.values():
        (finding,) = each.outcome.findings
        assert (finding.code, each.final, each.outcome.changes) == ("same-machine", True, ())
        assert finding.message == "gpu01 and gpu02 are one machine."


def test_the_lock_refuses_a_second_name_in_the_same_run(store, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "FOLDER", str(tmp_path / "provision"))
    plan_cases(store, {"gpu01": {}, "gpu02": {}}, "apply")
    owner = new_owner(os.getpid())
    first, second = (
        store.load(name).model_copy(update={"owner": owner}) for name in ("gpu01", "gpu02")
    )
    assert lock.take(lock.take(first, call), call).locked
    assert refusal(second).message == "gpu01 and gpu02 are one machine."


def test_a_machine_is_told_by_its_boot_and_its_root(monkeypatch, tmp_path):
    here = machine.identity()
    assert machine.identity() == here
    with monkeypatch.context() as clone:
        clone.setattr(machine, "read", lambda _: "another boot")
        assert machine.identity() != here
    image = tmp_path.stat()
    with monkeypatch.context() as chroot:
        chroot.setattr(os, "stat", lambda _: image)
        inside = machine.identity()
    assert inside != here


def test_a_static_pod_counts_though_its_process_is_down(monkeypatch, tmp_path):
    (tmp_path / "etcd.yaml").touch()
    monkeypatch.setattr(machine, "STATIC_PODS", (str(tmp_path),))
    monkeypatch.setattr(machine, "pids", lambda: ["slurmd", "slurmctld", "k3s-agent"])
    monkeypatch.setattr(machine, "process_name", str)
    assert machine.control_plane() == ["etcd", "slurmctld"]
