"""A node's downloads: they show progress, can be stopped, and are given up once they stall."""

import contextlib
import http.server
import os
import threading
import time

import pytest

from provisioner.node import detached
from provisioner.node import fetch as node_fetch
from provisioner.node.packages import downloads
from tests.unit.test_detached import Node

MB = 1_000_000


@pytest.fixture
def meter(monkeypatch):
    monkeypatch.setattr(downloads, "STALL", 1.5)
    monkeypatch.setattr(downloads, "METER", downloads.Meter())
    return downloads.METER


class Mirror(http.server.BaseHTTPRequestHandler):
    """Sends a megabyte, and then a byte now and then until `released` is set."""

    released = threading.Event()

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(2 * MB))
        self.end_headers()
        with contextlib.suppress(OSError):
            sent = self.wfile.write(bytes(MB))
            while not self.released.wait(0.1) and sent < MB + 600:
                sent += self.wfile.write(b"\0")
            self.wfile.write(bytes(2 * MB - sent))


@pytest.fixture
def url():
    Mirror.released.clear()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/driver.run"
        Mirror.released.set()
        server.shutdown()


def test_a_command_that_brings_nothing_is_ended_and_the_next_gets_no_time_of_its_own(
    meter, tmp_path
):
    started = time.monotonic()
    for _ in range(3):
        result = meter.run(["sleep", "60"], 3600, [str(tmp_path)])
        assert result["status"] is None
        assert downloads.STALLED in result["stderr"]
    assert time.monotonic() - started < 6


def test_a_slow_download_goes_on(meter, tmp_path):
    script = 'for n in 1 2 3 4 5 6 7 8; do head -c 70000 /dev/zero >>"$0/deb"; sleep 0.4; done'
    assert meter.run(["sh", "-c", script, str(tmp_path)], 60, [str(tmp_path)])["status"] == 0


def test_a_trickle_is_a_stall(meter, tmp_path, url):
    result = downloads.fetch(url, f"{tmp_path}/file", {"direct": ["127.0.0.1"]})
    assert downloads.STALLED in result["stderr"]


def following(node, url, id):
    runfile = {"url": url, "path": f"{node.folder}/{id}/driver.run", "checksums": []}
    first = {"lock_timeout": 0, "runfile": runfile, "edits": [], "python": []}
    arguments = {"first": first | {"route": {"direct": ["127.0.0.1"]}}, "packages": None}
    arguments |= {"kept": None, "earlier": {}, "peers": None}
    given = {"id": id, "seconds": 1, "name": "fetch", "arguments": arguments}
    return lambda: node(node_fetch.follow, given, 60)


def once(ask, is_ready):
    return next(answer for answer in (ask() for _ in range(30)) if is_ready(answer))


def is_open(path):
    links = (f"/proc/{pid}/fd" for pid in os.listdir("/proc") if pid.isdigit())
    for folder in links:
        with contextlib.suppress(OSError):
            if any(os.readlink(f"{folder}/{fd}") == str(path) for fd in os.listdir(folder)):
                return True
    return False


def test_a_download_shows_its_progress_and_leaves_nothing(tmp_path, url):
    node = Node(tmp_path)
    follow = following(node, url, "a")
    assert "answer" not in once(follow, lambda each: each["received"] >= MB)
    Mirror.released.set()
    ending = once(follow, lambda each: "answer" in each)
    assert (ending["received"], ending["answer"]["first"]["download"]["status"]) == (2 * MB, 0)
    assert node.left() == {}


def test_a_download_ends_when_it_is_stopped_or_a_later_run_takes_its_place(tmp_path, url):
    node = Node(tmp_path)
    for id in "ab":
        once(following(node, url, id), lambda each: each["received"] >= MB)
    assert [is_open(tmp_path / id / "driver.run") for id in "ab"] == [False, True]
    node(detached.stop_download, {"seconds": 10}, 60)
    assert not is_open(tmp_path / "b/driver.run")
