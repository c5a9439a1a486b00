"""A kernel that enforces signatures. Only a boot undoes that, so this file sorts last."""

import pytest

from .slot import HOLLOW_A100

pytestmark = pytest.mark.real_driver


@pytest.fixture
def enforcing(machine):
    machine.swap(None)
    machine.run("echo 1 >/sys/module/module/parameters/sig_enforce")
    machine.insert(HOLLOW_A100)
    yield machine
    machine.power_off()


def test_plan_names_the_key_that_the_kernel_rejects(site, enforcing):
    assert "Key was rejected by service" in enforcing.run("modprobe nvidia", check=False).stderr
    assert "/var/lib/dkms/mok.pub is not enrolled" in site.errors("plan")["secure-boot-unsigned"]
