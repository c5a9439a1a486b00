"""Images from a bundle into each real engine. They are named for a registry that does not exist."""

import base64
import gzip
import json
import shutil

import pytest

from provisioner.builder.context import BuildContext
from provisioner.builder.downloads import Downloads
from provisioner.builder.images import fetch_image
from provisioner.builder.urls import RepoMap
from provisioner.bundle.manifest import Contents
from provisioner.bundle.progress import Reporter
from provisioner.bundle.writer import write_bundle
from provisioner.node.containers import images
from provisioner.node.packages.bundled import STAGING
from provisioner.stages import script
from tests.lab import registry
from tests.unit.registry import Registry

LISTINGS = {
    "docker": "docker images --format '{{.Repository}}:{{.Tag}}'",
    "podman": "podman images --format '{{.Repository}}:{{.Tag}}'",
    "containerd": "ctr --namespace k8s.io images list --quiet",
}
APP, BROKEN = "registry.example/app:1", "registry.example/app:broken"
CONTAINERD_STORE = """
sed -i 's/"features": {/& "containerd-snapshotter": true,/' /etc/docker/daemon.json
systemctl restart docker && docker info | grep io.containerd.snapshotter
"""
CRIO = """#!/bin/sh
echo 'root = "/var/lib/containers/crio"'
echo '# runroot = "/run/containers/crio"'
echo '# storage_driver = "overlay"'
"""


@pytest.fixture
def carried(lab, tmp_path, monkeypatch):
    """A bundle, and the pinned name of its test image, which is in the OCI format."""
    authority = tmp_path / f".config/containers/certs.d/{lab.services.registry}/ca.crt"
    authority.parent.mkdir(parents=True)
    shutil.copy(lab.services.authority, authority)
    reporter = Reporter()
    with Registry() as other, monkeypatch.context() as patch:
        patch.setenv("HOME", str(tmp_path))
        other.image("1", "base", "top", "base")
        broken = other.image(None, "spoilt")
        entry = broken.pop("entry")
        broken["layers"][0] |= other.put(gzip.compress(b"no tar"), broken["layers"][0]["mediaType"])
        other.put(broken, entry["mediaType"], "broken")
        pairs = (
            f"registry.example=http://{other.host}",
            f"registry.example/lab=https://{lab.services.registry}/lab",
        )
        downloads = Downloads(tmp_path / "cache", reporter)
        context = BuildContext(
            tmp_path, tmp_path / "cache", downloads, RepoMap.parse(pairs), reporter
        )
        busybox = f"registry.example/{registry.REPOSITORY}"
        tagged, _ = fetch_image(f"{busybox}:{registry.TAG}", "x86_64", context)
        pinned = f"{busybox}@sha256:{tagged.manifest}"
        fetched = [fetch_image(name, "x86_64", context) for name in (pinned, APP, BROKEN)]
    contents = Contents(images=[image for image, _ in fetched])
    blobs = {checksum: blob for _, own in fetched for checksum, blob in own.items()}
    made = write_bundle(tmp_path / "site.bundle", contents, blobs, reporter=reporter)
    return ("--bundle", made.name, "--digest", made.id), pinned


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "preparation"),
    [*((engine, "") for engine in LISTINGS), pytest.param("docker", CONTAINERD_STORE, id="store")],
)
def test_an_engine_is_given_its_images_once(site, carried, engine, preparation):
    (node,) = site.boot("converged")
    node.run(preparation or "true")
    bundle, pinned = carried
    settings = {"provision_engine": engine, "provision_test_image": pinned}

    def provision(*arguments, images=()):
        given = json.dumps(settings | {"provision_bundle_images": images})
        return site.provision(*arguments, "-e", given)

    def changes(result):
        return [change["id"] for change in result.nodes["gpu01"]["changes"]]

    if engine == "podman":
        node.run("apt-get install -qy --no-install-recommends podman")
        assert "image-load" in changes(provision("plan", *bundle))
        assert node.run("find /var/lib/containers -name '*-images' -o -name db.sql").stdout == ""

    first = provision(*bundle, images=[APP])
    assert (first.states, first.codes("gpu01")) == ({"gpu01": "changed"}, []), first
    assert "image-load" in changes(first)
    assert APP in node.run(LISTINGS[engine]).stdout.split()
    assert node.run(f"test -e {STAGING}", check=False).returncode == 1

    for later in (provision(*bundle, images=[APP]), provision("verify")):
        assert (later.states, later.codes("gpu01")) == ({"gpu01": "ok"}, []), later

    refused = provision(*bundle, images=[BROKEN])
    assert (refused.states, refused.codes("gpu01")) == ({"gpu01": "failed"}, ["image-not-loaded"])
    assert BROKEN not in node.run(LISTINGS[engine]).stdout.split()
    assert node.run(f"test -e {STAGING}", check=False).returncode == 1


@pytest.mark.slow
def test_verify_loads_the_test_image(site, carried):
    (node,) = site.boot("converged")
    bundle, pinned = carried
    settings = f"provision_test_image={pinned} provision_bundle_images={APP}"
    result = site.provision("verify", *bundle, "-e", settings)
    assert (result.states, result.codes("gpu01")) == ({"gpu01": "ok"}, []), result
    assert APP not in node.run(LISTINGS["docker"]).stdout.split()


@pytest.mark.slow
def test_skopeo_and_podman_each_fill_the_storage_that_crio_names(site):
    """CRI-O is a stand-in that prints a config."""
    (node,) = site.boot("converged")
    node.run("cat >/usr/local/bin/crio && chmod +x /usr/local/bin/crio", input=CRIO)
    with Registry() as source:
        made = source.image(None, "base", "top")
    digests = [each["digest"] for each in (made["entry"], made["config"], *made["layers"])]
    manifest, config, *layers = (digest.removeprefix("sha256:") for digest in digests)
    for checksum in (manifest, config, *layers):
        content = base64.b64encode(source.stored[f"sha256:{checksum}"][0]).decode()
        node.run(f"base64 -d >/srv/{checksum}", input=content)

    def call(function, **arguments):
        given = {"engine": {"name": "crio", "address": ""}, **arguments}
        text = script.script(getattr(images, function), given).decode()
        return script.answer(node.run("python3 -", input=text).stdout)

    for loader in ("skopeo", "podman"):
        node.run(f"apt-get install -qy --no-install-recommends {loader}")
        image = {"name": f"by-{loader}:1", "manifest": manifest, "config": config, "layers": layers}
        result = call("load", image=image, folder="/srv", deadline=60)
        assert result["status"] == 0, result
        store = call("look", names=[image["name"]])
        assert store["root"] == "/var/lib/containers/crio"
        assert store["images"] == {image["name"]: [f"sha256:{config}"]}
