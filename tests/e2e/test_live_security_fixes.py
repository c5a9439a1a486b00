"""Nothing that provision holds, limits or leaves running keeps a node from its fixes."""

import json
import time

from tests.e2e import updates
from tests.e2e.test_live_os_updates import FULL_UPGRADE, boots_with_gpus, succeeds, version_of
from tests.e2e.test_live_work import NEW, start


def test_ubuntus_updates_bring_a_later_series_that_the_driver_builds_for(site):
    (node,) = site.boot("bare", os="ubuntu2404")
    settings = ("-e", "provision_engine=none provision_driver_version=580.178.04")
    succeeds(site, "--reboot", *settings)
    assert "nvidia" not in node.run("ls /var/cache/apt/archives").stdout
    updates.publish_debs(node, "hwe", updates.deb_kernel("6.17.2"))
    node.run(FULL_UPGRADE)
    updates.publish_debs(node, "next", updates.deb_kernel("7.3.1", compiles=False))
    node.run(FULL_UPGRADE)
    assert boots_with_gpus(node, "580.178.04") == "6.17.2-1-lab"
    plan = succeeds(site, "plan", *settings)
    assert (plan.states, plan.codes("gpu01")) == ({"gpu01": "ok"}, ["kernel-held-back"]), plan


def test_an_upgrade_restarts_the_services_that_it_leaves_with_the_old_libraries(site, lab):
    (node,) = site.boot("converged")
    start(node, lab, "k8s_exporter", "--gpus all --restart always")  # as a kubelet would
    start(node, lab, "determined-agent", "--gpus all")
    commands = dict.fromkeys(("provision_drain_command", "provision_resume_command"), "/bin/true")
    settings = ("-e", json.dumps({"provision_platforms": []} | commands))
    result = succeeds(site, "--yes", *NEW, *settings)
    assert result.states == {"gpu01": "changed"}, result
    for name in ("k8s_exporter", "determined-agent"):
        assert "GPU 0" in node.run(f"docker exec {name} nvidia-smi -L").stdout


def test_a_stalled_pull_is_given_up_within_two_minutes(site, lab):
    """The registry is on the node, and gives a manifest a byte at a time."""
    (node,) = site.boot("converged")
    node.run("cat >/root/slow.py && systemd-run python3 /root/slow.py", input=SLOW_REGISTRY)
    begun = time.monotonic()
    result = site.provision("verify", "-e", "provision_test_image=127.0.0.1:5999/slow:1")
    (finding,) = (f for f in result.nodes["gpu01"]["findings"] if f["severity"] == "error")
    assert (finding["code"], "stalled" in finding["message"]) == ("test-image-unavailable", True)
    assert time.monotonic() - begun < 180


SLOW_REGISTRY = """
import http.server, time
class Slow(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        size = 0 if self.path == "/v2/" else 600
        self.send_response(200)
        self.send_header("Content-Length", str(size))
        self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
        self.end_headers()
        for _ in range(size):
            self.wfile.write(b" ")
            time.sleep(1)
    def handle(self):
        if self.request.recv(1, 2) != b"\\x16":  # no TLS
            super().handle()
http.server.ThreadingHTTPServer(("127.0.0.1", 5999), Slow).serve_forever()
"""


def test_a_debian_kernel_without_its_headers_metapackage_moves_on_with_it(site):
    (node,) = site.boot("converged")
    meta = node.run("dpkg-query -W -f '${Package}\\n' 'linux-headers-*' | grep -v '[0-9][.]'")
    (name,) = meta.stdout.split()
    updates.publish_debs(node, "dropped", updates.deb_kernel("6.12.25"))
    node.run(f"{FULL_UPGRADE} && dpkg --purge {name} && rm /etc/apt/sources.list.d/dropped.list")
    updates.publish_debs(node, "point", updates.deb_kernel("6.12.30"))
    assert "kernel-install" in succeeds(site).changes("gpu01")
    assert boots_with_gpus(node) == "6.12.30-1-lab"
    assert version_of(node, name).startswith("6.12.30")
    assert succeeds(site, "plan").states == {"gpu01": "ok"}
