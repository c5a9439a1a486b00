"""The collection's plugins, in the command, in its playbook and under plain Ansible."""

import json
import re

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from provisioner.errors import InputError
from provisioner.inventory.limit import patterns_of
from provisioner.runner.inventory import find_sources
from tests.command import BIN, ROOT, provision, run

DOCS = (ROOT / "docs/inventory.md").read_text()
ENABLING = re.search(r"```ini\n(\[inventory\].*?)```", DOCS, re.DOTALL)[1]
# Each names one host, and gives it the port 2222.
SOURCES = {
    "a.ini": "\ufeff[ gpu ]  ; ours\r\n\ta.example  ansible_port = 2222 ; why\r\n".encode(),
    "b": "[b]\nb[1-1].example\n[b : VARS]\nansible_port = 2222  # why\n".encode("utf-16"),
    "c.YML": b"all:\r\n\tHosts:\r\n\t\tc[01,01].example:2222:\r\n",
    "d.yaml": "d:\n  hosts: [d.example]\n".encode("utf-16-be"),
    "group_vars/d.YAML": "ansible_port: 2222\n".encode("utf-16"),
    "e.Json": '{"all": {"hosts": {"e.example": null}}}'.encode("utf-16"),
    "host_vars/e.example/x.Yml": b"ansible_port = 2222\n",
    "f.csv": b"Fleet;\nHost;Port\nf.example;2222\n",
    "g.yml": b"all:\n  hosts:\n    g.example:\n",
    "host_vars/g.example.yml": VaultLib()
    .encrypt("ansible_port:\t2222\r\n".encode("utf-16"), VaultSecret(b"secret"))
    .decode()
    .replace("\n", " \r\n")
    .encode("utf-16"),
}
HOSTS = [f"{name}.example" for name in ("a", "b1", "c01", "d", "e", "f", "g")]
OWN_PLUGIN = """
import contextlib
from ansible.errors import AnsibleFileNotFound
from ansible.plugins.inventory import BaseInventoryPlugin
DOCUMENTATION = "name: own"
class InventoryModule(BaseInventoryPlugin):
    NAME = "own"
    def verify_file(self, path):
        return path.endswith(("own.yml", ".csv"))
    def parse(self, inventory, loader, path, cache=True):
        super().parse(inventory, loader, path)
        with contextlib.suppress(AnsibleFileNotFound):
            loader.load_from_file(path + ".optional")
        inventory.add_host(path[-3:] + ".example")
"""


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@pytest.fixture
def folder(site):
    folder = site({"password": "secret"})
    (folder / "ssh").write_text(f'#!/bin/sh\necho "$@" >>{folder}/connected\nexit 255\n')
    write(folder / "inventory/written", SOURCES)
    return folder


def test_the_playbook_reads_what_the_command_read(folder):
    user = VaultLib().encrypt("ansible_user = ops\r\n".encode("utf-16"), VaultSecret(b"secret"))
    limit = "Hosts\r\n# all but one\r\n[a:g].EXAMPLE\r\nb\r\nc0*\r\n!a.example\r\n"
    write(folder, {"user": user, "some": limit.encode("utf-16")})
    flags = "-e @user --limit @some --vault-password-file password --json"
    result = provision("plan", "-i", "written", *flags.split(), cwd=folder)
    assert sorted(result.states) == HOSTS[1:], result
    calls = (folder / "connected").read_text()
    assert sorted(set(re.findall(r'Port=2222 .*User="ops".* (\S+\.example)', calls))) == HOSTS[1:]


def test_plain_ansible_reads_them_as_the_docs_say(folder):
    (folder / "ansible.cfg").write_text(ENABLING)
    flags = "-i inventory/written --list --vault-password-file password"
    result = run(BIN / "ansible-inventory", *flags.split(), cwd=folder)
    variables = json.loads(result.stdout)["_meta"]["hostvars"]
    assert variables == {host: {"ansible_port": 2222} for host in HOSTS}, result


def test_the_operators_own_plugins_and_scripts_keep_their_sources(folder):
    script = """#!/bin/sh\necho '{"all": ["sh.example"], "_meta": {"hostvars": {}}}'\n"""
    files = {"own.yml": b"plugin: own\n", "x.csv": b"a,b\n", "script": script.encode()}
    write(folder / "theirs", files | {"group_vars/all.yml": b"provision_x: 1\n"})
    write(folder, {"plugins/own.py": OWN_PLUGIN.encode()})
    (folder / "theirs/script").chmod(0o755)
    env = {
        "ANSIBLE_INVENTORY_PLUGINS": "plugins",
        "ANSIBLE_INVENTORY_ENABLED": "script,auto,ini,own",
    }
    result = provision("plan", "-i", "theirs", cwd=folder, env=env)
    assert "csv.example, sh.example, yml.example: provision_x is not" in result.stderr


@pytest.mark.parametrize(
    ("name", "text", "arguments", "said"),
    [
        (
            "h.ini",
            "[a]\n\ngpu[1:99999999]\n",
            "-i h.ini",
            "h.ini, line 3: 'gpu[1:99999999]' is more",
        ),
        ("h.YML", "all:\n  vars:\n    a: " + "[" * 99_999, "-i h.YML", "line 3: It is nested"),
        ("h", "name,ip\na.example,192.0.2.1\n", "-i h", "h, line 1: The line does not start"),
        ("e.json", '{\n"provision_engine": "rkt"}', "-i prod -e @e.json", "e.json, line 2"),
        ("e.yml", "\nprovision_dcgm:true", "-i prod -e @e.yml", "e.yml, line 2: It does not hold"),
        ("h", "a.example ANSIBLE_HOST=b.example", "-i h", "would ignore ANSIBLE_HOST"),
        ("none", "# nobody\n", "-i prod --limit @none", "none: It names no host"),
        (
            "h.ini",
            "gpu[1:2].example:\n",
            "-i h.ini",
            "h.ini, line 1: A range of hosts ends in a colon",
        ),
    ],
    ids=["range", "nesting", "csv", "json", "no space", "case", "empty limit", "colon"],
)
def test_a_refusal_names_the_place(folder, name, text, arguments, said):
    write(folder, {name: text.encode("utf-16")})
    result = provision("plan", *arguments.split(), cwd=folder)
    assert (result.status, said in result.stderr) == (2, True), result
    assert not (folder / "connected").exists()


@pytest.mark.parametrize(
    ("limit", "patterns"),
    [
        ("gpu[01,03],!gpu[03-04]", ["gpu01", "gpu03", "!gpu03", "!gpu04"]),
        ("all:!gpu[01,03]", ["all", "!gpu01", "!gpu03"]),
        ("gpu[0:1]", None),
        ("gpu:&other", None),
        ("gpu01, gpu0*", None),
    ],
)
def test_a_limit_takes_ranges_and_leaves_ansibles_patterns_alone(limit, patterns):
    assert patterns_of(limit, {"gpu01", "gpu03"}, {"gpu"}) == patterns


def test_a_limit_that_ansible_reads_selects_the_same_hosts(tmp_path):
    hosts = {"gpu1.example", "gpu2.example", "gpu12.example", "101"}
    assert patterns_of("gpu[12].example", hosts, set()) is None
    (tmp_path / "some").write_text("101\ngpu[12].example\n")
    assert patterns_of(f"@{tmp_path}/some", hosts, set()) == ["101", "gpu[12].example"]


def test_the_home_of_an_unknown_user_is_a_missing_file():
    with pytest.raises(InputError, match="No such file"):
        patterns_of("@~no-such-user/some", set(), set())
    with pytest.raises(InputError, match="There is no inventory"):
        find_sources(("~no-such-user/hosts",))
