"""What is refused, and with which cause."""

import gzip
import json
import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner.bundle import tar
from provisioner.bundle.progress import Reporter
from provisioner.bundle.reader import open_bundle
from provisioner.bundle.signature import sign_manifest
from provisioner.errors import InputError
from tests.unit.bundles import SAMPLE, SAMPLE_FILES, bundle_of_files, sha, signing_key, small_bundle

GOLDEN = Path(__file__).with_name("stored")
M = 1_000_000
FILES = {"a": b"first", "b": b"second"}


def refused(path, trust=None):
    with pytest.raises(InputError) as caught:
        open_bundle(path, trust, Reporter())
    return caught.value.problems[0].cause


def member(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    for field, value in {"size": len(data), **fields}.items():
        setattr(info, field, value)
    return info.tobuf(tarfile.PAX_FORMAT) + data + tar.padding(len(data))


def ours(name):
    return tar.header(f"files/{name}", len(FILES[name])) + FILES[name].ljust(tar.BLOCK, b"\0")


def entry(path, data):
    return {"path": path, "sha256": sha(data), "size": len(data)}


def manifest(**changes):
    members = [entry(f"files/{name}", data) for name, data in FILES.items()]
    fields = {"format": 1, "created": "2026-01-31T12:00:00Z", "release": "1", "contents": {}}
    return json.dumps(fields | {"members": members} | changes).encode()


def listing(*members, **changes):
    return tar.head(manifest(members=members, **changes), None) + tar.END


HEAD, A, B, END = tar.head(manifest(), None), ours("a"), ours("b"), tar.END
WHOLE = HEAD + A + B + END
SPARSE = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0"}
CASES = {
    "is empty": b"",
    "not a tar file": b"<html>Not found</html>" * 100,
    "compressed with gzip": gzip.compress(WHOLE),
    "does not begin with manifest.json": A + END,
    "manifest.json is not provision's": member("manifest.json", b'[{"Layers": []}]') + END,
    "was repacked": member("manifest.json", manifest()) + A + B + END,
    f"has {len(WHOLE) - 1} bytes, and should have {len(WHOLE)}": WHOLE[:-1],
    "files/b does not match its checksum": WHOLE.replace(b"second", b"Second"),
    "manifest does not match its checksum": WHOLE.replace(b"2026", b"2027"),
    "data after files/a": WHOLE.replace(b"first\0", b"first!"),
    "4 bytes of trailing data": WHOLE + b"PK\5\6",
    "has format 3": tar.head(manifest(format=3, novelty=1), None) + END,
    "files/c is not listed": HEAD + A + B + member("files/c") + END,
    "files/a is repeated": HEAD + A + A + B + END,
    "manifest.json is repeated": HEAD + A + B + HEAD + END,
    "files/a is missing": HEAD + B + END,
    "files/b is missing": HEAD + A + END,
    "files/a is a link": HEAD + member("files/a", type=tarfile.SYMTYPE, linkname="b") + B + END,
    "files/b is a link": HEAD + A + member("files/b", type=tarfile.LNKTYPE, linkname="a") + END,
    "files/a is a device": HEAD + member("files/a", type=tarfile.CHRTYPE) + B + END,
    "files/a is a sparse": HEAD + member("files/a", b"first", pax_headers=SPARSE) + B + END,
    "files/a has another size or header": HEAD + member("files/a", b"first", mode=0o4755) + B + END,
    "/a lies outside": HEAD + member("/a") + B + END,
    "files/../../a lies outside": HEAD + member("files/../../a") + B + END,
    "oversized pax header": member("x", type=tarfile.XHDTYPE, size=10**9) + END,
    "manifest.json is oversized": member("manifest.json", size=10**9) + END,
    "'../a' is not a plain one": listing(entry("../a", b"")),
    "manifest.json is repeated.": listing(entry("manifest.json", b"")),
    "a/b lies under another": listing(entry("a", b"1"), entry("a/b", b"2")),
    "install.pyz is not its last": listing(entry("install.pyz", b"1"), entry("a", b"2")),
    "inherits files, and from no bundle": listing(inherited=[entry("a", b"")]),
    "files/c is neither a member nor inherited": listing(
        contents={"files": [{"name": "c", "sha256": sha(b"c")}]}
    ),
}


def test_the_cases_start_from_a_good_bundle(tmp_path):
    (tmp_path / "b").write_bytes(WHOLE)
    assert b"".join(open_bundle(tmp_path / "b", None, Reporter()).read(sha(b"second"))) == b"second"


@pytest.mark.parametrize("cause", CASES)
def test_a_bad_file(tmp_path, cause):
    (tmp_path / "b").write_bytes(CASES[cause])
    assert cause in refused(tmp_path / "b")


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "There is no file" in refused(tmp_path / "absent")
    assert "is a folder" in refused(tmp_path)
    assert "is a pipe" in refused(tmp_path / "pipe")
    assert "cannot be read" in refused(tmp_path / ("n" * 300))


@pytest.mark.parametrize(
    ("part", "becomes", "cause"),
    [
        ("b.001", None, "b.001 is missing"),
        ("b.002", None, "has 3 parts, and b.002 is missing"),
        ("b.003", None, "has 3 parts, and b.003 is missing"),
        ("b.002", bytes(M - 1), "b.002 is truncated, or is a part of another bundle"),
        ("b.002", b"x" * M, "b.002 or b.003 is damaged, was altered or is a part of another"),
        ("b.004", b"x", "b.004 is a part of another bundle"),
    ],
    ids=["first", "middle", "last", "short", "other", "surplus"],
)
def test_a_bad_part(tmp_path, part, becomes, cause):
    bundle_of_files(tmp_path / "b", {"a": bytes(2 * M)}, split=M)
    (tmp_path / part).write_bytes(becomes) if becomes else (tmp_path / part).unlink()
    assert cause in refused(tmp_path / "b")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("ours", "other"):
        signing_key(folder / name)
    small_bundle(folder / "signed", SAMPLE, SAMPLE_FILES, launcher=b"zip", sign=folder / "ours")
    small_bundle(folder / "unsigned", SAMPLE, SAMPLE_FILES, launcher=b"zip")
    return folder


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("# keys\r\n{other}\r\n\r\n{ours}", None),
        ('a@site.example namespaces="git" {ours}\n*@site.example,b {ours}', None),
        ('a namespaces="provision-bundle" {ours}', None),
        ("{other}\n# {ours}", "does not allow"),
        ('a namespaces="git" {ours}', "does not allow"),
        ('a valid-before="20200101" {ours}', "does not allow"),
        ("a cert-authority {ours}", "does not allow"),
        ("nothing", "holds no public SSH key"),
    ],
)
def test_trust(keys, tmp_path, lines, cause):
    public = {name: (keys / f"{name}.pub").read_text().strip() for name in ("ours", "other")}
    (tmp_path / "trust").write_text(lines.format(**public))
    if cause:
        assert cause in refused(keys / "signed", tmp_path / "trust")
    else:
        assert open_bundle(keys / "signed", tmp_path / "trust", Reporter()).caution is None


def test_without_trust_a_signature_is_only_named(keys):
    assert "is signed by SHA256:" in open_bundle(keys / "signed", None, Reporter()).caution
    assert "is not signed" in refused(keys / "unsigned", keys / "ours.pub")


def test_a_bad_signature_is_refused_before_the_manifest_is_read(keys, tmp_path):
    good = sign_manifest(manifest(), keys / "ours")
    for text, signature in ((manifest(format=3), good), (manifest(), good + b"PK\5\6")):
        (tmp_path / "b").write_bytes(tar.head(text, signature) + A + B + END)
        assert "signature does not match" in refused(tmp_path / "b")


@settings(max_examples=100, deadline=None)
@given(data=st.data(), name=st.sampled_from(["signed", "unsigned"]), cut=st.booleans())
def test_no_damage_goes_unnoticed(keys, data, name, cut):
    damaged = bytearray((keys / name).read_bytes())
    position = data.draw(st.integers(0, len(damaged) - 1))
    if cut:
        del damaged[position:]
    else:
        damaged[position] ^= data.draw(st.integers(1, 255))
    (keys / "damaged").write_bytes(damaged)
    try:
        opened = open_bundle(keys / "damaged", None, Reporter())
    except InputError:
        return
    # ssh-keygen allows a signature more than one spelling.
    whole = open_bundle(keys / name, None, Reporter())
    assert (name, cut, opened.id, opened.signer) == ("signed", False, whole.id, whole.signer)
    assert position < min(offset for offset, _ in whole.places.values())


def test_format_1_always_opens():
    """Nothing in this bundle may be changed to make the test pass."""
    bundle = open_bundle(GOLDEN / "format-1.bundle", GOLDEN / "format-1.pub", Reporter())
    assert b"".join(bundle.read(bundle.manifest.contents.runfiles[0].sha256)) == b"runfile"
    assert [each.path for each in bundle.manifest.inherited] == ["files/notes.txt"]
    with tarfile.open(GOLDEN / "format-1.bundle") as archive:
        stored = json.load(archive.extractfile("manifest.json"))
    assert bundle.manifest.model_dump(mode="json", exclude_unset=True) == stored
