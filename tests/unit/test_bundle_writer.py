"""What is written, and what a failure leaves."""

import errno
import io
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pexpect
import pytest

from provisioner.bundle import tar
from provisioner.bundle.manifest import Contents, Extra
from provisioner.bundle.progress import Reporter
from provisioner.bundle.reader import open_bundle
from provisioner.bundle.writer import PREFIX, Blob, check_output, parse_size, staging, write_bundle
from provisioner.errors import InputError
from tests.command import ROOT
from tests.unit.bundles import SAMPLE, SAMPLE_FILES, bundle_of_files, sha, signing_key, small_bundle

M = 1_000_000


def launcher():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("__main__.py", "print('started')\n" + "#" * 20_000)
    return data.getvalue()


def state(folder):
    return {each.name: each.is_file() and each.read_bytes() for each in folder.iterdir()}


def test_gnu_tar_and_python_open_it(tmp_path):
    long = "n" * 255
    key = signing_key(tmp_path / "key")
    files = {"a": b"same", "b": b"same", long: b"long"}
    written = bundle_of_files(tmp_path / "b", files, launcher=launcher(), sign=key)
    done = subprocess.run(["tar", "-xvf", "b"], cwd=tmp_path, capture_output=True, text=True)
    names = ["manifest.json", "manifest.json.sig", "files/a", f"files/{long}", "install.pyz"]
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, names, "")
    assert (tmp_path / "files" / long).read_bytes() == b"long"
    assert subprocess.check_output([sys.executable, "-S", tmp_path / "b"]) == b"started\n"
    assert open_bundle(tmp_path / "b", None, Reporter()) == written


def test_gnu_tar_reads_a_member_over_8_gb(tmp_path):
    size = 9 * 1024**3
    with open(tmp_path / "b", "wb") as file:
        file.write(tar.header("big", size))
        file.seek(size, os.SEEK_CUR)
        file.write(tar.header("next", 0) + tar.END)
    listing = subprocess.check_output(["tar", "-tvf", tmp_path / "b"], text=True).splitlines()
    assert [line.split()[2::3] for line in listing] == [[str(size), "big"], ["0", "next"]]


def test_names_that_clash_are_kept_apart(tmp_path):
    files = [("README", b"1"), ("readme", b"2"), ("README", b"3")]
    contents = Contents(files=tuple(Extra(name=name, sha256=sha(data)) for name, data in files))
    small_bundle(tmp_path / "b", contents, dict.fromkeys(data for _, data in files))
    with tarfile.open(tmp_path / "b") as archive:
        assert archive.getnames()[1:] == [
            "files/README",
            f"files/{sha(b'2')[:16]}/readme",
            f"files/{sha(b'3')[:16]}/README",
        ]


def test_an_update_of_an_update_holds_only_what_describes_the_rest(tmp_path):
    last = small_bundle(tmp_path / "0", SAMPLE, SAMPLE_FILES, launcher=b"launcher")
    kept = [b"Packages", b"repomd", b"manifest", b"config"]
    for name in "12":
        before = last
        small_bundle(tmp_path / name, SAMPLE, kept, launcher=b"launcher", since=before)
        last = open_bundle(tmp_path / name, None, Reporter())
        assert [b"".join(last.read(each)) for each in last.places] == [*kept, b"launcher"]
        assert len(last.manifest.inherited) == len(SAMPLE_FILES) - len(kept)
        assert last.manifest.since.id == before.id


@pytest.mark.parametrize("size", [2 * M - 30_000, 2 * M - 12_000, 2 * M])
def test_parts_join_into_the_tar_and_the_last_one_runs(tmp_path, size):
    data = os.urandom(size)
    written = bundle_of_files(tmp_path / "b", {"a": data}, launcher=launcher(), split=M)
    parts = sorted(tmp_path.iterdir())
    assert all(part.stat().st_size <= M for part in parts)
    assert subprocess.check_output([sys.executable, "-S", parts[-1]]) == b"started\n"
    for name in (tmp_path / "b", *parts):
        assert open_bundle(name, None, Reporter()).parts == written.parts
    (tmp_path / "whole.580").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert b"".join(open_bundle(tmp_path / "whole.580", None, Reporter()).read(sha(data))) == data


def test_a_new_bundle_leaves_nothing_of_the_old_one(tmp_path):
    bundle_of_files(tmp_path / "b.580", {})
    for size, split, names in [
        (0, None, ["b"]),
        (2 * M, M, ["b.001", "b.002", "b.003"]),
        (M, M, ["b.001", "b.002"]),
        (0, None, ["b"]),
    ]:
        bundle_of_files(tmp_path / "b", {"a": bytes(size)}, split=split)
        assert sorted(os.listdir(tmp_path)) == sorted([*names, "b.580"])


@pytest.mark.parametrize("split", [None, M])
@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "Full"), InputError)],
)
def test_a_failure_leaves_the_old_bundle(tmp_path, monkeypatch, split, failure, raised):
    bundle_of_files(tmp_path / "b", {"a": bytes(M)}, split=split)
    before = state(tmp_path)

    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        bundle_of_files(tmp_path / "b", {"a": b"new"}, split=split)
    assert state(tmp_path) == before


def test_what_a_killed_run_left_goes_and_a_running_ones_stays(tmp_path):
    with staging(tmp_path, 0) as running:
        (running / "0").touch()
        shutil.copytree(running, tmp_path / f"{PREFIX}killed")
        bundle_of_files(tmp_path / "b", {})
        assert set(tmp_path.iterdir()) == {running, tmp_path / "b"}


@pytest.mark.parametrize(
    ("now", "size", "cause"),
    [
        (b"bad", 3, "has changed"),
        (b"ol", 3, "has changed"),
        (b"older", 3, "has changed"),
        (b"old", 10**17, r"free, and 100\.0 PB is needed"),
    ],
)
def test_a_blob_that_cannot_be_stored(tmp_path, now, size, cause):
    (tmp_path / "a").write_bytes(now)
    blob = Blob(tmp_path / "a", sha(b"old"), size)
    contents = Contents(files=(Extra(name="a", sha256=blob.sha256),))
    with pytest.raises(InputError, match=cause):
        write_bundle(tmp_path / "b", contents, {blob.sha256: blob}, reporter=Reporter())
    assert os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize(
    ("output", "sign", "split", "cause"),
    [
        ("nowhere/b", None, None, "cannot be written"),
        (".", None, None, "is a folder"),
        ("link", None, None, "is a link"),
        ("old", None, None, r"would replace .*old\.001"),
        ("old.002", None, None, r"would replace .*old\.002"),
        ("b", None, 4, "--split is 4 bytes"),
        ("b", "absent", None, "absent cannot be read"),
        ("b", "old.002", None, "cannot sign with"),
    ],
)
def test_a_bad_output_is_found_early(tmp_path, output, sign, split, cause):
    old = bundle_of_files(tmp_path / "old", {"a": bytes(M)}, split=M)
    (tmp_path / "link").symlink_to("old.001")
    before = state(tmp_path)
    with pytest.raises(InputError, match=cause):
        check_output(tmp_path / output, sign and tmp_path / sign, split, old)
    assert state(tmp_path) == before


def test_a_launcher_must_fit_in_a_part(tmp_path):
    with pytest.raises(InputError, match="--split 2M or more"):
        bundle_of_files(tmp_path / "b", {}, launcher=bytes(M), split=M)


def test_signing_needs_ssh_keygen(tmp_path, monkeypatch):
    key = signing_key(tmp_path / "key")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs ssh-keygen"):
        check_output(tmp_path / "b", key, None, None)


SIGNING = """
import sys
from pathlib import Path
from provisioner.bundle.writer import check_output
from tests.unit.bundles import bundle_of_files
output, key = map(Path, sys.argv[1:])
check_output(output, key, None, None)
bundle_of_files(output, {}, sign=key)
"""


def test_a_passphrase_is_asked_for_once(tmp_path):
    key = signing_key(tmp_path / "key", "open sesame")
    arguments = ["-c", SIGNING, str(tmp_path / "b"), str(key)]
    plain = {"PATH": os.environ["PATH"]}
    with pexpect.spawn(sys.executable, arguments, cwd=ROOT, env=plain) as child:
        child.expect("passphrase")
        child.sendline("open sesame")
        assert child.expect([pexpect.EOF, "passphrase"]) == 0
    assert open_bundle(tmp_path / "b", tmp_path / "key.pub", Reporter()).trusted


def test_an_agents_key_signs_by_its_public_half(tmp_path):
    key = signing_key(tmp_path / "key")
    script = 'ssh-add -q "$1" && rm "$1" && "$2" -c "$3" "$4" "$1.pub"'
    arguments = [key, sys.executable, SIGNING, tmp_path / "b"]
    subprocess.run(["ssh-agent", "sh", "-c", script, "sh", *arguments], cwd=ROOT, check=True)
    assert open_bundle(tmp_path / "b", tmp_path / "key.pub", Reporter()).trusted


def test_sizes():
    sizes = {"4G": 4 * 10**9, "4gb": 4 * 10**9, "1.5 MiB": 3 * 2**19, "2T": 2 * 10**12, "7": 7}
    assert {text: parse_size(text) for text in sizes} == sizes
    for text in ("", "G", "-1G", "4X", "1e9", "4iB"):
        with pytest.raises(InputError, match="is not a size"):
            parse_size(text)
