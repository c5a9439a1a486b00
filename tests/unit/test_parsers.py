import re
import shutil
import subprocess

import pytest

from provisioner.errors import ParseError
from provisioner.survey.dry_run import parse_madison, parse_simulation
from provisioner.survey.module import parse_loaded_module
from provisioner.survey.openpgp import parse_keyring
from provisioner.survey.sections import Command
from provisioner.versions import newest_kernel, satisfies
from tests.unit import nodes


@pytest.mark.parametrize(
    ("line", "version", "flavour"),
    [
        ("NVIDIA UNIX x86_64 Kernel Module  520.56.06  Thu Oct  6", "520.56.06", "proprietary"),
        ("NVIDIA UNIX Open Kernel Module for x86_64  610.43.02  Release", "610.43.02", "open"),
        ("NVIDIA UNIX Open Kernel Module for aarch64  595.80  Release", "595.80", "open"),
    ],
)
def test_the_loaded_module(line, version, flavour):
    module = parse_loaded_module(f"NVRM version: {line}\nGCC version:  gcc version 12.2.0\n")
    assert (module.version, module.flavour) == (version, flavour)


def test_a_version_is_matched_whole():
    assert satisfies("595.80-1", "595.80")
    assert not satisfies("595.80.01-1", "595.80")
    assert not satisfies("5950.1-1", "595")


def test_kernels_are_ordered_by_number():
    assert newest_kernel(["6.8.0-100-generic", "6.8.0-51-generic"]) == "6.8.0-100-generic"
    assert newest_kernel(["6.8.0", "6." + "9" * 5000]) != "6.8.0"


def test_what_apt_offers_and_would_do():
    offers = parse_madison(
        " docker.io | 26.1.5+dfsg1-9+b9 | http://mirror.example/debian trixie/main amd64 Packages\n"
        " docker.io | 26.1.5+dfsg1-9 | http://mirror.example/debian trixie/main Sources\n"
    )
    assert [offer.version for offer in offers["docker.io"]] == ["26.1.5+dfsg1-9+b9"]
    simulation = parse_simulation(
        Command(
            stdout="Remv old [1.0]\n"
            "Inst libcuda1 [595.71.05-1] (595.91.07-1 NVIDIA [amd64]) []\n"
            "Inst docker-ce (5:28.2.2-1~debian.13~trixie Docker CE:trixie [amd64])\n"
        )
    )
    assert simulation.removes == ("old",)
    assert simulation.installs == {
        "libcuda1": "595.91.07-1",
        "docker-ce": "5:28.2.2-1~debian.13~trixie",
    }


@pytest.mark.skipif(not shutil.which("gpg"), reason="needs GnuPG")
def test_fingerprints_and_armour_agree_with_gnupg(tmp_path):
    def gpg(*arguments, input=None):
        argv = ["gpg", "--homedir", str(tmp_path), "--batch", "--no-autostart", *arguments]
        return subprocess.run(argv, input=input, capture_output=True, check=True).stdout

    gpg("--import", "/usr/share/keyrings/debian-archive-keyring.gpg")
    keyring = parse_keyring(gpg("--export", "--armor").decode())
    rows = gpg("--show-keys", "--with-colons", input=keyring.text.encode()).decode()
    primaries = re.findall(r"^pub:.*?^fpr:+(\w+)", rows, re.MULTILINE | re.DOTALL)
    assert len(primaries) > 1
    assert list(keyring.fingerprints) == primaries


@pytest.mark.parametrize(
    "text", ["", "<html>", nodes.KEY.replace("mDME", "mEME"), nodes.KEY.replace("mDME", "m*ME")]
)
def test_what_is_not_a_whole_key_is_refused(text):
    with pytest.raises(ParseError):
        parse_keyring(text)
