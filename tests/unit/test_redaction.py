"""What `provision logs` hides, and what it must leave."""

import gzip
import time

import pytest

from provisioner.remote.redaction import Redactor, inventory_secrets
from provisioner.remote.support import plain_name, unpacked

REDACTOR = Redactor(inventory_secrets({"provision_proxy_login": "ops:p@ss w/rd", "a_token": True}))
START, END = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("it said p@ss w/rd twice", "w/rd"),
        ("it said p%40ss%20w%2Frd", "%2Frd"),
        ("Basic b3BzOnBAc3Mgdy9yZA==", "b3BzOn"),
        ("https_proxy=http://u:sesame@proxy.example:3128", "sesame"),
        ("GET https://repo.example/a?sig=sesame", "sesame"),
        ("HF_TOKEN=sesame run", "sesame"),
        ("AWS_SECRET_ACCESS_KEY=sesame", "sesame"),
        ("StoragePass=sesame", "sesame"),
        ("rd.iscsi.password=sesame quiet", "sesame"),
        ('{"auth": "open sesame"}', "sesame"),
        ('msg="{\\"password\\":\\"open sesame\\"}"', "sesame"),
        ("Password: 'open sesame'", "sesame"),
        ("kubeadm join --token sesame --v 2", "sesame"),
        ("COMMAND=/usr/bin/docker login -u me -p sesame nvcr.io", "sesame"),
        ("curl -s -u me:sesame host", "sesame"),
        ("Proxy-Authorization: Basic sesame", "sesame"),
        ("with nvapi-sesame" + "x" * 20, "sesame"),
        (f"a: {START}\nb: sesame\nc: {END}\n", "sesame"),
        (f"{START}\nsesame\n", "sesame"),
        (f"sesame\n{END}\n", "sesame"),
    ],
)
def test_it_is_hidden(text, secret):
    assert secret not in REDACTOR.text(text)


@pytest.mark.parametrize(
    "line",
    [
        "NVRM: Xid (PCI:0000:17:00): 79, pid=1, GPU has fallen off the bus.",
        "GPU UUID : GPU-5c89852c-d268-c3f3-1b07-005d5ae1dc3f",
        "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service",
        "Signing key: /var/lib/dkms/mok.key",
        "iommu.passthrough=1 bypass=0 PWD=/root",
        "pam_unix(sudo:auth): authentication failure",
        "Get:1 https://developer.download.nvidia.com/compute/cuda/repos/debian13/x86_64 InRelease",
        "http://provision-secret:proxy@proxy.example:3128",
        "Result: PASS: all True",
    ],
)
def test_it_is_kept(line):
    assert REDACTOR.text(line) == line


def test_a_password_that_is_a_word_of_every_log_is_hidden_only_as_a_password():
    assert Redactor(["nvidia"]).text("nvidia: password=nvidia") == "nvidia: password=HIDDEN"


def test_a_survey_keeps_its_shape_and_loses_a_field_that_is_called_secret():
    survey = {"journal": {"password": "sesame"}, "config": 'token = ""', "paths": {"/token": 1}}
    assert REDACTOR.document(survey, by_pattern=False) == survey | {
        "journal": {"password": "HIDDEN"}
    }


def test_a_long_line_takes_no_long_time():
    start = time.process_time()
    for piece in ("-", "token", "login ", 'token="', "a://", "a://a:", "--a", "eyJ", "eyJ-", START):
        REDACTOR.text("key" + piece * (200_000 // len(piece)))
    assert time.process_time() - start < 5


def test_a_report_is_unpacked_only_as_far_as_allowed_and_never_to_half_a_line():
    parts = gzip.compress(b"one\n") + gzip.compress(b"two\nthree")
    assert unpacked(parts, 100) == (b"one\ntwo\nthree", True)
    assert unpacked(parts, 10) == unpacked(parts[:-6], 100) == (b"one\ntwo\n", False)
    assert unpacked(b"plain\n", 100) == (b"plain\n", True)
    assert unpacked(gzip.compress(b"a\n" * 10**6), 5000) == (b"a\n" * 2500, False)


def test_a_name_cannot_leave_its_folder():
    assert list(map(plain_name, ("..", "a/b", "-x\x1b", ""))) == ["_.", "a_b", "_x_", "_"]


def test_a_host_that_is_called_like_a_secret_keeps_its_entry():
    document = {"nodes": {"head_login": {"state": "ok", "token": "abc"}}}
    assert Redactor([], {"head_login"}).document(document) == {
        "nodes": {"head_login": {"state": "ok", "token": "HIDDEN"}}
    }
