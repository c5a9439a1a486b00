"""Small bundles for tests."""

import hashlib
import json
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path
from unittest import mock

import yaml

from provisioner.bundle.installer.vouching import remember_made
from provisioner.bundle.manifest import Contents, Extra
from provisioner.bundle.parts import Opened
from provisioner.bundle.progress import Reporter
from provisioner.bundle.reader import open_bundle
from provisioner.bundle.writer import Blob, write_bundle


def sha(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def small_bundle(output: Path, contents: Contents, files: Iterable[bytes], **options) -> Opened:
    """`contents` names each of `files` by `sha`. The options are those of `write_bundle`."""
    with tempfile.TemporaryDirectory() as folder:
        blobs = {}
        for data in files:
            source = Path(folder, sha(data))
            source.write_bytes(data)
            blobs[source.name] = Blob.of(source)
        return write_bundle(output, contents, blobs, reporter=Reporter(), **options)


def bundle_of_files(output: Path, files: dict[str, bytes], **options) -> Opened:
    extras = tuple(Extra(name=name, sha256=sha(data)) for name, data in files.items())
    return small_bundle(output, Contents(files=extras), files.values(), **options)


def rewritten(source: Path, output: Path, change=None, appended=None) -> Opened:
    """A whole bundle again, as a builder at fault would make it.

    `change` alters its contents, and `appended` has bytes to add to files, by their checksums.
    """
    bundle = open_bundle(Path(source), None, Reporter(), contents=False)
    text, more = bundle.manifest.contents.model_dump_json(), appended or {}

    def content(sha256):
        return b"".join(bundle.read(sha256)) + more.get(sha256, b"")

    for sha256 in more:
        text = text.replace(sha256, sha(content(sha256)))
    contents = json.loads(text)
    if change:
        change(contents)
    return small_bundle(output, Contents.model_validate(contents), map(content, bundle.places))


def forged(source: Path, output: Path, package: str) -> Opened:
    """With that package altered for every system."""
    contents = open_bundle(Path(source), None, Reporter(), contents=False).manifest.contents
    sums = [p.sha256 for each in contents.repositories for p in each.packages if p.name == package]
    assert len(sums) == len(contents.repositories)
    return rewritten(source, output, appended=dict.fromkeys(sums, b"more"))


def digest_of(path: Path) -> str:
    with tarfile.open(path) as tar:
        return sha(tar.extractfile("manifest.json").read())


def made_here(bundle: Opened, folder: Path) -> Opened:
    """As if `bundle create` had made it, for the commands that tests run in `folder`."""
    with mock.patch.dict(os.environ, XDG_STATE_HOME=str(folder)):
        remember_made(bundle.id)
    return bundle


def signing_key(path: Path, passphrase: str = "") -> Path:
    """Its public half is beside it, with .pub added."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True)
    return path


# Something of every kind.
SAMPLE_FILES = b"Packages libc driver repomd make runfile manifest config layer wheel notes".split()
SAMPLE = Contents.model_validate(
    yaml.safe_load(f"""
targets:
  - {{os: debian, version: "13", machine: x86_64, kernels: [6.12.1-amd64], gpus: ["2330"],
     driver: 580.95.05, driver_source: nvidia, toolkit: 1.18.0, engine: docker}}
repositories:
  - {{os: debian, version: "13", machine: x86_64, manager: apt,
     index: {{Packages: {sha(b"Packages")}}}, packages: [
       {{name: libc6, version: 2.41-12+b1, architecture: amd64, file: libc6.deb,
        sha256: {sha(b"libc")}, source: glibc}},
       {{name: nvidia-open, version: 580.95.05-1, architecture: amd64, file: nvidia-open.deb,
        sha256: {sha(b"driver")}, origin: driver}}]}}
  - {{os: rocky, version: "9", machine: x86_64, manager: dnf,
     index: {{repodata/repomd.xml: {sha(b"repomd")}}}, packages: [
       {{name: make, version: "1:4.3-8.el9", architecture: x86_64, file: make.rpm,
        sha256: {sha(b"make")}, supplier: Rocky, licence: GPLv3+}}]}}
runfiles:
  - {{version: 580.95.05, machine: x86_64, sha256: {sha(b"runfile")}}}
images:
  - {{name: "registry.example/gpu/cuda:13", machine: x86_64, manifest: {sha(b"manifest")},
     config: {sha(b"config")}, layers: [{sha(b"layer")}]}}
controllers:
  - {{python: "3.12", machine: x86_64, wheels: [
      {{name: PyYAML, version: "6.0", file: PyYAML-6.0-py3-none-any.whl,
       sha256: {sha(b"wheel")}, licence: MIT}}]}}
files:
  - {{name: notes.txt, sha256: {sha(b"notes")}}}
""")
)
