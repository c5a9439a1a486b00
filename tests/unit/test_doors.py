"""EPEL's package is checked, a proxy's login stays root's, and what runs leave is bounded."""

import base64
import gzip
import http.client
import http.server
import os
import threading
import urllib.parse

import pytest

from provisioner.node import restore_points
from provisioner.node.packages import apt_lists, dnf, managers, own_installs, snapshots
from provisioner.node.packages import sandbox as packages_sandbox
from provisioner.node.platforms import directml
from provisioner.planning.packages import from_bundle
from tests import small_debs, small_rpms
from tests.unit import fake_dnf, nodes
from tests.unit.pipeline import plan_cases

EPEL_KEY = "/etc/pki/rpm-gpg/provision-epel.asc"


def test_epels_package_must_be_signed_with_the_key_that_was_judged(tmp_path, monkeypatch):
    monkeypatch.setattr(dnf.DnfSandbox, "_copy", lambda *_: None)

    def prepared(name, judged=None):
        sandbox = dnf.DnfSandbox(str(tmp_path / name), str(tmp_path / name), (), {}, (), {})
        if judged:
            packages_sandbox.write(sandbox.key_path(EPEL_KEY), judged)
        result = sandbox.prepare({"prepare": ["dnf", "install", package.as_uri()]})["prepare"]
        return result["status"], sandbox

    with small_rpms.signers("epel", "other") as (epel, other):
        files = {"/etc/pki/rpm-gpg/RPM-GPG-KEY-EPEL-9": epel.key.text}
        small_rpms.build(tmp_path, "epel", "9", {"epel-release": ""}, files)
        (package,) = tmp_path.glob("*.rpm")
        assert prepared("unsigned")[0] == 1
        epel.sign(package)
        status, sandbox = prepared("signed")
        assert (status, sandbox.signed_by) == (0, epel.key.text)
        assert prepared("swapped", judged=other.key.text)[0] == 1


@pytest.mark.parametrize("is_epels", [True, False])
def test_that_key_must_be_epels(store, monkeypatch, is_epels):
    rehearsal = fake_dnf.rehearsal

    def with_key(*arguments):
        answer = rehearsal(*arguments)
        return answer | {"keys": answer["keys"] | {EPEL_KEY: {"stdout": nodes.KEY}}}

    monkeypatch.setattr(fake_dnf, "rehearsal", with_key)
    if is_epels:
        monkeypatch.setitem(from_bundle.EPEL_KEYS, "9", nodes.FINGERPRINT)
    settings = {"provision_engine": "none"}
    case = {"node": "rocky", "collected": {"os": {"ID": "rhel"}}, "settings": settings}
    plan_cases(store, {"gpu01": case})
    plan = store.load("gpu01").plan
    if is_epels:
        assert EPEL_KEY in plan.steps.packages.fetch.keyrings
    else:
        assert [each.code for each in plan.findings] == ["repo-key-mismatch"]


class Proxy(http.server.BaseHTTPRequestHandler):
    """Wants the login ann:p@ss. Its tunnel gives a line back, and its error page the request."""

    protocol_version = "HTTP/1.1"

    def answer(self, status, body):
        is_known = self.headers["Proxy-Authorization"] == f"Basic {LOGIN}"
        self.send_response(status if is_known else 407)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        is_missing = self.path.endswith("missing")
        self.answer(*((404, bytes(self.headers)) if is_missing else (200, bytes(300_000))))

    def do_CONNECT(self):
        self.answer(200, b"")
        self.wfile.write(self.rfile.readline())


LOGIN = base64.b64encode(b"ann:p@ss").decode()


def test_pip_gets_through_the_proxy_without_its_login(tmp_path, monkeypatch):
    seen = []

    def pip(user, command, deadline, variables):
        assert "ann" not in str(variables)
        address = urllib.parse.urlsplit(variables["HTTP_PROXY"]).netloc
        connection = http.client.HTTPConnection(address, timeout=20)
        for name in ("wheel", "missing", "wheel"):
            connection.request("GET", f"http://index.example/{name}")
            response = connection.getresponse()
            seen.append((response.status, len(response.read())))
        connection.set_tunnel("index.example", 443)
        connection.connect()
        with connection.sock as tunnel:
            tunnel.sendall(b"hello\n")
            seen.append(tunnel.recv(6))
        return {"status": 1}

    monkeypatch.setattr(directml, "_as", pip)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://ann:p%40ss@127.0.0.1:{server.server_port}"
        environment = {"HTTP_PROXY": url, "HTTPS_PROXY": url}
        try:
            directml.install("user", str(tmp_path), None, [], environment, None)
        finally:
            server.shutdown()
    assert seen == [(200, 300_000), (404, 0), (200, 300_000), b"hello\n"]


def test_a_changes_downloads_leave_apts_cache_but_for_what_a_rollback_needs(tmp_path, monkeypatch):
    cache = tmp_path / "archives"
    cache.mkdir()
    for name in ("docker.io_2", "docker.io_1", "libcuda1_2", "vim_1", "docker.io-doc_1"):
        (cache / f"{name}_amd64.deb").touch()
    now = {"docker.io": "2", "libcuda1": "2", "vim": "1"}
    manifest = {"packages": {"docker.io": "1", "libcuda1": None}, "files": {}}
    monkeypatch.setattr(snapshots, "APT_CACHE", str(cache))
    monkeypatch.setattr(snapshots, "STORE", str(tmp_path / "store"))
    monkeypatch.setattr(snapshots, "installed", lambda: now)
    monkeypatch.setattr(
        snapshots, "adopt", lambda versions: list(versions)
    )  # the store has no room
    monkeypatch.setattr(restore_points, "_load", lambda point: manifest)
    monkeypatch.setattr(restore_points, "_save", lambda *_: None)
    monkeypatch.setattr(restore_points, "save", lambda *_: None)
    restore_points.seal({"points": [{"id": "1"}]}, "1", [], {"libcuda1": "2"})
    left = {name.removesuffix("_amd64.deb") for name in os.listdir(cache)}
    assert left == {"docker.io_1", "libcuda1_2", "vim_1", "docker.io-doc_1"}


def test_own_builds_are_those_that_only_an_added_repository_has_from_another(tmp_path, monkeypatch):
    def write(path, **maintainers):
        stanzas = (
            {"Package": name, "Maintainer": who, "Version": f"1+{who}"}
            for name, who in maintainers.items()
        )
        (tmp_path / path).write_text("\n".join(map(small_debs.text_of, stanzas)))

    for name, path in {"SOURCES": "own-", "STATUS": "status", "SCOPE_PIN": "pin"}.items():
        monkeypatch.setattr(apt_lists, name, f"{tmp_path}/{path}")
    own = dict.fromkeys(("slurm", "unlisted", "nccl", "kubelet"), "Site")
    write("status", zfs="Debian", dkms="Debian", vim="Debian", **own)
    write("m_dists_trixie_contrib_binary-amd64_Packages", slurm="Debian", zfs="Debian")
    write("m_dists_trixie_main_binary-amd64_Packages", dkms="Debian", vim="Other")
    write("cuda_Packages", dkms="NVIDIA", nccl="NVIDIA")
    (tmp_path / "cuda_InRelease").write_text("Origin: NVIDIA\nLabel: NVIDIA CUDA\n")
    write("another_flat_Packages", kubelet="Kubernetes")
    assert apt_lists.own_builds(lists=str(tmp_path)) == []
    (tmp_path / "own-components.sources").write_text("Components: contrib\n")
    (tmp_path / "own-driver.sources").write_text("Suites: ./\n")
    (tmp_path / "pin").write_text("Package: gone unlisted zfs\n\nPackage: *nvidia* vim\n")
    assert apt_lists.own_builds(lists=str(tmp_path)) == ["gone", "nccl", "slurm", "unlisted"]


@pytest.mark.parametrize(
    ("entries", "is_ours"),
    [
        (["ours Install"], True),
        (["ours Install", "theirs Upgrade"], True),
        (["theirs Install", "ours Install Purge"], False),
        (["ours Install", "theirs Purge", "theirs Install"], False),
        ([], False),
    ],
)
def test_apts_history_tells_who_brought_a_service(tmp_path, monkeypatch, entries, is_ours):
    name, text = "nvidia-fabricmanager-580", ""
    for who, *fields in map(str.split, entries):
        option = own_installs.OWN_OPTION if who == "ours" else "-y"
        text += f"\nStart-Date: 2026-01-01\nCommandline: apt-get {option} install\n"
        text += "".join(f"{each}: vim:amd64 (1, automatic), {name}:amd64 (1)\n" for each in fields)
    (tmp_path / "history.log.1.gz").write_bytes(gzip.compress(text.encode()))
    monkeypatch.setattr(own_installs, "APT_HISTORY", f"{tmp_path}/history.log*")
    survey = {"files": {}, "packages": {"stdout": f"{name}\tamd64\t1\tinstalled\tNVIDIA\n"}}
    found = own_installs.collect(survey, managers.Apt().history)
    assert found == (["nvidia-fabricmanager.service"] if is_ours else [])
