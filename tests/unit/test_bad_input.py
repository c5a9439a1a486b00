"""Bad input ends with exit status 2, its cause and its fix, before any connection."""

import pytest

from tests.command import BIN, ROOT, provision, run

HOSTS = "all:\n  hosts:\n    gpu01.example:\n    gpu02.example:\n"
PROD = "inventory/prod/hosts.yml"
VARS = "inventory/prod/group_vars/all.yml"
VAULTED = "$ANSIBLE_VAULT;1.1;AES256\n" + "3031" * 20 + "\n"


@pytest.fixture
def site(tmp_path):
    """A folder in which any use of ssh is recorded, and goes nowhere."""
    (tmp_path / "ssh").write_text(f"#!/bin/sh\ntouch {tmp_path}/connected\nexit 255\n")
    (tmp_path / "ssh").chmod(0o755)
    (tmp_path / "ansible.cfg").write_text(f"[ssh_connection]\nssh_executable = {tmp_path}/ssh\n")

    def with_files(files):
        for name, text in ({PROD: HOSTS} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return with_files


@pytest.mark.parametrize(
    ("files", "arguments", "said"),
    [
        ({}, "-i prd", ["no inventory 'prd'", "there is prod"]),
        ({}, "plan", ["No inventory was given"]),
        ({PROD: HOSTS + "  vars: [\n"}, "-i prod", ["hosts.yml, line 6", "YAML"]),
        ({PROD: "all:\n  hosts:\n"}, "-i prod", ["has no hosts"]),
        ({"b.ini": "[gpu\n"}, "-i prod -i b.ini", ["b.ini, line 1"]),
        ({"b.ini": "a.example ansible_password='hunter2\n"}, "-i b.ini", ["b.ini, line 1"]),
        ({"b.ini": "a.example ansible_password=a hunter2\n"}, "-i b.ini", ["b.ini, line 1"]),
        ({VARS: "ansible_password: hunter2: x\n"}, "-i prod", ["all.yml, line 1"]),
        ({}, "-i prod --limit gpu9*", ["'gpu9*' matches no host", "gpu[01-02].example"]),
        ({}, "-i prod --limit=", ["matches no host"]),
        ({}, "-i prod --limit @absent", ["absent"]),
        (
            {VARS: "\nprovision_rebot: true\nprovision_driver_version: 595.80\n"},
            "verify -i prod",
            [
                "gpu[01-02].example: provision_rebot is not a setting",
                "all.yml, line 2",
                "Did you mean provision_reboot?",
                "in quotes",
            ],
        ),
        ({"b.ini": "a.example provision_driver_version=595.80\n"}, "-i b.ini", ["in quotes"]),
        ({VARS: "provision_test_image: '{{ mirror }}/a'\n"}, "-i prod", ["'mirror' is undefined"]),
        ({VARS: VAULTED}, "-i prod", ["all.yml", "--ask-vault-pass"]),
        ({}, "-i prod --vault-password-file absent", ["no vault password"]),
        ({}, "-i prod --become-password-file absent", ["no sudo password"]),
        ({}, "-i prod --private-key absent", ["no file absent"]),
        ({}, "-i prod -e provision_gpu_count=many", ["provision_gpu_count", "whole number"]),
        ({}, "-i prod -e hunter2", ["name=value"]),
        ({}, "-i prod -e {hunter2", ["A value of -e"]),
        ({}, "-i prod -c bogus", ["no connection 'bogus'"]),
        ({VARS: "ansible_port: abc\n"}, "-i prod", ["ansible_port", "all.yml, line 1"]),
        ({}, "-i prod -e @absent.yml", ["absent.yml"]),
        ({"ansible.cfg": "[defaults]\nforks = many\n"}, "-i prod", ["ansible.cfg"]),
        ({}, "-i prod --log-file ssh/log", ["--log-file"]),
    ],
)
def test_bad_input(site, files, arguments, said):
    folder = site(files)
    result = provision(*arguments.split(), "--json", cwd=folder)
    assert (result.status, result.stdout) == (2, ""), result
    assert [phrase for phrase in [*said, "Fix: "] if phrase not in result.stderr] == [], result
    assert "hunter2" not in result.stderr
    assert not (folder / "connected").exists()


def test_a_mistyped_verb_does_not_become_apply(site):
    result = provision("-i", "prod", "paln", cwd=site({}))
    assert result.status == 2
    assert "Did you mean plan?" in result.stderr


def test_the_playbook_refuses_a_bad_setting_without_the_driver(site):
    folder = site({"inventory/prod/host_vars/gpu02.example.yml": "provision_engine: rkt\n"})
    result = run(BIN / "ansible-playbook", "-i", PROD, ROOT / "playbooks/site.yml", cwd=folder)
    assert result.status != 0
    assert "gpu02.example: provision_engine cannot be 'rkt'" in result.stdout
    assert not (folder / "connected").exists()


@pytest.mark.parametrize(
    "arguments", ["-i prod plan", "plan -iprod", f"-i {ROOT}/inventory/prod -C"]
)
def test_good_input_gets_as_far_as_ssh(site, arguments):
    folder = site({VARS: "branch: 580\nprovision_driver_version: '{{ branch }}'\n"})
    result = provision(*arguments.split(), "--json", cwd=folder, env={"LC_ALL": "C"})
    assert (result.status, set(result.states.values())) == (1, {"unreachable"})
    assert (folder / "connected").exists()


def test_a_node_that_never_answers_costs_its_deadline(site):
    folder = site({"ssh": "#!/bin/sh\nexec sleep 600\n", VARS: "provision_survey_timeout: 2\n"})
    result = provision("plan", "-i", "prod", "--json", cwd=folder)
    assert result.codes("gpu01.example") == ["node-silent"]


def test_ansible_cfg_can_ask_for_the_sudo_password(site):
    result = provision("-i", "prod", cwd=site({}), env={"ANSIBLE_BECOME_ASK_PASS": "true"})
    assert result.status == 2
    assert "sudo password" in result.stderr
