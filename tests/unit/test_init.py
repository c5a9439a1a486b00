"""provision init"""

from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from provisioner.cli.init import init
from provisioner.errors import InputError
from provisioner.inventory.new import EXAMPLES
from provisioner.settings.validate import is_setting, validate
from tests.command import provision

HOSTS, SETTINGS = Path("inventory/prod/hosts.yml"), Path("inventory/prod/group_vars/all.yml")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, input=""):
    return CliRunner().invoke(init, arguments, input=input, catch_exceptions=False)


def test_names_files_and_standard_input_add_up():
    Path("more.csv").write_text("name;ip;group\nno;192.0.2.1;Head nodes\n")
    Path("key").touch()
    flags = ("-u", "ops", "--private-key", "key", "-e", "provision_driver_version=595.80")
    result = run("prod", "gpu[01,03].example", "more.csv", "-", *flags, input="cpu.example\n")
    assert yaml.safe_load(HOSTS.read_text())["all"] == {
        "hosts": dict.fromkeys(("gpu01.example", "gpu03.example", "cpu.example"))
        | {"no": {"ansible_host": "192.0.2.1"}},
        "children": {"head_nodes": {"hosts": {"no": None}}},
    }
    assert yaml.safe_load(SETTINGS.read_text()) == {
        "ansible_user": "ops",
        "ansible_ssh_private_key_file": str(Path("key").absolute()),
        "provision_driver_version": "595.80",
    }
    assert result.stdout.endswith("  provision doctor -i prod\n")


def test_names_that_share_an_address_and_a_port_are_pointed_out():
    rows = "name,ip,port\na1,192.0.2.1,\na2,192.0.2.1,22\na3,192.0.2.1,2222\n"
    assert "share an address: a1 and a2." in run("prod", input=rows).stderr


def test_a_password_that_yaml_takes_for_a_tag_is_explained_and_not_shown():
    Path("more.yml").write_text("provision_determined_admin_password: !Secret123\n")
    with pytest.raises(InputError) as refused:
        run("prod", "gpu01.example", "-e", "@more.yml")
    assert "starts with !" in str(refused.value) and "Secret" not in str(refused.value)


def test_the_next_command_does_not_name_a_file_of_the_same_name():
    Path("prod").write_text("gpu01.example\n")
    assert run("prod", "prod").stdout.endswith("-i inventory/prod\n")


def test_the_examples_in_its_comments_are_valid():
    settings = validate({name: each[1] for name, each in EXAMPLES.items() if is_setting(name)})
    assert settings.gpu_count == 8


@pytest.mark.parametrize("existing", ["prod/notes", "prod.yml", "prod.INI"])
def test_it_never_overwrites_or_hides_an_inventory(existing):
    path = Path("inventory", existing)
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        run("prod", "gpu01.example")
    assert [each.read_text() for each in Path().rglob("*") if each.is_file()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("../prod a.example", "cannot be an inventory's name"),
        ("hosts.txt", "no hosts in standard input"),
        ("prod absent.txt", "absent.txt: No such file"),
        ("prod gpu[1-", "brackets"),
        ("prod a.example -e provision_rebot=1", "Did you mean provision_reboot"),
        ("prod a.example -e ansible_password=hunter2", "in the clear"),
        ("prod a.example -e provision_proxy_login=a:hunter2", "in the clear"),
        ("prod a.example -e hunter2", "name=value"),
        ("prod a.example --private-key absent", "no file absent"),
        ("prod a.example -u {{x}}", "not a login name"),
    ],
)
def test_bad_input_writes_nothing(arguments, said):
    with pytest.raises(InputError, match=said) as refused:
        run(*arguments.split())
    assert "hunter2" not in str(refused.value)
    assert list(Path().iterdir()) == []


def test_the_command_takes_a_pipe(tmp_path):
    result = provision("init", "prod", cwd=tmp_path, input="NODELIST\ngpu[01-16].example\n")
    assert (result.status, result.stdout.count("16 hosts")) == (0, 1), result


@pytest.mark.parametrize(
    ("flag", "value", "said"),
    [
        ("-e", "ansible_private_key=text", "is a secret"),
        ("-e", "@~no-such-user/settings.yml", "No such file"),
        ("--private-key", "~no-such-user/key", "There is no file"),
    ],
)
def test_a_keys_text_and_an_unknown_home_are_refused(flag, value, said):
    with pytest.raises(InputError, match=said):
        run("prod", "gpu01.example", flag, value)
    assert not HOSTS.exists()
