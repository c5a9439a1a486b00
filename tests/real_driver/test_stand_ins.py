"""The lab's stand-ins must answer as the real driver does."""

import os
import re

import pytest

from tests import fleet
from tests.e2e.conftest import Site
from tests.lab import NodeSpec

from .machine import UNLOAD
from .slot import HOLLOW_A100, TESLA_K80

pytestmark = pytest.mark.real_driver

KERNEL_LOG = "dmesg --notime | grep -o 'NVRM:.*'"
CUDA = "python3 -c \"import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))\""
# Each list starts with the module unloaded, and runs in order.
REFUSED = ("modprobe nvidia 2>/dev/null", KERNEL_LOG, "nvidia-smi", "nvidia-smi --bogus", CUDA)
LOADED = (
    "nvidia-smi",
    "ls /sys/module/nvidia/initstate /sys/module/nvidia_uvm/initstate /dev/nvidia-uvm",
    "nvidia-smi -q -x",
    "nvidia-smi -L",
    "nvidia-smi --query-gpu=uuid --format=csv,noheader",
    "nvidia-smi nvlink --status",
    "nvidia-smi mig -lgi",
    "nvidia-smi --bogus",
    "rmmod nvidia",
    "rmmod nvidia_uvm && rmmod nvidia && ls /dev/nvidiactl /dev/nvidia0",
    "modprobe nvidia NVreg_RestrictProfilingToAdminUsers=0 NVreg_Bogus=1",
    "grep -E 'Profiling|DeviceFileMode|ExcludedGpus' /proc/driver/nvidia/params",
    "dmesg --notime | grep Bogus",
)


def answers(node, commands):
    """Without the driver's version, in which the two differ."""
    node.run(f"{UNLOAD}dmesg --clear")
    results = {command: node.run(command, check=False) for command in commands}
    return {
        command: (done.returncode, re.sub(r"\d{3}(\.\d+){2}", "V", done.stdout), done.stderr)
        for command, done in results.items()
    }


@pytest.fixture(scope="module")
def snapshot(lab, tmp_path_factory):
    """A lab node's disk, set up like the real one but with the stand-in driver."""
    site = Site(lab, tmp_path_factory.mktemp("twin"))
    try:
        (node,) = site.boot("bare")
        settings = "provision_driver_modules=proprietary provision_engine=none"
        run = site.provision("--reboot", "-e", settings, *fleet.VERSIONS)
        assert run.states == {node.name: "changed"}, run
        name = f"twin-{os.getpid()}"
        node.snapshot(name)
        return name
    finally:
        lab.remove(*site.names)


@pytest.fixture
def twin(lab, snapshot):
    """Boots that disk with these GPUs."""
    yield lambda *gpus: lab.add(NodeSpec("twin01", gpus=gpus, snapshot=snapshot))[0]
    fleet.remove("twin01")


def test_no_card(machine, twin):
    machine.swap(None)
    assert answers(twin(), REFUSED) == answers(machine, REFUSED)


def test_a_card_that_is_too_old(machine, twin):
    machine.swap(TESLA_K80)
    assert answers(twin("102d"), REFUSED) == answers(machine, REFUSED)


def test_a_gpu_that_does_not_start(machine, twin):
    machine.swap(HOLLOW_A100)
    node = twin("2901")  # The proprietary module binds to a B200, and cannot start it.
    assert answers(node, LOADED) == answers(machine, LOADED)
