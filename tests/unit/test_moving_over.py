"""The variables of NVIDIA's roles and of DeepOps."""

import json

import pytest

from provisioner.settings.model import Settings
from provisioner.settings.third_party import COUNTERPARTS, Leftovers
from tests.command import BIN, ROOT, provision, run
from tests.unit.sites import PROD, VARS


def warnings(**hosts):
    leftovers = Leftovers()
    for host, variables in hosts.items():
        leftovers.look(host, variables)
    return leftovers.warnings()


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("nvidia_driver_branch", 580, 'Set provision_driver_version: "580".'),
        ("nvidia_driver_package_version", "3:580.126.09-1.el9", '_version: "580.126.09".'),
        ("nvidia_driver_package_version", 595.8, "See provision_driver_version."),
        ("nvidia_driver_package_version", "", "See provision_driver_version."),
        ("nvidia_driver_package_state", "absent", "See provision_upgrade."),
        ("nvidia_driver_skip_reboot", "yes", "Set provision_reboot: false."),
        ("nvidia_driver_skip_reboot", False, "See provision_reboot."),
        (
            "nvidia_driver_module_params",
            "# ours\noptions nvidia NVreg_A=0 NVreg_B=1\noptions nvidia-uvm uvm_c=2",
            '{"NVreg_A": "0", "NVreg_B": "1", "uvm_c": "2"}',
        ),
        ("nvidia_driver_ubuntu_use_open_kernel_modules", True, '_modules: "open".'),
        ("nvidia_driver_ubuntu_use_open_kernel_modules", False, "See provision_driver_modules."),
        ("nvidia_container_toolkit_package", "nvidia-container-toolkit=1.19.1-1", '"1.19.1"'),
        ("mig_manager_profile", "all-disabled", 'Set provision_mig: "keep".'),
        ("proxy_env", {"http_proxy": "http://proxy.example:3128"}, '"http://proxy.example:3128"'),
        ("http_proxy", "http://a:hunter2@proxy.example:3128", "See provision_proxy."),
    ],
)
def test_a_value_is_given_only_where_it_is_safe(name, value, fix):
    (warning,) = warnings(gpu01={name: value})
    assert fix in warning.fix
    assert "hunter2" not in warning.model_dump_json()


def test_one_warning_covers_hosts_that_differ_and_not_those_that_have_moved():
    old, new = {"nvidia_driver_branch": "535"}, {"nvidia_driver_branch": "580"}
    (warning,) = warnings(a1=old, a2=old, b=new, c=new | {"provision_driver_version": 580})
    assert warning.hosts == ("a1", "a2", "b")
    assert '"535" for a[1-2] and provision_driver_version: "580" for b.' in warning.fix


@pytest.mark.parametrize(("name", "counterpart"), COUNTERPARTS.items())
def test_each_counterpart_exists_is_documented_and_takes_any_value(name, counterpart):
    assert counterpart.setting in Settings.model_fields
    rows = (ROOT / "docs/moving-over.md").read_text().splitlines()
    assert any(f"`{name}`" in row and f"`{counterpart.variable}`" in row for row in rows)
    for value in (None, 1.5, [{}], {"a": []}, "?"):
        assert len(warnings(gpu01={name: value})) == 1


THEIRS = {VARS: 'install_dcgm: true\nepel_package: "https://a.example/{{ a_fact }}.rpm"\n'}


def test_the_command_warns_once_and_in_its_document(site):
    result = provision("plan", "-i", "prod", "--json", cwd=site(THEIRS))
    epel, dcgm = json.loads(result.stdout)["warnings"]
    assert (epel["counterpart"], dcgm["fix"]) == ("provision_epel_url", "Set provision_dcgm: true.")
    assert dcgm["hosts"] == ["gpu01.example", "gpu02.example"]
    assert "all.yml, line 1" in dcgm["message"]
    assert result.stderr.count("install_dcgm") == 1


def test_the_playbook_warns_once_without_the_command(site):
    result = run(
        BIN / "ansible-playbook", "-i", PROD, ROOT / "playbooks/plan.yml", cwd=site(THEIRS)
    )
    assert result.stderr.count("install_dcgm is a variable of DeepOps") == 1, result
