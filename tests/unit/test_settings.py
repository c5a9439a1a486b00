import pytest

from provisioner.settings.model import Settings
from provisioner.settings.validate import InvalidSettings, validate


def test_no_settings_are_needed():
    assert validate({}) == Settings()


@pytest.mark.parametrize(
    ("name", "given", "read"),
    [
        ("driver_version", 580, "580"),
        ("driver_version", " 595.80 ", "595.80"),
        ("driver_version", "Auto", "auto"),
        ("driver_modules", "OPEN", "open"),
        ("reboot", "yes", True),
        ("reboot", "False", False),
        ("reboot_timeout", "600", 600),
        ("proxy", "HTTP://Proxy.example:3128/", "http://proxy.example:3128"),
        ("proxy_login", "ops:hunter2", "provision-secret:proxy"),
        ("driver_runfile_sha256", "sha256:" + "AB" * 32, ("ab" * 32,)),
        ("mig", False, "off"),
        ("mig", "3g.20gb, 3G.20GB", {"all": ("3g.20gb", "3g.20gb")}),
        ("mig", {0: ["7g.40gb"], "all": "Off"}, {"0": ("7g.40gb",), "all": ()}),
        ("module_options", "NVreg_A=1 uvm_b=2", {"NVreg_A": "1", "uvm_b": "2"}),
        ("module_options", {"NVreg_A": False}, {"NVreg_A": "0"}),
        ("platforms", "CDSW", ("cdsw",)),
        ("platforms", "cdsw, slurm", ("cdsw", "slurm")),
        ("kernel_version", "6.12.41+deb13-amd64", "6.12.41+deb13-amd64"),
        ("docker_repo_key_fingerprint", "9dc8 " * 10, ("9DC8" * 10,)),
        ("driver_repo_url", "http://m.example:81/{dist}/", "http://m.example:81/{dist}"),
    ],
)
def test_values_are_read_as_people_write_them(name, given, read):
    assert getattr(validate({f"provision_{name}": given}), name) == read


@pytest.mark.parametrize(
    ("name", "given", "said"),
    [
        ("provision_driver_verison", "580", "Did you mean provision_driver_version?"),
        ("PROVISION_REBOOT", True, "Did you mean provision_reboot?"),
        ("provision_driver_version", 595.80, "Put the version in quotes"),
        ("provision_driver_version", "latest", "a branch (580)"),
        ("provision_driver_version", None, "has no value"),
        ("provision_driver_source", "apt", "'auto', 'nvidia', 'distro'"),
        ("provision_reboot", "maybe", "true or false"),
        ("provision_reboot_timeout", True, "whole number"),
        ("provision_gpu_count", -1, "greater than or equal to 0"),
        ("provision_platforms", {"cdsw": 1}, "must be a list"),
        ("provision_kernel_version", "6.8; reboot", "a release"),
        ("provision_proxy", "http://me:hunter2@proxy.example", "provision_proxy_login"),
        ("provision_registry_login", "hunter2", "user:password"),
        ("provision_ca_certificate", "-----BEGIN PRIVATE KEY-----\nhunter2", "X.509 certificate"),
        ("provision_ca_certificate", "/no/such.pem", "on the controller"),
        ("provision_module_options", {"NVreg_A": "1\ninstall nvidia sh"}, "plain words"),
        ("provision_mig", ["1g.5gb; reboot"], "a list of profiles"),
        ("provision_test_image", "--privileged", "an image name"),
        ("provision_driver_packages", ["--purge"], "package names"),
        ("provision_driver_repo_url", "http://a.example/\nTrusted: yes", "URL"),
        ("provision_driver_repo_url", "http://a.example/{release}", "{dist} and {arch}"),
        ("provision_driver_repo_url", "https://me:hunter2@a.example/", "auth.conf.d"),
    ],
)
def test_a_bad_value_is_named_with_its_fix(name, given, said):
    with pytest.raises(InvalidSettings) as caught:
        validate({name: given})
    problem = caught.value.problems[name]
    text = f"{problem.cause} {problem.fix}"
    assert name in text
    assert said in text
    assert "hunter2" not in text
