"""A mirror that stalls, and a clock that is wrong."""

import signal
import subprocess
import time

from tests.command import BIN, environment
from tests.e2e import probes

# On the node: the lab's repositories, except that a package never arrives.
MIRROR = """
import http.server, sys, time, urllib.request
class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.endswith((".deb", ".rpm")):
            head = urllib.request.Request(sys.argv[1] + self.path, method="HEAD")
            size = urllib.request.urlopen(head).headers["Content-Length"]
            self.send_response(200)
            self.send_header("Content-Length", size)
            self.end_headers()
            while self.wfile.write(b"!"):
                time.sleep(5)
        self.send_response(302)
        self.send_header("Location", sys.argv[1] + self.path)
        self.send_header("Content-Length", "0")
        self.end_headers()
http.server.ThreadingHTTPServer(("127.0.0.1", 8099), Mirror).serve_forever()
"""
STALLING = (
    *("-e", "provision_driver_repo_url=http://127.0.0.1:8099/cuda/{dist}/{arch}"),
    *("-e", """{"provision_platforms": [], "provision_background_services": ["python3"]}"""),
)
DOWNLOADING = "grep -lsx -e apt-get -e dnf /proc/[0-9]*/comm"


def stalling(site, os):
    (node,) = site.boot("bare", os=os)
    node.run("cat >/opt/mirror.py", input=MIRROR)
    node.run(f"systemd-run python3 /opt/mirror.py {site.lab.services.repo_url}")
    return node


def begun(site):
    return subprocess.Popen(
        [BIN / "provision", "-i", "lab", "--reboot", *STALLING],
        cwd=site.folder,
        env=environment(site.folder),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_a_stall_is_shown_and_given_up_within_two_minutes(site):
    nodes = [stalling(site, os) for os in ("debian13", "rocky9")]
    grew, ended, last = {}, {}, {}
    with begun(site) as run:
        for line in run.stdout:
            name, _, words = line.strip().partition(": ")
            if words.startswith(("Downloading", "Waiting for the d")) and words != last.get(name):
                grew[name], last[name] = time.monotonic(), words
            elif words == "blocked":
                ended[name] = time.monotonic()
            last["all"] = last.get("all", "") + line
    assert run.returncode == 1
    assert "the download has stalled" in last["all"], last["all"]
    for node in nodes:
        assert ended[node.name] - grew[node.name] < 120, last["all"]
        assert not node.run(DOWNLOADING, check=False).stdout


def test_the_first_ctrl_c_ends_a_download(site):
    node = stalling(site, "debian13")
    with begun(site) as run:
        assert any(": Downloading" in line for line in run.stdout)
        run.send_signal(signal.SIGINT)
        said = run.communicate(timeout=60)[0]
    assert "[interrupted]" in said, said
    assert not node.run(DOWNLOADING, check=False).stdout
    assert node.run("test -e /var/lib/provision/lock.json", check=False).returncode == 1


def test_a_wrong_clock_is_not_blamed_on_the_route(site):
    (node,) = site.boot("bare")
    node.run("apt-get update && apt-get install -y libfaketime")
    node.run(
        "echo -30d >/etc/faketimerc; ls /usr/lib/*/faketime/libfaketime.so.1 >/etc/ld.so.preload"
    )
    before = probes.boot_id(node)
    run = site.provision("--reboot")
    assert (run.states[node.name], set(run.codes(node.name))) == ("blocked", {"clock-wrong"}), run
    assert "43,200 minutes behind" in run.nodes[node.name]["findings"][0]["message"]
    assert probes.boot_id(node) == before
