"""The node's side of a rollback, in a folder that stands for /var/lib/provision."""

import os
import shutil
from pathlib import Path

import pytest

from provisioner.node import journal, restore_points
from provisioner.node.packages import managers, snapshots

STORED = Path(__file__).parent / "stored"
ENTRY = {"format": 1, "points": [{"id": "1"}]}
EMPTY = {"format": 1, "points": []}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    home, versions = tmp_path / "provision", {"libcuda1": "595.71.05-1"}
    monkeypatch.setattr(journal, "FOLDER", str(home))
    monkeypatch.setattr(restore_points, "POINTS", f"{home}/rollback")
    monkeypatch.setattr(restore_points, "REPLACED", f"{home}/replaced")
    monkeypatch.setattr(snapshots, "STORE", f"{home}/packages")
    monkeypatch.setattr(snapshots, "installed", versions.copy)
    monkeypatch.setattr(managers, "current", managers.Apt)
    umask = os.umask(0o022)
    yield versions
    os.umask(umask)


def change(action, **arguments):
    assert restore_points.change(action, arguments) == {}


def mark(*paths, names=(), links=()):
    files = {"paths": list(map(str, paths)), "links": list(map(str, links))}
    change("mark", entry=ENTRY, point="1", names=names, configured="$^", arriving={}, **files)


def seal():
    change("seal", entry=ENTRY, point="1", runfiles=[], if_empty=EMPTY)


def test_files_get_back_their_content_and_mode_and_edits_are_put_aside(installed, tmp_path):
    old, new, same, link = (tmp_path / name for name in ("old", "new", "same", "link"))
    old.write_text("secret")
    old.chmod(0o640)
    same.write_text("untouched")
    mark(old, new, same, links=[link])
    old.write_text("changed")
    old.chmod(0o644)
    new.write_text("added")
    link.symlink_to(new)
    seal()
    old.write_text("edited")
    same.write_text("the operator's own")

    seen = restore_points.look("1", None)
    edited = {Path(path).name: each["edited"] for path, each in seen["files"].items()}
    assert edited == {"old": True, "new": False, "link": False}
    assert "secret" not in str(seen)

    for _ in range(2):
        change("restore", point="1", commands=[])
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("secret", 0o640)
    assert (new.exists(), link.is_symlink(), same.read_text()) == (
        False,
        False,
        "the operator's own",
    )
    assert Path(f"{restore_points.REPLACED}/1{old}").read_text() == "edited"
    assert [path for path in Path(journal.FOLDER).rglob("*") if path.stat().st_mode & 0o077] == []


def test_a_change_that_is_taken_up_again_keeps_its_first_state(installed, tmp_path):
    file = tmp_path / "pin"
    file.write_text("first")
    mark(file, names=["libcuda1"])
    file.write_text("second")
    installed["libcuda1"] = "595.91.07-1"
    mark(file, names=["libcuda1", "nvidia-firmware"])
    installed["nvidia-firmware"] = "595.91.07-1"
    seal()
    before = {
        name: each["before"] for name, each in restore_points.look("1", None)["packages"].items()
    }
    assert before == {"libcuda1": "595.71.05-1", "nvidia-firmware": None}
    change("restore", point="1", commands=[])
    assert file.read_text() == "first"


def test_a_change_that_leaves_no_trace_leaves_no_point(installed, tmp_path):
    mark(tmp_path / "never-written", names=["libcuda1"])
    seal()
    assert (journal.load("rollback"), os.listdir(restore_points.POINTS)) == (EMPTY, [])


def test_the_log_of_a_failed_build_outlasts_the_way_back(installed, tmp_path, monkeypatch):
    log = tmp_path / "make.log"
    log.write_text("error: no such symbol")
    monkeypatch.setattr(restore_points, "BUILD_LOGS", str(log))
    mark()
    change("seal", entry={"points": [{"id": "1", "state": "returning"}]}, point="1", runfiles=[])
    assert Path(f"{restore_points.REPLACED}/1{log}").read_text() == "error: no such symbol"


def test_only_packages_that_nothing_needs_are_deleted(installed):
    mark(names=["libcuda1"])
    installed["libcuda1"] = "595.91.07-1"
    names = [f"libcuda1@{each}-1.deb" for each in ("590.48.01", "595.71.05", "595.91.07")]
    for name in (*names, "from-the-operator.deb"):
        Path(snapshots.STORE, name).touch()
    seal()
    assert sorted(os.listdir(snapshots.STORE)) == ["from-the-operator.deb", *names[1:]]


def test_a_manifest_of_format_1_opens_and_a_newer_one_does_not(installed):
    manifest = Path(restore_points.POINTS, "1/manifest.json")
    manifest.parent.mkdir(parents=True)
    shutil.copy(STORED / "restore-point-1.json", manifest)
    seen = restore_points.look("1", None)
    assert seen["packages"]["libcuda1"]["before"] == "590.48.01-1"
    assert seen["files"]["/nowhere.example/daemon.json"]["lost"]
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 2'))
    assert "newer release" in restore_points.look("1", None)["failure"]


def test_only_the_newest_copies_of_replaced_files_stay(installed):
    for day in range(10, 35):
        os.makedirs(f"{restore_points.REPLACED}/202601{day}/etc")
    change("save", entry=EMPTY, runfiles=[])
    assert sorted(os.listdir(restore_points.REPLACED)) == [f"202601{day}" for day in range(15, 35)]
