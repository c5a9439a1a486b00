"""The scripts that find and load images on a node. The real skopeo reads what they write."""

import json
import subprocess

import pytest

from provisioner.node.containers import images, runs, stores
from provisioner.node.containers.daemons import full_name, loaded_name
from tests.unit.registry import Registry

PIN = "ab" * 32
CRIO = {"name": "crio", "address": ""}


@pytest.fixture
def image(tmp_path):
    """With its blobs in tmp_path. It has one layer twice."""
    with Registry() as registry:
        made = registry.image(None, "base", "top", "base")
    checksums = []
    for each in (made["entry"], made["config"], *made["layers"]):
        checksums.append(each["digest"].removeprefix("sha256:"))
        (tmp_path / checksums[-1]).write_bytes(registry.stored[each["digest"]][0])
    return {"manifest": checksums[0], "config": checksums[1], "layers": checksums[2:]}


@pytest.mark.parametrize(
    ("name", "engine", "stored"),
    [
        ("ubuntu", "docker", "docker.io/library/ubuntu:latest"),
        ("index.docker.io/ubuntu:24.04", "podman", "docker.io/library/ubuntu:24.04"),
        ("docker.io/some.one/app:1", "containerd", "docker.io/some.one/app:1"),
        (f"hub.example:5/app:1@sha256:{PIN}", "docker", f"hub.example:5/app:pinned-{PIN}"),
        (f"hub.example:5/app:1@sha256:{PIN}", "containerd", f"hub.example:5/app@sha256:{PIN}"),
    ],
)
def test_an_image_is_loaded_under_the_name_that_its_engine_will_look_for(name, engine, stored):
    assert loaded_name(name, engine) == stored


@pytest.mark.parametrize("reading", ["docker-archive:{}:app:1", "oci-archive:{}"])
def test_the_archive_reads_in_both_formats(image, tmp_path, reading):
    with open(tmp_path / "archive", "wb") as file:
        images.write_archive(file, full_name("app:1"), image, str(tmp_path))
    source = reading.format(tmp_path / "archive")
    subprocess.run(["skopeo", "copy", "--quiet", source, f"dir:{tmp_path}/copy"], check=True)
    manifest = json.loads((tmp_path / "copy/manifest.json").read_text())
    assert (manifest["config"]["digest"], len(manifest["layers"])) == (
        f"sha256:{image['config']}",
        3,
    )


def test_crio_is_asked_where_its_storage_is_and_none_is_made(tmp_path, monkeypatch):
    root, pinned = tmp_path / "storage", f"hub.example/pulled@sha256:{PIN}"
    config = f'root = "{root}"\npause_image = "pause:3"'
    monkeypatch.setattr(stores, "crio_config", lambda: config)
    monkeypatch.setattr(stores, "STORAGE_CONFIGS", ())
    assert images.look(CRIO, ["app:1"])["images"] == {"app:1": [], "pause:3": []}
    assert not root.exists()

    (root / "vfs-images").mkdir(parents=True)
    listed = [
        {"id": "11", "names": ["docker.io/library/app:1", f"hub.example/loaded:pinned-{PIN}"]},
        {
            "id": "22",
            "names": ["hub.example/pulled:2"],
            "big-data-names": [f"manifest-sha256:{PIN}"],
        },
    ]
    (root / "vfs-images/images.json").write_text(json.dumps(listed))
    held = {"app:1": ["sha256:11"], "app:2": [], pinned: ["sha256:22"]}
    held[pinned.replace("pulled", "loaded")] = ["sha256:11"]
    assert images.look(CRIO, list(held))["images"] == held | {"pause:3": []}


@pytest.mark.parametrize(
    ("script", "lost", "status", "words"),
    [
        ("echo no room >&2; exit 3", None, 3, "no room"),
        ("exec sleep 30", None, None, "no answer within 0.5 s"),
        ("cat", "config", 1, "No such file"),
    ],
)
def test_a_load_that_fails_says_why(image, tmp_path, script, lost, status, words):
    (tmp_path / image["layers"][0]).write_bytes(bytes(1024 * 1024))  # more than a pipe holds
    if lost:
        (tmp_path / image[lost]).unlink()
    engine = {"name": "containerd", "address": f"{tmp_path}/none", "ctr": ["sh", "-c", script]}
    result = images.load(engine, image | {"name": "app:1"}, str(tmp_path), 0.5)
    assert (result["status"], words in result["stderr"]) == (status, True), result


@pytest.mark.parametrize("start", [runs.run_crio, runs.run_containerd])
def test_with_a_bundle_a_missing_test_image_is_not_pulled(tmp_path, start):
    client = ["sh", "-c", f'echo "$*" >>{tmp_path}/calls; exit 1', "client"]
    engine = {"address": "", "ctr": client, "crictl": client, "login": None, "pulls": False}
    result = start("app:1", {"runtime": []}, engine)
    assert result == {"pull": {"status": 1, "stderr": runs.NEVER_PULLED}, "tests": {}}
    assert " pull " not in (tmp_path / "calls").read_text()
