"""YAML, JSON and settings as people write them, and the limits on them."""

import sys
from typing import Literal, get_args, get_origin

import pytest
import yaml

from provisioner import limits
from provisioner.errors import InputError, ParseError
from provisioner.inventory.passwords import PARSER
from provisioner.inventory.yaml_text import tidy_settings
from provisioner.node import system
from provisioner.settings.model import Settings
from provisioner.stages import script
from provisioner.text import decode, read_bytes
from tests.command import run

MEANT = {"provision_dcgm": True, "provision_no_proxy": ["a", "b"]}
BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)


def read(data):
    return yaml.load(tidy_settings(decode(data, "f"), "f"), Loader=PARSER)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize(
    "text",
    [
        "provision_dcgm: yes\r\nprovision_no_proxy:\r\n\t- a\r\n\t\r\n\t-\tb\r\n",
        "provision_dcgm:\xa0true\nprovision_no_proxy:\n\xa0\xa0- a\n  -\xa0b\n",
        '// ours\n{\n\t"provision_dcgm": true,\n\t"provision_no_proxy": ["a", "b",],\n}',
        "; ours\n[all:vars]\nprovision_dcgm = TRUE  # why\n provision_no_proxy=[a, b]\n",
    ],
)
def test_it_reads_as_the_clean_file(text, encoding):
    assert read(text.encode(encoding)) == MEANT


@pytest.mark.parametrize(
    ("data", "meant"),
    [
        (b"a: |\n  x\n  \ty\n", {"a": "x\n\ty\n"}),
        (b"ansible_password=a #1\nv=595.80\n", {"ansible_password": "a #1", "v": "595.80"}),
        ("# Zürich\na: '#' # é\n".encode("cp1252"), {"a": "#"}),
        (b"---\n# nothing\n", {}),
    ],
)
def test_values_stay_as_they_are(data, meant):
    assert read(data) == meant


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"all:\n  hosts:\n    a:\n\tb:\n", "f, line 4: Tabs and spaces"),
        ("a: 1\nb: é\n".encode("cp1252"), "f, line 2: It has a character that is not UTF-8"),
        ("a: 1".encode("utf-16")[:-1], "f: It is damaged UTF-16"),
        (b"a: " + b"[" * 200_000, "f, line 1: It is nested deeper"),
        (b"[a]\nx=1\n[b]\nx=2\n", "f, line 3: It has a second section"),
        (b"a: &a [*a]\n", "f, line 1: It is nested deeper"),
        (BOMB.encode(), "f, line 7: Its aliases expand"),
    ],
    ids=["tabs", "code page", "cut", "deep", "sections", "endless", "aliases"],
)
def test_what_is_refused(data, said):
    with pytest.raises(InputError) as refused:
        read(data)
    assert refused.value.problems[0].cause.startswith(said)


def test_a_large_fleet_can_share_variables_by_alias():
    shared = ", ".join(f"v{n}: 1" for n in range(100))
    text = f"shared: &s {{{shared}}}\n" + "".join(f"h{n}: *s\n" for n in range(5000))
    assert tidy_settings(text, "f") == text


def test_a_file_over_the_limit_is_not_read(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(100 * limits.FILE_BYTES)
    with pytest.raises(InputError, match="limit of 32 MiB"):
        read_bytes(tmp_path / "large")


def test_a_nodes_answer_over_the_limit_is_not_sent(monkeypatch, tmp_path):
    def printed():
        text = script.script(system.read, {"path": __file__}).decode()
        return run(sys.executable, "-I", "-", cwd=tmp_path, input=text).stdout

    assert not script.is_too_much(printed())
    monkeypatch.setattr(limits, "NODE_OUTPUT", 100)
    assert script.is_too_much(refusal := printed())
    assert len(refusal) < 100


def test_an_answer_that_is_nested_without_end_is_unreadable():
    with pytest.raises(ParseError, match="nested"):
        script.answer(f"\n{script.MARKER}" + "[" * 200_000)


def _keywords(kind):
    if get_origin(kind) is Literal:
        return get_args(kind)
    return (
        ("yes",) if kind is bool else [word for each in get_args(kind) for word in _keywords(each)]
    )


def test_every_keyword_of_every_setting_takes_capitals_and_spaces():
    keywords = [
        (name, word)
        for name, field in Settings.model_fields.items()
        for word in _keywords(field.annotation)
        if isinstance(word, str) and name != "frameworks"  # whose keywords are a mapping's keys
    ]
    assert ("engine", "podman") in keywords
    for name, word in keywords:
        shouted = Settings.model_validate({name: f" {word.upper()} "})
        assert shouted == Settings.model_validate({name: word})
