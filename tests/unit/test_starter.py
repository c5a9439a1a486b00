"""The installer in a bundle, run as an operator would."""

import ast
import fcntl
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from provisioner.builder.wheels import launcher
from tests.command import ROOT, run
from tests.unit.starting import MACHINE, PYTHON, make_bundle, refused, start

# For a site that runs no code of the bundle's before it has checked it.
BY_HAND = """
tar -xf site.bundle manifest.json manifest.json.sig install.pyz
ssh-keygen -Y verify -f allowed_signers -I builder -n provision-bundle -s manifest.json.sig \
  < manifest.json
grep -A1 '"path": "install.pyz"' manifest.json | grep "$(sha256sum < install.pyz | cut -c-64)"
python3 install.pyz site.bundle --trust allowed_signers
"""
ELSEWHERE = [("3.98", MACHINE), (PYTHON, "other")]


def says(folder):
    return subprocess.check_output([folder / "bin/provision"], text=True).strip()


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


def replace_in(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def test_the_launcher_is_small_and_for_python_3_6():
    assert len(launcher()) < 30_000
    for path in (ROOT / "provisioner/starter").glob("*.py"):
        assert ast.parse(path.read_text(), feature_version=(3, 6)).body


def test_an_installation_and_its_updates(tmp_path):
    old = make_bundle(tmp_path / "old.bundle", needs=("lib", "dropped"))
    make_bundle(tmp_path / "new.bundle", "import lib; print(2)", "2", since=old)
    make_bundle(tmp_path / "bad.bundle", "raise SystemExit('broken')", "3", since=old)
    make_bundle(tmp_path / "killed.bundle", "import os; os.kill(os.getppid(), 9)", "4", since=old)
    folder = tmp_path / "provision"

    first = start(tmp_path, "old.bundle", PATH=str(tmp_path))
    assert first.stdout.endswith(f"{folder}/bin/provision --inventory prod --bundle old.bundle\n")
    assert "no ssh" in first.stderr
    (folder / "notes").write_text("the operator's")

    before = snapshot(folder)
    assert start(tmp_path, "killed.bundle").status == -9
    assert "nothing was changed: broken" in refused(start(tmp_path, "bad.bundle"))
    assert snapshot(folder) == before and says(folder) == "1"

    update = start(tmp_path, "new.bundle")
    assert update.stdout.endswith("--bundle old.bundle --bundle new.bundle\n"), update
    assert says(folder) == "2" and (folder / "notes").exists()
    assert not [*folder.rglob("dropped*"), *folder.glob(".*")]

    moved = folder.rename(tmp_path / "it's moved")
    assert "`--bundle old.bundle`" in refused(start(tmp_path, "new.bundle", moved))
    assert start(tmp_path, "new.bundle", moved, "--bundle", "old.bundle").status == 0
    assert says(moved) == "2"


def test_a_first_installation_that_is_stopped_leaves_nothing(tmp_path):
    make_bundle(tmp_path / "site.bundle", "import os; os.kill(os.getppid(), 15)")
    assert start(tmp_path, "site.bundle").status == 130
    assert not (tmp_path / "provision").exists()


def test_the_launcher_can_be_checked_before_it_runs(tmp_path):
    (tmp_path / "allowed_signers").write_text(f"builder {make_key(tmp_path / 'key')}")
    make_bundle(tmp_path / "site.bundle", sign=tmp_path / "key")
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    done = run("sh", "-ec", BY_HAND, cwd=tmp_path, env=path)
    assert (done.status, done.stderr, says(tmp_path / "provision")) == (0, "", "1"), done

    replace_in(tmp_path / "site.bundle", b"Stopped.", b"Changed.")
    done = run("sh", "-ec", BY_HAND, cwd=tmp_path, env=path)
    assert done.status == 1 and "Installing" not in done.stdout, done


@pytest.mark.parametrize(
    ("trust", "said"),
    [
        ("{other}{key}", "signed by the trusted key SHA256:"),
        ('a namespaces="git" {key}b namespaces="provision-bundle" {key}', "the trusted key"),
        ('a namespaces="git" {key}', "which trust does not allow"),
        ("{other}# {key}", "which trust does not allow"),
        ("", "holds no public SSH key"),
        (None, "Nothing vouches for site.bundle"),
    ],
)
def test_who_is_trusted(tmp_path, trust, said):
    keys = {name: make_key(tmp_path / name) for name in ("key", "other")}
    make_bundle(tmp_path / "site.bundle", sign=tmp_path / "key", on=ELSEWHERE, here=False)
    (tmp_path / "trust").write_text((trust or "").format(**keys))
    done = start(tmp_path, "site.bundle", *([] if trust is None else ["--trust", "trust"]))
    assert said in done.stdout + done.stderr


def test_a_signature_that_is_absent_wrong_or_cannot_be_checked(tmp_path):
    make_key(tmp_path / "key")
    trust = ("--trust", "key.pub")
    make_bundle(tmp_path / "plain.bundle")
    assert "is not signed" in refused(start(tmp_path, "plain.bundle", *trust))
    first = make_bundle(tmp_path / "site.bundle", sign=tmp_path / "key")
    assert "ssh-keygen" in refused(start(tmp_path, "site.bundle", *trust, PATH=str(tmp_path)))

    other = make_bundle(tmp_path / "other.bundle", version="2", sign=tmp_path / "key")
    signatures = []
    for bundle in first, other:
        with tarfile.open(bundle.name) as tar:
            signatures.append(tar.extractfile("manifest.json.sig").read())
    replace_in(tmp_path / "site.bundle", *signatures)
    assert "signature is not that of its manifest" in refused(start(tmp_path, "site.bundle"))


@pytest.mark.parametrize(
    ("old", "new", "member"),
    [(b"# whole", b"# wrong", "lib-1-py3"), (b'"created": "2', b'"created": "1', "manifest.json")],
)
def test_an_altered_member_is_refused(tmp_path, old, new, member):
    make_bundle(tmp_path / "site.580")
    replace_in(tmp_path / "site.580", old, new)
    said = refused(start(tmp_path, "site.580"))
    assert member in said and "does not match its checksum" in said
    assert not (tmp_path / "provision").exists()


def test_a_split_bundle_starts_from_its_last_part(tmp_path):
    made = make_bundle(tmp_path / "site.bundle", here=False, split=1_000_000)
    done = start(tmp_path, "site.bundle.003", "--digest", made.id)
    assert done.stdout.endswith(f"--bundle site.bundle --digest sha256:{made.id}\n"), done
    assert says(tmp_path / "provision") == "1"
    for part in "site.bundle.002", "site.bundle.001":
        (tmp_path / part).unlink()
        assert f"{part} is missing" in refused(start(tmp_path, "site.bundle.003"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "no file absent"), ("install.pyz", "not a bundle"), ("cut", "ends early")],
)
def test_what_is_no_bundle_is_refused(tmp_path, name, cause):
    make_bundle(tmp_path / "cut")
    os.truncate(tmp_path / "cut", 6000)
    (tmp_path / "install.pyz").write_bytes(launcher())
    assert cause in refused(start(tmp_path, "install.pyz", name))


def test_a_folder_that_is_not_ours_alone_is_refused(tmp_path):
    make_bundle(tmp_path / "site.bundle")
    before = snapshot(tmp_path / "site.bundle-sources")
    for name in "site.bundle-sources", "site.bundle":
        assert "not installed from a bundle" in refused(start(tmp_path, "site.bundle", name))
    assert snapshot(tmp_path / "site.bundle-sources") == before
    assert "No such file" in refused(start(tmp_path, "site.bundle", "absent/provision"))

    (tmp_path / "provision").mkdir()
    lock = os.open(tmp_path / "provision", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    assert "Another installation" in refused(start(tmp_path, "site.bundle"))
    os.close(lock)


def test_another_controller_is_told_what_the_bundle_has(tmp_path):
    make_bundle(tmp_path / "site.bundle", on=ELSEWHERE)
    said = refused(start(tmp_path, "site.bundle"))
    assert f"Python 3.98 on {MACHINE} and for Python {PYTHON} on other" in said
    assert f"`provision bundle create --controller {PYTHON},{MACHINE}`" in said
    (tmp_path / "python3.98").symlink_to(sys.executable)
    said = refused(start(tmp_path, "site.bundle", "a b", PATH=str(tmp_path)))
    assert "Run `python3.98 site.bundle 'a b'`" in said


def test_python_3_6_is_told_which_python_is_needed(tmp_path):
    python = os.environ.get("PYTHON36") or shutil.which("python3.6")
    if not python or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip("set PYTHON36 to a Python 3.6")
    make_key(tmp_path / "key")
    make_bundle(tmp_path / "site.bundle", on=ELSEWHERE, sign=tmp_path / "key")
    (tmp_path / "install.pyz").write_bytes(launcher())
    done = start(tmp_path, "install.pyz", "site.bundle", "--trust", "key.pub", python=python)
    assert "Fix: Install Python 3.98." in refused(done)
