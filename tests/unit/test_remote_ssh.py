"""ssh's config and the host keys on record, with no connection."""

import subprocess

import pytest

from provisioner.remote.host_keys import HostKey, Known
from provisioner.remote.openssh import resolve
from provisioner.remote.target import Login
from provisioner.stages.remote_call import RemoteError

HOST = "gpu01.example"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("keys"), {}
    for name, kind in (("own", "ed25519"), ("other", "ed25519"), ("ecdsa", "ecdsa")):
        subprocess.run(["ssh-keygen", "-qt", kind, "-N", "", "-f", folder / name], check=True)
        made[name] = " ".join((folder / f"{name}.pub").read_text().split()[:2])
    return made


def route(folder, config="", *arguments):
    files = f'Host *\nUserKnownHostsFile "{folder}/known hosts" {folder}/second\n'
    (folder / "config").write_text(f"{config}\n{files}GlobalKnownHostsFile none\n")
    return resolve(Login(HOST, ("-F", str(folder / "config"), *arguments)))


def key_of(text):
    return HostKey(kind=text.split()[0], blob=text.split()[1])


@pytest.mark.parametrize(
    ("config", "lines", "verdict"),
    [
        ("", "gpu01.example {own}", None),
        ("", "gpu01.example {other}\n*.example {own} a comment", None),
        ("", "*.example,!gpu01.* {own}", "host-key-unknown error"),
        ("", "gpu01.example {other}", "host-key-changed error"),
        ("", "gpu01.example {ecdsa}", "host-key-changed error"),
        ("", "gpu01.example {own}\n@revoked * {own}", "host-key-changed error"),
        ("", "@cert-authority * {own}", "host-key-unknown error"),
        ("Port 2222", "[gpu01.example]:2222 {own}", None),
        ("Port 2222", "gpu01.example {own}", None),
        ("Port 2222", "gpu01.example {other}", "host-key-unknown error"),
        ("Port 2", "gpu01.example {own}\n[gpu01.example]:2 {other}", "host-key-changed error"),
        ("HostKeyAlias a\nPort 2222", "a {own}\ngpu01.example {other}", None),
        ("StrictHostKeyChecking no", "", "host-key-unknown warning"),
        ("StrictHostKeyChecking no", "gpu01.example {other}", "host-key-changed error"),
    ],
)
@pytest.mark.parametrize("file", ["known hosts", "second"])
def test_a_key_is_judged_as_ssh_would(tmp_path, keys, config, lines, verdict, file):
    (tmp_path / file).write_text(lines.format(**keys) + "\n")
    found = Known.of(route(tmp_path, config)).judge(key_of(keys["own"]), "The node's")
    assert (found and f"{found.code} {found.severity}") == verdict


def test_a_key_is_recorded_once_on_a_line_of_its_own(tmp_path, keys):
    file = tmp_path / "known hosts"
    file.write_text(f"other.example {keys['other']}")
    known = Known.of(route(tmp_path, "Port 2222"))
    codes = [known.record(key_of(keys[name]), "Its").code for name in ("own", "own", "other")]
    assert codes == ["host-key-recorded", "host-key-recorded", "host-key-changed"]
    assert file.read_text().splitlines()[1:] == [f"[{HOST}]:2222 {keys['own']}"]


def test_a_key_that_would_not_be_kept_is_not_said_to_be(tmp_path, keys):
    known = Known.of(route(tmp_path, "UserKnownHostsFile /dev/null"))
    assert known.record(key_of(keys["own"]), "Its").code == "host-key-not-recorded"


@pytest.mark.parametrize(
    ("config", "proxy"),
    [
        ("", None),
        ("ProxyJump none", None),
        ("ProxyJump Gate", "ssh -F {config} -W '[gpu01.example]:22' -- Gate"),
        (
            "ProxyJump a.example,me@[2001:db8::1]:23",
            "ssh -F {config} -J a.example -l me -p 23 -W '[gpu01.example]:22' -- 2001:db8::1",
        ),
        (
            "HostName b.example\nUser u\nProxyCommand nc %h %p %r %n 5%%",
            "nc b.example 22 u {host} 5%",
        ),
    ],
)
def test_the_way_through_a_proxy(tmp_path, config, proxy):
    expected = proxy and proxy.format(config=tmp_path / "config", host=HOST)
    assert route(tmp_path, config).proxy == expected


def test_a_config_that_ssh_refuses_is_a_finding(tmp_path):
    with pytest.raises(RemoteError, match="nonsense") as failure:
        route(tmp_path, "Nonsense yes")
    assert failure.value.finding.code == "ssh-unusable"
