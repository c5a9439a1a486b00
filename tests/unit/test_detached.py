"""Acts that go on by themselves: the node's script in real processes, and the controller's wait."""

import json
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from provisioner.node import files, journal
from provisioner.outcome import State, error
from provisioner.settings.model import Settings
from provisioner.stages import detached, script
from provisioner.stages.diagnosis import step_failure
from provisioner.stages.remote_call import RemoteError

SECRETS = {"{proxy-login}": "ops:hunter22"}
LOST = RemoteError(State.UNREACHABLE, error("node-unreachable", "It cannot be reached.", "Look."))


class Node:
    """Runs the real script, with its folders under a test's."""

    def __init__(self, folder):
        self.folder = folder

    def begin(self, function, arguments):
        text = script.script(function, arguments, SECRETS).decode()
        for place in ("/var/lib/provision", "/run", "/var/tmp"):
            (self.folder / place[1:]).mkdir(parents=True, exist_ok=True)
            text = text.replace(f'\\\\"{place}', f'\\\\"{self.folder}{place}')
        assert f"{self.folder}/var/lib/provision" in text
        process = subprocess.Popen(
            [sys.executable, "-IS", "-"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        process.stdin.write(text.encode())
        process.stdin.close()
        return process

    def __call__(self, function, arguments, limit):
        with self.begin(function, arguments) as process:
            return script.answer(process.stdout.read().decode())

    def left(self):
        return {path.name: path.read_text() for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(detached, "PAUSE", 0)
    monkeypatch.setattr(journal, "FOLDER", f"{tmp_path}/node/var/lib/provision")
    return Node(tmp_path / "node")


def run(call, *acts, undo=(), **settings):
    record = SimpleNamespace(settings=Settings().model_copy(update=settings))
    return detached.run(
        record, call, "Install", detached.operations_of(acts), detached.operations_of(undo)
    )


def until(condition):
    end = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def test_the_first_failure_stops_the_rest_and_is_explained(node, tmp_path):
    fails = {"name": "Unpack", "argv": ["sh", "-c", "echo 'E: no way' >&2; exit 100"]}
    result = run(node, ["echo", "one"], fails, ["touch", f"{tmp_path}/no"], undo=[["echo", "back"]])
    assert (result["failed"], result["stdout"]) == (True, "one\nback")
    assert not (tmp_path / "no").exists()
    assert step_failure("Install", result).message == 'The step "Unpack" failed: E: no way'


@pytest.mark.parametrize(
    ("act", "failed"),
    [
        ({"argv": ["false"], "ok": [0, 1]}, False),
        ({"argv": ["false"], "ok": None}, False),
        ({"argv": ["echo", "built"], "expect": "installed"}, True),
        ({"argv": ["ls", "/absent"], "ok": None, "busy": "absent"}, True),
        (["no-such-program"], True),
    ],
)
def test_what_counts_as_a_failure(node, act, failed):
    assert run(node, act)["failed"] is failed


def test_a_secret_reaches_its_file_and_no_other(node, tmp_path):
    file = {"path": f"{tmp_path}/etc/proxy", "content": "{proxy-login}", "mode": "0600"}
    result = run(node, {"write": [file]}, ["cat", file["path"]])
    assert (tmp_path / "etc/proxy").read_text() == "ops:hunter22"
    assert "hunter22" not in json.dumps([result, node.left()])
    assert os.listdir(tmp_path / "etc") == ["proxy"]
    assert not run(node, {"write": [file]})["changed"]


def test_work_outlives_its_connection_and_is_not_done_twice(node, tmp_path):
    calls, waits = [], "echo >>$0/begun; until [ -e $0/go ]; do sleep 0.01; done; echo done"

    def call(function, arguments, limit):
        calls.append(function.__name__)
        if len(calls) > 1:
            return node(function, arguments, limit)
        with node.begin(function, arguments) as session:
            until((tmp_path / "begun").exists)
            os.killpg(session.pid, signal.SIGKILL)
        assert journal.collect()["run"]["running"]
        (tmp_path / "go").touch()
        raise LOST

    assert run(call, ["sh", "-c", waits, str(tmp_path)])["stdout"] == "done"
    assert (tmp_path / "begun").read_text() == "\n"
    assert list(journal.collect()) == ["verification"]


def test_work_that_was_killed_is_seen_to_be_dead(node):
    result = run(node, ["sh", "-c", "kill -9 $PPID"])
    assert "cut short" in step_failure("Install", result).message
    assert "running" not in journal.collect()["run"]
    assert run(node, ["echo", "again"])["stdout"] == "again"


def test_a_node_that_stays_away_is_given_up():
    def call(*_):
        raise LOST

    with pytest.raises(RemoteError, match="finishes its step by itself"):
        run(call, ["true"], survey_timeout=0)


def test_nothing_is_left_in_an_image(node):
    assert run(node, ["echo", "in"], bright_image="/cm/images/gpu")["stdout"] == "in"
    assert node.left() == {}


def test_a_file_stays_as_it_was_if_it_cannot_be_written_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "pin").write_text("old")
    (tmp_path / ".pin.provision~").write_text("what a power cut left")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="pin cannot be changed: No space"):
        files.apply([{"path": f"{tmp_path}/pin", "content": "new"}])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"pin": "old"}


@pytest.mark.parametrize(
    ("old", "line", "new"),
    [
        (b"A=1\n\xff\nexport A=2\nB=3", {"replaces": "(export )?A="}, b"A=1\n\xff\nA=9\nB=3"),
        (b"#A=1", {"replaces": "A="}, b"#A=1\nA=9\n"),
        (b"A=99\n", {}, b"A=99\nA=9\n"),
        (b"B=1\nA=2\nC=3\n", {"replaces": "A=", "first": True}, b"A=9\nB=1\nC=3\n"),
    ],
)
def test_a_line_leaves_the_rest_of_the_sites_file(tmp_path, old, line, new):
    path = tmp_path / "site.conf"
    path.write_bytes(old)
    path.chmod(0o640)
    lines = [{"path": str(path), "text": "A=9", **line}]
    assert files.apply(lines=lines) == [str(path)]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (new, 0o640)
    assert files.apply(lines=lines) == []
