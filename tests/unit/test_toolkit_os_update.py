"""An OS update leaves a toolkit that the settings name at its version, though it has no pin."""

import pytest

from provisioner.builder.apt_root import Machine, Root
from provisioner.catalog import load_catalog
from provisioner.survey.dry_run import parse_simulation
from tests.small_debs import deb, publish, text_of
from tests.unit.pipeline import plan_cases

TOOLKIT = load_catalog().toolkit.packages
OLD, NEW = "1.18.2-1", "1.20.0-1"
SETTINGS = {"provision_toolkit_version": "1.18.2", "provision_os_update": True}
APT = {"nvidia": {name: [NEW, OLD] for name in TOOLKIT}, "upgrades": {"libc6": "2"}}


@pytest.mark.parametrize("had", [OLD, NEW])
def test_the_real_apt_upgrades_all_but_the_toolkit(store, tmp_path, had):
    collected = {"packages": dict.fromkeys(TOOLKIT, had)}
    case = {"node": "adopted", "collected": collected, "settings": SETTINGS, "apt": APT}
    plan_cases(store, {"gpu01": case})
    upgrade = store.load("gpu01").plan.steps.packages.commands[-1]

    offered = [deb(name, version) for name in TOOLKIT for version in (OLD, NEW)]
    publish(tmp_path / "archive", None, [*offered, deb("libc6", "2")], suite="/")
    node = Root(tmp_path / "node", "amd64", Machine.read(tmp_path))
    installed = [*(deb(name, OLD) for name in TOOLKIT), deb("libc6", "1")]
    stanzas = (text_of(stanza | {"Status": "install ok installed"}) for stanza, _ in installed)
    node.write("status", "\n".join(stanzas))
    node.write("etc/apt/sources.list", f"deb [trusted=yes] file:{tmp_path}/archive ./\n")
    assert node.run("apt-get", "update").ok
    assert parse_simulation(node.run(*upgrade, "--simulate")).installs == {"libc6": "2"}


def test_its_own_install_is_not_counted_as_an_os_update(store):
    apt = APT | {"upgrades": dict.fromkeys(TOOLKIT, OLD)}
    plan_cases(store, {"gpu01": {"settings": SETTINGS, "apt": apt}})
    changes = {change.id for change in store.load("gpu01").outcome.changes}
    assert changes & {"os-update", "toolkit-install"} == {"toolkit-install"}
