"""The first boot of the disk that provision prepared."""

import json

import pytest

from tests.command import ROOT

from .conftest import NAME, UNVERIFIED
from .machine import GPU, GPU_ADDRESS

pytestmark = pytest.mark.real_driver

BLACKLIST = "/etc/modprobe.d/provision-blacklist.conf"


@pytest.fixture(scope="module")
def booted(machine):
    machine.power_off()
    machine.power_on()
    return machine


@pytest.fixture(scope="module")
def version(installation):
    return installation.nodes[NAME]["driver"]["installed"]


def test_no_stand_in_is_left(booted):
    owners = booted.run("dpkg --search $(realpath $(which uname dmesg modprobe modinfo))").stdout
    assert {line.partition(":")[0] for line in owners.splitlines()} == {
        "coreutils",
        "kmod",
        "util-linux",
    }
    assert booted.run("find /usr /etc -xdev -lname '*provision-lab*'").stdout == ""
    assert "Debian" in booted.run("cat /proc/version").stdout


def test_dkms_built_the_module_for_the_running_kernel(booted, installation, version):
    assert "driver-install" in installation.nodes[NAME]["applied"]
    release = booted.run("uname -r").stdout.strip()
    status = booted.run("dkms status").stdout
    assert status == f"nvidia-current/{version}, {release}, x86_64: installed\n"


def test_updates_keep_the_driver_and_the_kernels_series(booted, version):
    pins = "/etc/apt/preferences.d/00-provision"
    assert version in booted.run(f"cat {pins}-driver.pref").stdout
    assert "linux-image-amd64" in booted.run(f"cat {pins}-kernel.pref").stdout
    booted.run("dpkg --status linux-headers-amd64")


def test_nouveau_is_blacklisted(booted):
    initramfs = booted.run("lsinitramfs /boot/initrd.img-*").stdout
    assert "/nouveau.ko" in initramfs
    assert BLACKLIST[1:] in initramfs.splitlines()
    assert "nouveau" not in booted.run("lsmod; dmesg").stdout

    # Debian's packages bar nouveau too, so each file is asked alone what udev would ask.
    ask = f"modprobe --dry-run --verbose --use-blacklist $(cat {GPU}/modalias) --config"
    assert "/nouveau.ko" in booted.run(f"{ask} /dev/null").stdout
    assert "/nouveau.ko" not in booted.run(f"{ask} {BLACKLIST}").stdout


def test_the_boot_unit_sets_up_the_real_module(booted, version):
    assert booted.run(f"readlink {GPU}/driver").stdout.endswith("/nvidia\n")
    assert f" {version} " in booted.run("cat /proc/driver/nvidia/version").stdout
    booted.run("test -c /dev/nvidia-uvm")
    units = booted.run("systemctl is-active provision-nvidia-devices nvidia-persistenced")
    assert units.stdout.split() == ["active", "active"]


def test_plan_finds_fault_with_the_card_alone(site, booted, version):
    plan = site.provision("plan")
    codes = {finding["code"] for finding in plan.nodes[NAME]["findings"]}
    assert codes - {"driver-end-of-life", *UNVERIFIED} == {"gpu-missing"}, plan
    assert plan.nodes[NAME]["driver"]["loaded"] == version


def test_verify_explains_a_gpu_that_does_not_start(site, booted):
    smi = booted.run("nvidia-smi", check=False)
    assert (smi.returncode, smi.stdout) == (6, "No devices were found\n")
    (said,) = site.errors("verify").values()
    assert "No devices were found" in said
    assert GPU_ADDRESS in said and "RmInitAdapter failed!" in said


def test_the_probe_finds_its_functions_in_the_real_libcuda(booted):
    program = (ROOT / "provisioner/node/cuda.py").read_text()
    answer = json.loads(booted.run("python3 -", input=program).stdout)
    assert answer == {"call": "cuInit", "result": 999, "error": "CUDA_ERROR_UNKNOWN"}
