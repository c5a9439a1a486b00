"""Pulls, and apt's downloads within a step, are given up once they stall."""

import itertools
import os

import pytest

from provisioner.node import operations
from provisioner.node.containers import runs
from provisioner.node.packages import downloads, lists
from provisioner.stages.diagnosis import FailureLogs, known_causes

SLOW = 'for n in 1 2 3 4 5 6; do head -c 70000 /dev/zero >>"$0.layer"; sleep 0.4; done'


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "STALL", 1.5)
    monkeypatch.setattr(downloads, "METER", downloads.Meter())
    monkeypatch.setattr("provisioner.node.system.PATH", f"{tmp_path}:/usr/bin:/bin")

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return write


@pytest.mark.parametrize(("script", "status"), [("sleep 8", None), (SLOW, 0)])
def test_a_pull_ends_only_if_the_engine_writes_nothing(program, script, status):
    program("podman", f'[ "$1" = pull ] || exit 1\n{script}')
    pull = runs.run_podman("image.example/a", {}, {"environment": {}, "login": None})["pull"]
    assert (pull["status"], downloads.STALLED in pull["stderr"]) == (status, status is None)


def test_a_daemon_whose_file_system_reports_no_writes_has_not_stalled(program, monkeypatch):
    looks = itertools.count(1)
    monkeypatch.setattr(runs, "_writers", lambda _: ["1"])
    monkeypatch.setattr(runs, "read", lambda _: f"wchar: {next(looks) << 23}\nwrite_bytes: 4096\n")
    program("docker", "sleep 3")
    assert runs.watched_pull(["docker", "pull", "image.example/a"])["status"] == 0


@pytest.mark.parametrize("words", [["--quiet", "update"], ["install", "a", "--download-only"]])
def test_apts_download_in_a_step_is_watched(program, tmp_path, monkeypatch, words):
    program("apt-get", "sleep 8")
    monkeypatch.setattr(lists, "apt_folder", lambda name: str(tmp_path))
    monkeypatch.setattr(operations, "MEMORY", str(tmp_path))
    (result,) = operations.perform([{"argv": ["apt-get", *words], "ok": [0, 100]}], [], {})
    assert result["failed"]
    assert [each.code for each in known_causes(result["stderr"], FailureLogs())] == [
        "repo-unreachable"
    ]


def test_the_cache_is_not_walked_each_second(tmp_path, monkeypatch):
    walks, walk = [], os.walk
    monkeypatch.setattr(os, "walk", lambda top: walks.append(top) or walk(top))
    downloads.Meter().run(["sleep", "2.2"], 60, [str(tmp_path)])
    assert len(walks) == 1
