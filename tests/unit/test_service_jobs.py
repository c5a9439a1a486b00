"""A job that runs as an enabled service is waited for."""

import os
import subprocess
import sys

import pytest

from provisioner.node import activity
from provisioner.survey.activity import parse_activity
from provisioner.survey.sections import RawActivity


def work_of(name="solve", origin="boot", **more):
    unit = f"{name}.service"
    process = {"pid": "7", "name": name, "cgroup": f"/system.slice/{unit}"}
    raw = RawActivity.model_validate({"processes": [process], "units": {unit: origin}} | more)
    return [(each.kind, each.title) for each in parse_activity(raw).work]


@pytest.mark.parametrize(
    ("name", "scope", "is_work"),
    [
        ("sleep", "provision-run-9", False),
        ("sleep", "run-u4", True),
        ("cp", "provision-run-9", True),
    ],
)
def test_the_timer_that_dkms_leaves_in_a_step_is_no_job(name, scope, is_work):
    process = {"pid": "7", "name": name, "cgroup": f"/system.slice/{scope}.scope"}
    assert bool(parse_activity(RawActivity(processes=[process])).work) == is_work


def test_a_unit_that_runs_to_completion_is_a_job():
    assert work_of(origin="once") == [("job", "the process solve of root (pid 7)")]


@pytest.mark.parametrize(
    ("name", "cores", "work"),
    [
        ("solve", 0.9, [("job", "the service solve, which is computing")]),
        ("solve", 0.1, [("service", "the service solve")]),
        ("postgres", 8, [("service", "the service postgres")]),
        ("kubelet", 8, []),
    ],
)
def test_a_service_that_computes_is_a_job_unless_it_is_a_known_server(name, cores, work):
    assert work_of(name, load={f"{name}.service": cores}) == work


@pytest.mark.parametrize(
    ("own", "drop_in", "state", "origin"),
    [
        ("Type=oneshot", "", "activating", "once"),
        ("Type=simple", "Type = oneshot", "activating", "once"),
        ("Type=oneshot", "", "active", "boot"),  # it has started a daemon, and remains
        ("Type=oneshot", "Type=notify", "activating", "boot"),
        ("RuntimeMaxSec=2h", "", "active", "once"),
        ("RuntimeMaxSec=2h\nRestart=always", "", "active", "boot"),
        ("Restart=on-failure", "", "active", "boot"),
    ],
)
def test_what_runs_to_completion(tmp_path, monkeypatch, own, drop_in, state, origin):
    (tmp_path / "job@.service.d").mkdir()
    (tmp_path / "job@.service").write_text(f"[Service]\n{own}\n")
    (tmp_path / "job@.service.d/site.conf").write_text(f"[Service]\n{drop_in}\n")
    monkeypatch.setattr(activity.units, "FOLDERS", (str(tmp_path),))
    monkeypatch.setattr(activity.units, "run", lambda _: {"stdout": f"{state}\n"})
    assert activity._origin("job@3.service") == origin


@pytest.mark.parametrize(("program", "computes"), [("while 1: pass", True), ("input()", False)])
def test_a_process_is_watched(monkeypatch, program, computes):
    argv = [sys.executable, "-uc", f"print()\n{program}"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            monkeypatch.setattr(os, "getpid", lambda: 0)  # or it would count as the script's own
            monkeypatch.setattr(activity, "pids", lambda: [str(job.pid)])
            monkeypatch.setattr(activity, "_cgroup", lambda _: "/system.slice/solve.service")
            monkeypatch.setattr(activity, "_inhibitors", list)
            raw = RawActivity.model_validate(activity.collect(watch=0.3))
        finally:
            job.kill()
    assert [each.kind for each in parse_activity(raw).work] == ["job" if computes else "service"]
