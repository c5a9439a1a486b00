"""A registry that only a proxy reaches, with a private authority and a login for each."""

import base64
import contextlib
import socket
import socketserver
import subprocess
import threading

import pytest
import yaml

from tests.lab import registry, templates
from tests.lab.services import listens
from tests.lab.shell import wait_until

PROXY_LOGIN, REGISTRY_LOGIN = "gate:s3cr%t/k$y", "puller:p@ss w0rd%h"
HTPASSWD = "puller:$2b$04$zeUkbJ/udx8uTPGkGaxHLOJa6RduD0HTKybBwYDPoobC6i4rS6F.q\n"
SECRETS = ("s3cr", "w0rd", base64.b64encode(REGISTRY_LOGIN.encode()).decode())


@pytest.fixture
def private_registry(lab, tmp_path_factory):
    """The lab's images, on a port of the loopback address, which no node can reach."""
    folder = tmp_path_factory.mktemp("registry")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    registry.make_certificates(folder, lab.services.address)
    (folder / "htpasswd").write_text(HTPASSWD)
    (folder / "storage").symlink_to(lab.services.folder / "storage")
    (folder / "config.yml").write_text(
        templates.text("host/registry.yml", FOLDER=folder, ADDRESS=f"127.0.0.1:{port}")
        + f"auth: {{htpasswd: {{realm: lab, path: {folder}/htpasswd}}}}\n"
    )
    command = (lab.image.tools / "docker-registry", "serve", folder / "config.yml")
    with subprocess.Popen(command, env={}, stdout=subprocess.DEVNULL) as server:
        try:
            assert wait_until(lambda: listens("127.0.0.1", port), 20)
            yield port, folder / "ca.crt"
        finally:
            server.terminate()


def relay(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def proxy(lab, private_registry):
    """On the bridge. Every tunnel leads to that registry."""

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(lambda: self.rfile.readline().strip(), b""))
            if base64.b64encode(PROXY_LOGIN.encode()) not in head:
                self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
                return
            with socket.create_connection(("127.0.0.1", private_registry[0])) as upstream:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=relay, args=(upstream, self.request), daemon=True).start()
                relay(self.request, upstream)

    with socketserver.ThreadingTCPServer((lab.services.address, 0), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{lab.services.address}:{server.server_address[1]}"
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "holder"),
    [
        ("docker", "/etc/systemd/system/docker.service.d/provision-proxy.env"),
        ("containerd", "/etc/systemd/system/containerd.service.d/provision-proxy.env"),
        ("podman", "/root/.config/containers/containers.conf.d/provision-proxy.conf"),
    ],
)
def test_a_pull_takes_the_proxy_and_leaves_no_secret(
    site, lab, private_registry, proxy, engine, holder
):
    (node,) = site.boot("converged")
    if engine == "podman":
        node.run("apt-get install -qy --no-install-recommends podman")
    port, authority = private_registry
    settings = {
        "provision_engine": engine,
        "provision_test_image": f"{lab.services.address}:{port}/lab/busybox:1",
        "provision_proxy": proxy,
        "provision_proxy_login": PROXY_LOGIN,
        "provision_ca_certificate": str(authority),
    }
    variables = site.folder / "settings.yml"

    variables.write_text(yaml.safe_dump(settings))
    refused = site.provision("-vvv", "-e", f"@{variables}")
    assert refused.codes("gpu01") == ["test-image-unavailable"], refused
    assert "provision_registry_login" in refused.nodes["gpu01"]["findings"][0]["fix"], refused

    variables.write_text(yaml.safe_dump(settings | {"provision_registry_login": REGISTRY_LOGIN}))
    pulled = site.provision("-vvv", "-e", f"@{variables}")
    assert (pulled.states, pulled.codes("gpu01")) == ({"gpu01": "ok"}, []), pulled

    variables.unlink()
    logs = [path.read_text() for path in site.folder.rglob("*.log")]
    assert logs
    texts = (*logs, repr(refused), repr(pulled), node.run("journalctl; systemctl show '*'").stdout)
    assert [secret for secret in SECRETS if any(secret in text for text in texts)] == []
    holders = node.run(
        "grep -rlsF -D skip -f - /etc /root /run /tmp /var/tmp /var/log | xargs stat -c '%a %n'",
        input="\n".join(SECRETS),
    )
    expected = {"600 /etc/apt/apt.conf.d/99provision-proxy", f"600 {holder}"}
    assert set(holders.stdout.splitlines()) == expected
