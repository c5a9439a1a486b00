"""A node's repositories and keys: the node's script reads a folder that stands for /etc."""

import base64
import hashlib
import json
import os
import subprocess
import sys

import pytest

from provisioner.errors import ParseError
from provisioner.node import redaction
from provisioner.node.packages import dry_run, managers, origins
from provisioner.stages import script
from provisioner.survey.facts import parse_survey
from provisioner.survey.openpgp import keyring_of
from provisioner.survey.origins import parse_origins, parse_version_locked
from provisioner.survey.raw import Survey, shaped
from provisioner.survey.saved import scrubbed_origins
from provisioner.survey.sections import Command, RawOrigins
from tests.unit import nodes

TOKEN = "q7Xk2Pz9Lm4Rt8Wb"
MIRROR = "http://mirror.example"


def key(number, tag=6):
    """A packet and its fingerprint."""
    body = b"\x04" + bytes([number]) * 50
    fingerprint = hashlib.sha1(b"\x99\x00\x33" + body).hexdigest().upper()
    return bytes([0x80 | tag << 2, 0x33]) + body, fingerprint


(A, FIRST), (B, SECOND), (C, THIRD), (SUB, SUBKEY) = key(1), key(2), key(3), key(4, tag=14)


@pytest.fixture
def collect(tmp_path, monkeypatch):
    """ROOT in a file stands for the folder."""

    def rooted(path):
        return path if path.startswith(str(tmp_path)) else f"{tmp_path}{path}"

    read, matches = origins.read, origins.matches
    monkeypatch.setattr(origins, "read", lambda path: read(rooted(path)))
    monkeypatch.setattr(
        origins,
        "matches",
        lambda *patterns: [
            path.removeprefix(str(tmp_path))
            if "/keys/" not in path and ".gpg" not in path
            else path
            for path in matches(*map(rooted, patterns))
        ],
    )

    def with_files(files, node="bare", said=None):
        for path, content in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / path).write_bytes(data.replace(b"ROOT", bytes(tmp_path)))
        answers = {"--print-architecture": "amd64\n"} | (said or {})

        def run(argv, *_):
            return {"status": 0, "stdout": "".join(answers.get(word, "") for word in argv)}

        monkeypatch.setattr(origins, "run", run)
        monkeypatch.setattr(managers, "current", managers.Apt if node == "bare" else managers.Dnf)
        collected = dry_run.origins() | ({"architecture": "x86_64"} if node != "bare" else {})
        raw = scrubbed_origins(shaped(RawOrigins, collected))
        assert "hunter2" not in json.dumps(collected)
        assert TOKEN not in json.dumps(collected)
        return raw, parse_origins(raw, parse_survey(shaped(Survey, nodes.survey(node))))

    return with_files


def test_apts_entries_for_this_architecture(collect):
    lines = f"""
        # the password is hunter2
        deb https://me:hunter2@mirror.example/debian/ trixie main contrib # hunter2
        deb [arch=arm64] {MIRROR}/ports trixie main
        deb [ arch=arm64,amd64 ] {MIRROR}/both/$(ARCH) /
        deb [arch-=amd64] {MIRROR}/others trixie main
        deb [arch=arm64 arch+=amd64] {MIRROR}/query?token=hunter2 $(ARCH)/
        deb-src {MIRROR}/source trixie main
        deb cdrom:[Debian GNU/Linux 13]/ trixie main
        deb s3://bucket.example/debian trixie main
        deb {MIRROR}/odd tri"xie main
        deb {MIRROR}/{TOKEN}/paid trixie main
        deb file:/mnt/debian ./
    """
    stanzas = (
        "Types: deb deb-src\nURIs: mirror+file://ROOT/etc/apt/mirrors/debian.list\n"
        "Suites: trixie trixie-updates\nX-Password: hunter2\nComponents: main\n\n"
        f"Types: deb\nURIs: {MIRROR}/arm\nSuites: trixie\nArchitectures: arm64 riscv64\n\n"
        f"Types: deb\nURIs: {MIRROR}/off\nSuites: trixie\nEnabled: no\n"
    )
    _, found = collect(
        {
            "etc/apt/sources.list": lines,
            "etc/apt/sources.list.d/cloud.sources": stanzas,
            "etc/apt/sources.list.d/provision-driver.list": f"deb {MIRROR}/cuda ./",
            "etc/apt/mirrors/debian.list": f"# x\n{MIRROR}/near\tpriority:1\n{MIRROR}/far\n",
        }
    )
    assert [(each.url, each.suite, *each.components) for each in found.sources] == [
        ("https://mirror.example/debian", "trixie", "main", "contrib"),
        (f"{MIRROR}/both/amd64", "/"),
        (f"{MIRROR}/query", "amd64/"),
        (f"{MIRROR}/HIDDEN/paid", "trixie", "main"),
        ("file:/mnt/debian", "./"),
        (f"{MIRROR}/near", "trixie", "main"),
        (f"{MIRROR}/near", "trixie-updates", "main"),
    ]


INLINE = "".join(f"\n {line or '.'}" for line in keyring_of(C).text.splitlines())


@pytest.mark.parametrize(
    ("signed_by", "trusted"),
    [
        ("", {FIRST, SECOND}),
        ("ROOT/keys/c.asc", {THIRD}),
        ("ROOT/keys/c.asc,ROOT/etc/apt/trusted.gpg", {THIRD, FIRST}),
        ("\n ROOT/keys/c.asc\n ROOT/keys/ab.gpg", {THIRD, FIRST, SECOND}),
        (SECOND.lower(), {SECOND}),
        (f"ROOT/keys/ab.gpg {SUBKEY}!", {FIRST}),
        (THIRD, set()),
        (INLINE, {THIRD}),
        ("ROOT/keys/absent.gpg", set()),
        ("ROOT/keys/private.gpg ROOT/keys/shadow ROOT/keys", set()),
    ],
)
def test_the_keys_that_apt_trusts_for_an_entry(collect, signed_by, trusted):
    option = f"Signed-By: {signed_by}\n" if signed_by else ""
    raw, found = collect(
        {
            "etc/apt/sources.list.d/a.sources": f"Types: deb\nURIs: {MIRROR}\nSuites: ./\n{option}",
            "etc/apt/trusted.gpg": A,
            "etc/apt/trusted.gpg.d/b.gpg": B,
            "etc/apt/trusted.gpg.d/c.gpg~": C,
            "keys/c.asc": f"hunter2\n{keyring_of(C).text}",
            "keys/ab.gpg": A + SUB + B,
            "keys/private.gpg": C + key(5, tag=5)[0],
            "keys/shadow": "root:hunter2",
        }
    )
    assert set(found.sources[0].keys) == set(found.keys) == trusted
    assert all(found.keys[each].fingerprints == (each,) for each in trusted)
    kept = b"".join(map(base64.b64decode, raw.keyrings.values()))
    assert b"hunter2" not in kept
    assert key(5, tag=5)[0] not in kept


REPOSITORIES = f"""
[baseos]
mirrorlist={MIRROR}/list?arch=$basearch&repo=BaseOS-$releasever$rltype&auth=hunter2&infra=$infra
#baseurl={MIRROR}/unused
gpgkey=file://ROOT/keys/KEY-$releasever
password=hunter2
[appstream]
baseurl=ftp://mirror.example/first
  https://$user:$pass@mirror.example/$contentdir/${{releasever}}/$basearch/os/?hunter2
gpgkey=file://ROOT/keys/KEY-9,
  {MIRROR}/key
[crb]
baseurl=$site/{TOKEN}/crb/$elstoken
enabled=0
[epel]
metalink={MIRROR}/metalink?repo=epel${{releasever_minor:+-z}}-${{next:-$releasever}}
enabled=0
[devel]
baseurl={MIRROR}/devel
enabled=0
[unset]
baseurl={MIRROR}/$nobody/os
"""


def test_dnfs_repositories(collect):
    variables = {"rltype": "", "contentdir": "pub/rocky", "site": "http://me:hunter2@site.example"}
    variables |= dict.fromkeys(("user", "pass", "elstoken", "unused"), "hunter2")
    _, found = collect(
        {f"etc/dnf/vars/{name}": f"{value}\n" for name, value in variables.items()}
        | {
            "etc/yum.repos.d/rocky.repo": REPOSITORIES,
            "etc/yum.repos.d/provision-driver.repo": f"[provision-driver]\nbaseurl={MIRROR}/cuda",
            "etc/dnf/dnf.conf": f"[main]\nproxy_password=hunter2\n[old]\nbaseurl={MIRROR}/old\n",
            "etc/dnf/modules.d/a.module": "[a]\nname=a\nstream=1.2\nprofiles=\nstate=enabled\n",
            "etc/dnf/modules.d/b.module": "[b]\nname=b\nstream=\nprofiles=\nstate=disabled\n",
            "etc/dnf/modules.d/c.module": "[c]\nname=c\nstream=\nprofiles=\nstate=\n",
            "keys/KEY-9": keyring_of(A).text,
        },
        node="rocky",
        said={"gpg-pubkey": keyring_of(B).text},
    )
    assert {s.id: (s.url, s.is_list, s.enabled, set(s.keys)) for s in found.sources} == {
        "old": (f"{MIRROR}/old", False, True, {SECOND}),
        "baseos": (f"{MIRROR}/list?arch=x86_64&repo=BaseOS-9", True, True, {FIRST}),
        "appstream": ("https://mirror.example/pub/rocky/9/x86_64/os", False, True, {FIRST, SECOND}),
        "crb": ("http://site.example/HIDDEN/crb/HIDDEN", False, False, {SECOND}),
        "epel": (f"{MIRROR}/metalink?repo=epel-9", True, False, {SECOND}),
    }
    assert found.streams == ("a:1.2", "b:")


@pytest.mark.parametrize(
    ("files", "release"),
    [({}, "10/10/1"), ({"etc/dnf/vars/releasever": "9.4\n"}, "9.4/9/4")],
)
def test_the_release_is_the_sites_else_the_release_packages(collect, files, release):
    repository = f"[a]\nbaseurl={MIRROR}/$releasever/$releasever_major/$releasever_minor\n"
    provides = "system-release(releasever) = 10\nsystem-release(releasever_minor) = 1\n"
    _, found = collect(
        files | {"etc/yum.repos.d/a.repo": repository}, "rocky", {"--whatprovides": provides}
    )
    assert found.sources[0].url == f"{MIRROR}/{release}"


def rows(*packages):
    return "".join("\t".join(each) + "\n" for each in packages)


def test_debians_tied_packages(collect):
    listed = rows(
        ("libc-bin", "amd64", "installed", ",libc6 (>> 2.41), libc6 (<< 2.42)", ""),
        ("libc6", "amd64", "installed", ",libgcc-s1", ""),
        ("libgcc-s1", "amd64", "installed", ",libc6 (>= 2.35)", ""),
        ("module", "all", "installed", "absent (= 1) | python3:any (<= 3.14),", ""),
        ("python3", "amd64", "installed", ",", ""),
        ("plugin", "amd64", "installed", ",host-abi (= 2)", ""),
        ("host", "amd64", "installed", ",", "other, host-abi (= 2)"),
        ("lonely", "amd64", "installed", ",gone (= 1)", ""),
        ("gone", "amd64", "config-files", ",", ""),
        ("foreign", "i386", "installed", ",libgcc-s1 (= 1)", ""),
    )
    _, found = collect({}, said={"--show": listed})
    assert found.tied == ("host", "libc-bin", "libc6", "module", "plugin", "python3")
    assert set(found.installed) - set(found.tied) == {"libgcc-s1", "lonely"}


def test_els_tied_packages(collect):
    listed = rows(
        ("glibc", "x86_64", "installed", "config(glibc) = 2,", "config(glibc),glibc(x86-64),"),
        ("nscd", "x86_64", "installed", "glibc(x86-64) = 2.34-1,", ""),
        ("bash", "x86_64", "installed", "config(bash) = 5,rpmlib(X) <= 1,", "config(bash),"),
        ("rpm", "x86_64", "installed", "(plugin(x86-64) = 4 if selinux-policy-base),", ""),
        ("policy", "noarch", "installed", "bash >= 4,", "selinux-policy-base,"),
        ("waiting", "noarch", "installed", "(this if that),", ""),
        ("python3", "x86_64", "installed", "", "python(abi),"),
        ("python3-six", "noarch", "installed", "python(abi) = 3.9,", ""),
        ("gpg-pubkey", "(none)", "installed", "", ""),
    )
    _, found = collect({}, "rocky", {"--all": listed})
    assert found.tied == ("glibc", "nscd", "policy", "rpm", "waiting")
    assert set(found.installed) - set(found.tied) == {"bash", "python3", "python3-six"}


@pytest.mark.parametrize("listed", [Command(status=None), Command(stdout="half\ta row\n")])
def test_a_list_of_packages_that_failed_is_not_an_empty_one(listed):
    with pytest.raises(ParseError):
        parse_version_locked(listed, "amd64")


def test_the_script_runs_as_it_is_sent():
    sent = script.script(dry_run.origins, {})
    python = os.environ.get("PYTHON36", sys.executable)
    done = subprocess.run([python, "-IB", "-"], input=sent, capture_output=True, check=True)
    raw = shaped(RawOrigins, script.answer(done.stdout.decode()))
    installed, tied = parse_version_locked(raw.packages, raw.architecture)
    assert "bash" in installed
    assert set() < tied < installed


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("https://me:hun/ter'2@a.example/x", "https://a.example/x"),
        ("(from https://a.example/x?sig=1&repo=9).", "(from https://a.example/x?repo=9&HIDDEN)."),
        (f"'http://a.example/{TOKEN}'", "'http://a.example/HIDDEN'"),
        ("http://a.example/00000000-0000-4000-8000-000000000000/x", "http://a.example/HIDDEN/x"),
        ("http://a.example/abcdefghijklmnopqrstuvwx/x", "http://a.example/HIDDEN/x"),
        ("http://provision-secret:proxy@a.example:3128", None),
        ("http://a.example/archive/20240101T000000Z/RockyLinuxBaseOS9", None),
        ("http://a.example/580.126.09/NVIDIA-Linux-x86_64-580.126.09.run", None),
        ("http://a.example/rhel9/x86_64/RPM-GPG-KEY-D42D0685", None),
        (f"file:///mnt/{TOKEN}", None),
    ],
)
def test_what_is_hidden_of_a_url(text, kept):
    assert redaction.hide(text) == (kept or text)
    assert redaction.hide(kept or text) == (kept or text)
