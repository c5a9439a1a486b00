"""YAML that would be misread is refused, with its line and its cause."""

import pytest
import yaml

from provisioner.errors import InputError
from provisioner.inventory.passwords import PARSER
from provisioner.inventory.yaml_text import tidy_settings, tidy_yaml
from tests.command import ROOT, provision

INPUTS = ROOT.parent / "shared/inputs"


@pytest.mark.skipif(not INPUTS.is_dir(), reason="../shared/inputs is absent")
def test_a_tab_that_puts_a_variable_among_the_hosts_is_named(tmp_path):
    result = provision("plan", "-i", INPUTS / "tab-indent.yml", "--from-survey", ".", cwd=tmp_path)
    assert (result.status, "line 6: A tab indents" in " ".join(result.stderr.split())) == (2, True)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("ansible_password", "&hunter2", "an anchor, so that it would be empty"),
        ("ansible_become_pass", "&hunter2  # ours", "an anchor, so that it would be empty"),
        ("vault_root", "&hunter2", "an anchor, so that it would be empty"),
        ("provision_proxy_login", "&hunter2 x:y", "an anchor, so that its first word"),
        ("ansible_password", "&hunter2!x", "its own syntax"),
        ("ansible_password", "@hunter2", "its own syntax"),
        ("ansible_password", "*hunter2", "an alias"),
        ("ansible_ssh_pass", "#hunter2", "a comment"),
        ("ansible_password", ">2", "a block of text"),
        ("ansible_password", "0222", "a number"),
        ("ansible_password", "2_2", "a number"),
    ],
)
@pytest.mark.parametrize("start", ["a: 1\n", "all:\n  "])
def test_a_password_that_yaml_would_misread_is_refused_unquoted(start, name, value, said):
    with pytest.raises(InputError) as refused:
        tidy_settings(f"{start}{name}: {value}\n", "f")
    (problem,) = refused.value.problems
    assert problem.cause.startswith(f"f, line 2: The value of {name} ")
    assert said in problem.cause
    assert "single quotes" in problem.fix
    assert not {"hunter", "2"} & set(
        f"{problem.cause[10:]} {problem.fix}".replace("2", " 2 ").split()
    )


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("ansible_password: '&abc'", "&abc"),
        ("ansible_password: a&b#c", "a&b#c"),
        ("ansible_password: &both abc\nansible_become_password: *both", "abc"),
        ("x: &x abc\nansible_password: *x", "abc"),
        ("ansible_password: 123456", 123456),
        ("ansible_password:  # asked for with -k", None),
        ("ansible_password: >-\n  abc", "abc"),
        ("ansible_password: abc\nx: [ansible_password, &unused]\nupdate_password: yes", "abc"),
        ("x: |\n  ansible_password: &abc\nansible_password: abc", "abc"),
    ],
)
def test_a_password_that_yaml_reads_as_it_is_written_stays(text, meant):
    assert yaml.load(tidy_yaml(text, "f"), Loader=PARSER)["ansible_password"] == meant


def test_a_password_in_a_name_and_value_line_is_text():
    text = tidy_settings("ansible_password = &abc\n", "f")
    assert yaml.load(text, Loader=PARSER) == {"ansible_password": "&abc"}
