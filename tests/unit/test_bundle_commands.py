"""bundle verify, show and unpack."""

import gzip
import io
import json
import platform
import subprocess
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL
from rich.console import Console

from provisioner.bundle import oci
from provisioner.bundle.manifest import Contents, Image
from provisioner.cli import bundle_progress
from provisioner.cli.bundle import bundle as group
from provisioner.errors import InputError
from tests.command import provision
from tests.unit.bundles import SAMPLE, SAMPLE_FILES, bundle_of_files, digest_of, sha, small_bundle


def run(*arguments):
    result = CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture
def sample(tmp_path):
    small_bundle(tmp_path / "site.bundle", SAMPLE, SAMPLE_FILES, launcher=b"launcher")
    return tmp_path / "site.bundle"


@pytest.fixture
def update(sample):
    old = bundle_of_files(sample.with_name("old.bundle"), {"a": b"libc"})
    small_bundle(sample.with_name("update.bundle"), SAMPLE, SAMPLE_FILES, since=old)
    return sample.with_name("update.bundle")


def test_verify_warns_of_an_unsigned_bundle(sample):
    result = run("verify", sample, "--json")
    assert result.stderr == f"Warning: {sample} is not signed, so nothing shows who made it.\n"
    document = json.loads(result.stdout)
    assert (document["size"], document["signer"]) == (sample.stat().st_size, None)


def test_a_refusal_is_exit_status_2(sample, tmp_path):
    sample.write_bytes(sample.read_bytes()[:-2000])
    result = provision("bundle", "verify", "site.bundle", cwd=tmp_path)
    assert result.status == 2, result
    assert "site.bundle is truncated" in result.stderr


def test_show_lists_targets_and_what_an_update_needs(update):
    lines = [" ".join(line.split()) for line in run("show", update).stdout.splitlines()]
    assert "debian 13 x86_64 6.12.1-amd64 2330 580.95.05 (nvidia) 1.18.0 docker" in lines
    assert "2 packages debian13-x86_64 6 bytes of 10 bytes" in lines
    assert "leaves out 1 file (4 bytes) that the site has from old.bundle" in lines[2]
    document = json.loads(run("show", update, "--json").stdout)
    assert Contents.model_validate(document["contents"]) == SAMPLE
    assert document["sizes"]["runfiles"] == len(b"runfile")


def test_a_manifests_text_stays_text(tmp_path):
    target = SAMPLE.targets[0].model_copy(update={"engine": "[red]\x1b]0;x\x07\nPART"})
    small_bundle(tmp_path / "b", Contents(targets=(target,)), [])
    assert run("show", tmp_path / "b").stdout.endswith("[red] ]0;x  PART\n")


def test_the_sbom_is_valid_and_complete(update, tmp_path):
    run("show", update, "--sbom", tmp_path / "sbom.json")
    text = (tmp_path / "sbom.json").read_text()
    assert text == run("show", update, "--sbom", "-").stdout
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    components = {each["purl"]: each for each in json.loads(text)["components"]}
    assert list(components) == [
        "pkg:deb/debian/libc6@2.41-12%2Bb1?arch=amd64&distro=debian-13&upstream=glibc",
        "pkg:deb/nvidia/nvidia-open@580.95.05-1?arch=amd64&distro=debian-13",
        "pkg:rpm/rocky/make@4.3-8.el9?arch=x86_64&distro=rocky-9&epoch=1",
        "pkg:generic/NVIDIA-Linux-x86_64-580.95.05.run@580.95.05"
        f"?checksum=sha256:{sha(b'runfile')}",
        f"pkg:oci/cuda@sha256:{sha(b'manifest')}"
        "?arch=amd64&repository_url=registry.example%2Fgpu%2Fcuda&tag=13",
        "pkg:pypi/pyyaml@6.0?file_name=PyYAML-6.0-py3-none-any.whl",
        f"pkg:generic/notes.txt?checksum=sha256:{sha(b'notes')}",
    ]
    libc, _, make, *_ = components.values()
    assert PackageURL.from_string(libc["purl"]).version == libc["version"]
    assert libc["hashes"] == [{"alg": "SHA-256", "content": sha(b"libc")}]
    assert [each for each in components.values() if "properties" in each] == [libc]
    assert make["supplier"] == {"name": "Rocky"}
    assert make["licenses"] == [{"license": {"name": "GPLv3+"}}]


def test_the_sbom_never_replaces_a_bundle(sample):
    before = sample.read_bytes()
    with pytest.raises(InputError, match="would replace the bundle"):
        run("show", sample, "--sbom", sample)
    assert sample.read_bytes() == before


def test_unpack_gives_each_added_file_its_name(tmp_path):
    files = {"a.txt": b"same", "b.txt": b"same", "empty": b""}
    made = bundle_of_files(tmp_path / "b", files)
    run("unpack", tmp_path / "b", tmp_path / "new/out", "--digest", made.id)
    assert {f.name: f.read_bytes() for f in (tmp_path / "new/out/files").iterdir()} == files
    assert sorted(f.name for f in (tmp_path / "new/out").iterdir()) == ["files", "manifest.json"]


def test_unpack_never_overwrites(sample, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/files").symlink_to("elsewhere")
    with pytest.raises(InputError, match="already holds files"):
        run("unpack", sample, tmp_path / "out", "--digest", digest_of(sample))
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["files"]


def test_a_refused_bundle_leaves_nothing(sample, tmp_path):
    sample.write_bytes(sample.read_bytes().replace(b"launcher", b"Launcher"))
    with pytest.raises(InputError, match=r"install\.pyz does not match"):
        run("unpack", sample, tmp_path / "new/out", "--digest", digest_of(sample))
    assert list(tmp_path.iterdir()) == [sample]


def real_image(name, machine, kind):
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo(machine))
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{sha(layer.getvalue())}"]}
    settings = {"os": "linux", "architecture": oci.ARCHITECTURES[machine], "rootfs": rootfs}
    config, packed = json.dumps(settings).encode(), gzip.compress(layer.getvalue())
    kinds = {
        oci.OCI: ("oci.image.config.v1+json", "oci.image.layer.v1.tar+gzip"),
        oci.DOCKER: ("docker.container.image.v1+json", "docker.image.rootfs.diff.tar.gzip"),
    }[kind]
    first, *layers = (
        {"mediaType": f"application/vnd.{each}", "digest": f"sha256:{sha(data)}", "size": len(data)}
        for each, data in zip(kinds, (config, packed), strict=True)
    )
    text = json.dumps({"schemaVersion": 2, "mediaType": kind, "config": first, "layers": layers})
    blobs = [text.encode(), config, packed]
    manifest, *rest = map(sha, blobs)
    return Image(
        name=name, machine=machine, manifest=manifest, config=rest[0], layers=rest[1:]
    ), blobs


def test_skopeo_reads_the_unpacked_images(tmp_path):
    made = [
        real_image("registry.example:5000/gpu/oci:1", platform.machine(), oci.OCI),
        real_image("docker-format", platform.machine(), oci.DOCKER),
        real_image("registry.example/both:2", "x86_64", oci.OCI),
        real_image("registry.example/both:2", "aarch64", oci.DOCKER),
    ]
    contents = Contents(images=tuple(image for image, _ in made))
    small_bundle(tmp_path / "b", contents, [blob for _, blobs in made for blob in blobs])
    run("unpack", tmp_path / "b", tmp_path / "out", "--digest", digest_of(tmp_path / "b"))
    for number, image in enumerate(contents.images):
        copy = Path(tmp_path, str(number))
        command = ["skopeo", "--insecure-policy", "--override-arch", oci.architecture(image)]
        source = f"oci:{tmp_path}/out/images:{image.name}"
        subprocess.run([*command, "copy", "--quiet", source, f"dir:{copy}"], check=True)
        assert sha((copy / "manifest.json").read_bytes()) == image.manifest


def test_plain_progress_is_sparse(monkeypatch):
    now = [0]
    monkeypatch.setattr(bundle_progress.time, "monotonic", lambda: now[0])
    lines = bundle_progress.Lines(Console(file=io.StringIO()))
    with lines.transfer("[b]x", 25_000) as advance:
        for now[0] in range(1, 26):
            advance(1000)
    assert lines.console.file.getvalue() == "[b]x: 10.0 kB of 25.0 kB\n[b]x: 20.0 kB of 25.0 kB\n"


def test_bars_overlap_and_then_give_the_terminal_back():
    bars = bundle_progress.Bars(
        Console(file=io.StringIO(), force_terminal=True, force_interactive=True)
    )
    with bars.transfer("[b]first", 10) as advance:
        with bars.transfer("second", None):
            advance(5)
        assert bars.progress.live.is_started
    assert not bars.progress.live.is_started
    assert "[b]first" in bars.console.file.getvalue()
