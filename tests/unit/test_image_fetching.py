"""The real skopeo, at a registry on the loopback address."""

import base64
import contextlib
import gzip
import ssl
import subprocess

import pytest

from provisioner.builder import images as builder_images
from provisioner.builder.context import BuildContext
from provisioner.builder.downloads import Downloads
from provisioner.builder.images import fetch_image
from provisioner.builder.urls import RepoMap
from provisioner.bundle.progress import Reporter
from provisioner.errors import InputError
from tests.lab.registry import make_certificates
from tests.unit.registry import OCI, Registry, digest, layer, zstd

LOGIN = "puller:p@ss w0rd"


class Tally(Reporter):
    @contextlib.contextmanager
    def transfer(self, title, total):
        self.total, self.counts = total, []
        yield self.counts.append


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def context(tmp_path, registry):
    cache, reporter = tmp_path / "a:cache", Tally()
    places = (registry.host, "registry.example", "docker.io")
    pairs = RepoMap.parse(f"{place}=http://{registry.host}" for place in places)
    return BuildContext(tmp_path, cache, Downloads(cache, reporter, (0,)), pairs, reporter)


def refusal(*arguments):
    with pytest.raises(InputError) as caught:
        fetch_image(*arguments)
    return str(caught.value)


def digests(image):
    return [f"sha256:{each}" for each in (image.manifest, image.config, *image.layers)]


def parts(manifest):
    return [each["digest"] for each in (manifest["entry"], manifest["config"], *manifest["layers"])]


def test_each_machine_gets_its_image_as_the_registry_has_it(registry, context):
    images = {
        "x86_64": registry.image(None, "base", "intel"),
        "aarch64": registry.image(None, "base", "arm", architecture="arm64"),
    }
    pinned = registry.index("24.04", *images.values())["digest"]
    for name, machine in (("ubuntu:24.04", "x86_64"), (f"ubuntu:other@{pinned}", "aarch64")):
        image, blobs = fetch_image(name, machine, context)
        assert (image.name, image.machine) == (name, machine)
        assert digests(image) == parts(images[machine])
        held = {f"sha256:{key}": digest(blob.source.read_bytes()) for key, blob in blobs.items()}
        assert held == {each: each for each in digests(image)}
        assert sum(context.reporter.counts) == context.reporter.total > 0
    assert registry.sent.count(images["x86_64"]["layers"][0]["digest"]) == 1


def test_another_architecture_is_refused_before_any_layer(registry, context):
    made = registry.image("1", "base", architecture="arm64")
    registry.index("2", made)
    for name in ("app:1", "app:2"):
        assert "is for linux/arm64, and not for x86_64" in refusal(name, "x86_64", context)
    assert made["layers"][0]["digest"] not in registry.sent


def test_zstd_becomes_gzip_and_the_id_stays(registry, context):
    made = registry.image("1", "base", family=OCI, compress=zstd)
    image, blobs = fetch_image("app:1", "x86_64", context)
    assert f"sha256:{image.config}" == made["config"]["digest"]
    assert gzip.decompress(blobs[image.layers[0]].source.read_bytes()) == layer("base")
    assert set(blobs) == {image.manifest, image.config, *image.layers}


def test_a_broken_build_resumes_and_a_damaged_cache_is_mended(registry, context, monkeypatch):
    first, second = (each["digest"] for each in registry.image("1", "base", "top")["layers"])
    registry.image("base", "base")
    fetch_image("app:base", "x86_64", context)
    registry.faults[second] = ["cut"] * 20
    assert "layers that have arrived are kept" in refusal("app:1", "x86_64", context)
    assert not list(context.cache.rglob("oci-put-blob*"))

    registry.faults[second] = ["stall"]
    with monkeypatch.context() as patch:
        patch.setattr(builder_images, "STALL_TIMEOUT", 2)
        image, blobs = fetch_image("app:1", "x86_64", context)
    assert registry.sent.count(first) == 1

    blobs[image.layers[0]].source.write_bytes(b"rot")
    assert fetch_image("app:1", "x86_64", context) == (image, blobs)
    assert digest(blobs[image.layers[0]].source.read_bytes()) == first


def test_a_login_is_used_and_is_left_nowhere(registry, context, tmp_path, monkeypatch):
    registry.image("1", "base")
    registry.login, name = LOGIN, f"{registry.host}/app:1"
    commands, start = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda argv, **more: commands.append(argv) or start(argv, **more)
    )
    assert f"skopeo login {registry.host}" in refusal(name, "x86_64", context, "puller:wrong")
    fetch_image(name, "x86_64", context, LOGIN)
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    for secret in (b"w0rd", base64.b64encode(LOGIN.encode())):
        assert not any(secret in text for text in (repr(commands).encode(), *files))


def test_a_login_does_not_follow_a_map_to_another_registry(registry, context):
    registry.login = LOGIN
    assert "skopeo login" in refusal("registry.example/app:1", "x86_64", context, LOGIN)
    assert LOGIN not in registry.logins


def test_what_is_no_image_is_refused(registry, context):
    kind = f"{OCI}.manifest.v1+json"
    chart = {"config": registry.put({}, "application/vnd.cncf.helm.config.v1+json"), "layers": []}
    registry.put({"schemaVersion": 2, **chart}, kind, "chart")
    assert "is not a whole container image" in refusal("app:chart", "x86_64", context)
    assert "Check the image's name and tag" in refusal("app:none", "x86_64", context)


def test_a_private_authority_is_named_and_then_trusted(context, tmp_path):
    make_certificates(tmp_path, "127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    with Registry(tls) as registry:
        made, name = registry.image("1", "base"), f"{registry.host}/app:1"
        place = f".config/containers/certs.d/{registry.host}/ca.crt"
        assert f"~/{place}" in refusal(name, "x86_64", context)
        (tmp_path / place).parent.mkdir(parents=True)
        (tmp_path / "ca.crt").rename(tmp_path / place)
        assert digests(fetch_image(name, "x86_64", context)[0]) == parts(made)
    assert "Check this machine's route" in refusal(name, "x86_64", context)
