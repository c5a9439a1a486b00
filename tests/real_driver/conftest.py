import pytest

from provisioner.survey.journal import FAILED, UNFINISHED
from tests.e2e import air_gap
from tests.e2e.conftest import Site, lab
from tests.lab import LabError, NodeSpec, host

from . import machine as qemu
from . import system
from .slot import HOLLOW_A100

__all__ = ["lab"]

NAME = "real01"
SETTINGS = """\
provision_driver_source: distro
provision_engine: none
provision_platforms: []
"""
BUILD_SECONDS = 3600
# No GPU starts here, so the node never passes a verification, and each plan says so as well.
UNVERIFIED = {FAILED, UNFINISHED}


class RealSite(Site):
    """An operator's folder with one node, which gets Debian's own kernel and driver."""

    def __init__(self, lab, folder):
        super().__init__(lab, folder)
        (self.node,) = lab.add(NodeSpec(NAME, gpus=("20b0",)))
        lab.write_inventory(self.inventory, [NAME])
        (self.inventory / "host_vars").mkdir()
        (self.inventory / f"host_vars/{NAME}.yml").write_text(SETTINGS)

    def errors(self, command):
        """By code, what `plan` or `verify` says is wrong with the node."""
        run = self.provision(command)
        assert run.states[NAME] != "ok" and run.status != 0, run
        said = {}
        for finding in run.nodes[NAME]["findings"]:
            if finding["severity"] == "error" and finding["code"] not in UNVERIFIED:
                said[finding["code"]] = said.get(finding["code"], "") + finding["message"]
        return said


def pytest_addoption(parser):
    parser.addoption("--from-bundle", action="store_true", help="install with no network")


def from_bundle(site):
    outside = air_gap.Outside(site.lab, site.folder / "outside")
    air_gap.cut_off(site.node)
    site.provision("plan", "--save-survey", "surveys")
    bundle = outside.create(
        "site.bundle", "-i", site.inventory, "--from-survey", site.folder / "surveys"
    )
    run = site.provision("--bundle", bundle, "--trust", outside.trust, timeout=BUILD_SECONDS)
    assert air_gap.reached(site.node) == []
    air_gap.reconnect(site.node)  # some tests fetch tools of their own
    return run


@pytest.fixture(scope="session")
def site(lab, tmp_path_factory):
    if host.architecture() != "amd64":
        raise LabError("the real driver's tests need an x86_64 machine")
    host.install_packages(qemu.PACKAGES)
    site = RealSite(lab, tmp_path_factory.mktemp("real"))
    yield site
    lab.remove(NAME)


@pytest.fixture(scope="session")
def installation(site, pytestconfig):
    """The run of provision that installs the driver. The reboot is left to QEMU."""
    system.install_real_kernel(site.node)
    if pytestconfig.getoption("from_bundle"):
        run = from_bundle(site)
    else:
        run = site.provision(timeout=BUILD_SECONDS)
    assert run.states == {NAME: "reboot-needed"}, run
    return run


@pytest.fixture(scope="session")
def machine(site, installation):
    system.remove_stand_ins(site.node)
    machine = qemu.Machine(site.node, HOLLOW_A100)
    yield machine
    machine.power_off()
