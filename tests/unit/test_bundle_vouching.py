"""A bundle is used only if something vouches for it, whichever way it comes in."""

import os
import platform
import re
import sys

import pexpect
import pytest

from provisioner.bundle.installer import vouching
from provisioner.cli import bundle_build
from provisioner.cli.bundle import bundle as group
from tests.command import BIN, ROOT, environment, provision, run
from tests.unit.bundles import SAMPLE_FILES, bundle_of_files, made_here, sha, signing_key
from tests.unit.starting import make_bundle, refused, start
from tests.unit.test_bundle_reader import GOLDEN

UNVOUCHED = "Nothing vouches for site.bundle"
PLAN = ("plan", "-i", "prod", "--bundle", "site.bundle")
OTHER = sha(SAMPLE_FILES[0])


@pytest.fixture
def folder(site, monkeypatch):
    folder = site({})
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder


@pytest.fixture
def made(folder):
    return bundle_of_files(folder / "site.bundle", {"notes": b"text"})


def connected(folder):
    return (folder / "connected").exists()


def on_terminal(folder, answer, *argv):
    """All that was shown, and the exit status. With None for the answer, nothing may be asked."""
    options = {"cwd": folder, "env": environment(folder), "encoding": "utf-8", "timeout": 300}
    with pexpect.spawn(str(argv[0]), list(map(str, argv[1:])), **options) as terminal:
        asked = terminal.expect([r"\[y/N\]: ", pexpect.EOF]) == 0
        shown = terminal.before
        assert asked == (answer is not None), shown
        if asked:
            terminal.sendline(answer)
            shown += terminal.read()
    return shown, terminal.exitstatus


@pytest.mark.parametrize("verb", [("--yes",), ("plan",), ("verify",), ("rollback",), ("doctor",)])
def test_no_verb_uses_an_unsigned_bundle_and_a_pipe_cannot_say_yes(folder, made, verb):
    result = provision(*verb, "-i", "prod", "--bundle", "site.bundle", cwd=folder, input="y\n")
    assert (result.status, UNVOUCHED in result.stderr) == (2, True), result
    assert made.id not in result.stderr
    assert not connected(folder)


def test_a_signature_by_a_key_that_nobody_named_vouches_for_nothing(folder):
    bundle_of_files(folder / "site.bundle", {"a": b"a"}, sign=signing_key(folder / "key"))
    result = provision(*PLAN, cwd=folder)
    assert (result.status, UNVOUCHED in result.stderr, connected(folder)) == (2, True, False)
    provision(*PLAN, "--trust", "key.pub", cwd=folder)
    assert connected(folder)


def test_each_bundle_needs_its_own_digest(folder, made):
    update = bundle_of_files(folder / "more.bundle", {"more": b"more"}, since=made)
    both = (*PLAN, "--bundle", "more.bundle", "--digest", f"sha256:{update.id}")
    result = provision(*both, cwd=folder)
    assert f"site.bundle has the digest sha256:{made.id[:12]}..." in result.stderr
    assert (result.status, connected(folder)) == (2, False)
    provision(*both, "--digest", f" {made.id.upper()}", cwd=folder)
    assert connected(folder)


def test_half_a_digest_is_no_digest(folder, made):
    result = provision(*PLAN, "--digest", made.id[:12], cwd=folder)
    assert (result.status, "64 hexadecimal digits" in result.stderr) == (2, True), result


def test_plain_ansible_needs_the_same(folder, made):
    def playbook(settings):
        inventory = ("-i", "inventory/prod", "-e", f"provision_bundle=site.bundle {settings}")
        return run(BIN / "ansible-playbook", ROOT / "playbooks/site.yml", *inventory, cwd=folder)

    result = playbook("provision_approve=true")
    assert result.status != 0 and UNVOUCHED in result.stdout + result.stderr, result
    assert not connected(folder)
    playbook(f"provision_bundle_digest=sha256:{made.id}")
    assert connected(folder)


def test_the_operator_can_vouch_on_a_terminal_and_yes_is_not_that(folder, made):
    command = (BIN / "provision", *PLAN)
    shown, status = on_terminal(folder, "", *command)
    assert (f"sha256:{made.id}" in shown, status, connected(folder)) == (True, 2, False), shown
    shown, status = on_terminal(folder, None, *command, "--yes")
    assert (UNVOUCHED in shown, status, connected(folder)) == (True, 2, False), shown
    on_terminal(folder, "y", "sh", "-c", '"$@" >log 2>&1', "sh", *command)
    assert connected(folder)


def test_create_prints_the_digest_and_vouches_for_its_own_bundle(folder, made, monkeypatch, capsys):
    monkeypatch.setattr(bundle_build, "gather", lambda *_: (made.manifest.contents, {}))
    monkeypatch.chdir(folder)
    os.rename("site.bundle", "old.bundle")
    target = "--target=os=debian13,gpu=H100"
    arguments = ["create", "-o", "site.bundle", "--since=old.bundle", "--cache=cache", target]
    group.main(arguments, standalone_mode=False)
    printed = capsys.readouterr().out
    (digest,) = re.findall(r"Digest: (sha256:\w{64})", printed)
    assert f"--bundle old.bundle --digest {digest} --digest EARLIER_DIGEST" in printed

    unpack = ("bundle", "unpack", "site.bundle")
    elsewhere = {"cwd": folder, "env": {"XDG_STATE_HOME": str(folder / "another-user")}}
    assert UNVOUCHED in provision(*unpack, "a", **elsewhere).stderr
    assert not (folder / "a").exists()
    assert provision(*unpack, "a", "--digest", digest, **elsewhere).status == 0
    assert provision(*unpack, "b", "--digest", OTHER, cwd=folder).status == 2
    provision(*PLAN, cwd=folder)
    assert connected(folder)


def test_the_record_holds_only_for_its_user_and_machine(folder, monkeypatch):
    vouching.remember_made(OTHER)
    assert vouching.was_made_here(OTHER) and not vouching.was_made_here(sha(b"else"))
    for module, name, value in ((platform, "node", "other.example"), (os, "geteuid", 4242)):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, lambda value=value: value)
            assert not vouching.was_made_here(OTHER)
    (folder / "provision/bundles-made").chmod(0o777)
    assert not vouching.was_made_here(OTHER)


def test_only_the_newest_records_are_kept(folder, monkeypatch):
    monkeypatch.setattr(vouching, "MOST_REMEMBERED", 1)
    vouching.remember_made(OTHER)
    os.utime(next((folder / "provision/bundles-made").iterdir()), (0, 0))
    vouching.remember_made(sha(b"new"))
    assert vouching.was_made_here(sha(b"new")) and not vouching.was_made_here(OTHER)


def test_a_bundle_of_format_1_is_vouched_for_in_the_same_ways(folder):
    unpack = ("bundle", "unpack", GOLDEN / "format-1.bundle", "out")
    assert "Nothing vouches" in provision(*unpack, cwd=folder).stderr
    assert provision(*unpack, "--trust", GOLDEN / "format-1.pub", cwd=folder).status == 0


@pytest.mark.parametrize("signed", [False, True])
def test_the_installer_needs_the_same(folder, signed):
    """Once it is past this check, it finds that the bundle is for another Python."""
    key = signing_key(folder / "key") if signed else None
    made = make_bundle(folder / "site.bundle", on=[("3.98", "other")], here=False, sign=key)
    passed = "has provision for Python 3.98"
    assert UNVOUCHED in refused(start(folder, "site.bundle"))
    assert "--digest does not name" in refused(start(folder, "site.bundle", "--digest", OTHER))
    assert "malformed" in refused(start(folder, "site.bundle", "--digest", "abc"))
    assert passed in refused(start(folder, "site.bundle", "--digest", f"sha256:{made.id}"))
    assert UNVOUCHED in on_terminal(folder, "n", sys.executable, "site.bundle")[0]
    assert passed in on_terminal(folder, "yes", sys.executable, "site.bundle")[0]
    made_here(made, folder / "state")
    assert passed in refused(start(folder, "site.bundle"))
