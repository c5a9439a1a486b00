"""A run that is cut short while one node passes a download to another."""

import functools
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.command import BIN, environment
from tests.e2e.test_live_sharing import LEFT, VERSIONS, with_old_tool
from tests.lab.shell import wait_until

UPDATE = ("--yes", "--reboot", "-e", "provision_os_update=true provision_survey_timeout=60")
ALONE = ("-e", '{"provision_platforms": []}')
CACHE = "var/cache/apt/archives"


class Mirror(SimpleHTTPRequestHandler):
    """The first node to ask for a package gets half of it, and the rest once the cut is made."""

    def copyfile(self, source, outputfile):
        if self.path.endswith(".deb") and not self.server.sender:
            self.server.sender = self.client_address[0]
            whole = source.read()
            outputfile.write(whole[: len(whole) // 2])
            self.server.was_cut.wait()
            source.seek(len(whole) // 2)
        super().copyfile(source, outputfile)


@pytest.fixture
def mirror(site):
    handler = functools.partial(Mirror, directory=site.folder / "debs")
    with ThreadingHTTPServer((site.lab.network.address, 0), handler) as server:
        server.sender, server.was_cut = None, threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.was_cut.set()
        server.shutdown()


def version_on(node):
    return node.run("dpkg-query --show --showformat '${Version}' site-tool").stdout


def has_a_part(node):
    return any((node.disk.root / CACHE).glob("site-tool*.partial"))


@pytest.mark.parametrize("cut", ["controller", "power"])
def test_the_same_command_finishes_a_shared_download_that_was_cut(site, mirror, cut):
    nodes = site.boot("converged", "converged")
    url = "http://{}:{}".format(*mirror.server_address)
    _, update = with_old_tool(nodes, site.folder / "debs", url)
    argv = [BIN / "provision", "-i", "lab", *UPDATE, *ALONE]
    options = {"cwd": site.folder, "env": environment(site.folder), "stdin": subprocess.DEVNULL}
    with subprocess.Popen(argv, **options) as run:
        wait_until(lambda: run.poll() is not None or any(map(has_a_part, nodes)), 600)
        taker, sender = sorted(nodes, key=lambda node: node.address == mirror.sender)
        assert (has_a_part(taker), has_a_part(sender)) == (True, False)
        (run.kill if cut == "controller" else sender.power_off)()
        mirror.was_cut.set()
    if cut == "power":
        assert run.returncode == 1
        if taker is nodes[0]:
            assert version_on(taker) == VERSIONS[1]
        else:  # the rollout has stopped at its canary, but the download has gone on without it
            whole = (site.folder / "debs" / update.filename).stat().st_size
            assert (taker.disk.root / CACHE / update.filename).stat().st_size == whole
        sender.power_on()
    assert version_on(sender) == VERSIONS[0]

    again = site.provision(*UPDATE, *ALONE)
    assert (again.status, again.states[sender.name]) == (0, "changed"), again
    for node in nodes:
        assert (version_on(node), node.run(LEFT, check=False).stdout) == (VERSIONS[1], "")
