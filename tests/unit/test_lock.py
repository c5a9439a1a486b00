import json
import os
import subprocess
from pathlib import Path

import pytest

from provisioner.node import journal
from provisioner.stages import lock
from provisioner.stages.lock_owner import new_owner
from provisioner.stages.remote_call import RemoteError
from tests.unit.pipeline import plan_cases

# Written by another controller, in the first format.
ELSEWHERE = json.loads((Path(__file__).parent / "journals/lock-1.json").read_text())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "FOLDER", str(tmp_path / "provision"))
    monkeypatch.setattr(lock, "PATH", journal.path_of("lock"))
    return tmp_path / "provision"


@pytest.fixture
def run(store):
    plan_cases(store, {"gpu01": {"node": "converged"}}, "apply")
    return lambda user, pid=None: store.load("gpu01").changed(
        owner=new_owner(pid or os.getpid(), user)
    )


def call(function, arguments, __):
    return json.loads(json.dumps(function(**arguments)))


def refusal(record):
    with pytest.raises(RemoteError) as failure:
        lock.take(record, call)
    return failure.value.finding


def test_a_second_operator_is_refused_by_name_until_the_first_is_done(run, folder):
    first, second = lock.take(run("first"), call), run("second")
    assert refusal(second).message.startswith("first@")
    lock.free(second, call)
    assert refusal(second).code == "node-locked"
    lock.free(first, call)
    assert not folder.exists()
    assert lock.take(second, call).locked


def test_the_lock_of_a_run_that_died_on_this_controller_is_free_at_once(run):
    with subprocess.Popen(["sleep", "60"]) as process:
        lock.take(run("first", process.pid), call)
        assert refusal(run("second")).code == "node-locked"
        process.kill()
    assert lock.take(run("second"), call).locked


def test_that_of_another_controller_is_free_when_its_lease_has_run_out(run):
    journal.save("lock", ELSEWHERE)
    assert "frees itself in 30 minutes" in refusal(run("second")).fix
    os.utime(lock.PATH, (0, os.stat(lock.PATH).st_mtime - 1801))
    assert lock.take(run("second"), call).locked


@pytest.mark.parametrize("text", [json.dumps(ELSEWHERE | {"format": 2}), "{", "[]"])
def test_a_lock_that_cannot_be_read_is_left_alone(run, folder, text):
    folder.mkdir()
    Path(lock.PATH).write_text(text)
    assert refusal(run("second")).code == "journal-unreadable"
    assert Path(lock.PATH).read_text() == text


def test_a_node_that_cannot_keep_a_journal_is_refused(run, folder):
    folder.touch()
    assert refusal(run("first")).code == "journal-unwritable"


def test_each_visit_renews_the_lease_and_none_runs_once_the_lock_is_gone(run):
    def visit():
        command = lock.renewal(record) + "echo visited"
        return subprocess.check_output(command, shell=True, text=True, input="").strip()

    record = lock.take(run("first"), call)
    os.utime(lock.PATH, (0, 0))
    assert (visit(), journal.collect()["lock"]["age"] < 60) == ("visited", True)
    journal.save("lock", ELSEWHERE)
    assert visit() == lock.LOST


def test_what_a_dead_run_left_in_the_journal_goes_though_nothing_is_to_change(run, folder):
    record = run("second")
    assert not lock.is_left_over(record)
    record = record.changed(facts=record.facts.model_copy(update={"journal": {"lock": ELSEWHERE}}))
    assert lock.is_left_over(record)
    assert not lock.is_left_over(record.changed(mode="verify"))
    journal.save("run", {"format": 1, "id": "0", "title": "Restart Docker"})
    lock.free(lock.take(record, call), call)
    assert not folder.exists()


def test_plan_only_warns_of_a_lock(run):
    record = run("second")
    record = record.changed(facts=record.facts.model_copy(update={"journal": {"lock": ELSEWHERE}}))
    (note,) = lock.heed(record.changed(mode="plan")).notes
    assert (note.code, note.severity) == ("node-locked", "warning")
    with pytest.raises(RemoteError, match=r"ops@admin\.example is changing"):
        lock.heed(record)
