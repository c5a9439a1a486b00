import getpass
import json
import os
import sys
from unittest.mock import MagicMock

import pytest

from provisioner.node.platforms import directml
from provisioner.node.platforms.directml import ADD, AFTER, BEFORE, MARKER
from provisioner.node.system import run
from provisioner.planning.platforms import Member
from provisioner.platforms.directml.apply import STAGE, make
from provisioner.platforms.directml.plan import PLATFORM, DirectMlStep
from provisioner.settings.validate import InvalidSettings, validate
from provisioner.stages.remote_call import RemoteError
from tests.unit.pipeline import plan_cases

FOLDER = "/home/ada/directml-pytorch"
READY = {
    "folder": FOLDER,
    "is_venv": True,
    "pythons": {f"{FOLDER}/bin/python": {"stdout": "3.12 True"}},
    "installed": ["torch_directml-0.2.5.dev240914.dist-info"],
}
GOOD = {
    "names": ["NVIDIA RTX 4070"],
    "index": 0,
    "device": "privateuseone:0",
    "total": [4, 6.75, -5, 1024.5],
}


def record_of(store, **more):
    settings = {"provision_platforms": ["directml"], "provision_directml_user": "ada"}
    settings |= {f"provision_directml_{name}": value for name, value in more.items()}
    case = {"node": "wsl-ready", "collected": {"platforms": {"directml": READY}}}
    plan_cases(store, {"pc": case | {"settings": settings}})
    return store.load("pc")


def answering(**changes):
    return lambda *_: {"stdout": f"a warning\n{MARKER}{json.dumps(GOOD | changes)}\n"}


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        ({}, ["directml-ready"]),
        ({"device": "cpu"}, ["directml-addition-failed"]),
        ({"total": [4, 6.75, -5, 0]}, ["directml-addition-failed"]),
        ({"names": ["AMD Radeon"]}, ["directml-ready", "directml-adapter-missing"]),
        ({"names": ["Microsoft Basic Render Driver", "NVIDIA"]}, ["directml-adapter-missing"]),
        ({"names": [], "device": "", "total": []}, ["directml-adapter-missing"] * 2),
    ],
)
def test_the_sum_must_be_right_and_on_a_gpu(store, changes, codes):
    assert [each.code for each in STAGE.check(record_of(store), answering(**changes))] == codes


def test_another_adapter_than_the_selected_one_fails(store):
    (finding,) = STAGE.check(record_of(store, adapter="Radeon"), answering())
    assert (finding.code, finding.severity) == ("directml-adapter-missing", "error")


@pytest.mark.parametrize("answer", [{"stdout": ""}, {"status": 1, "stderr": "ImportError: x"}])
def test_no_answer_is_no_success(store, answer):
    with pytest.raises(RemoteError) as failed:
        list(STAGE.check(record_of(store), lambda *_: answer))
    assert failed.value.finding.code == "directml-addition-failed"


def test_an_unknown_adapter_is_told_what_there_is(store):
    with pytest.raises(RemoteError, match="DirectML sees NVIDIA RTX 4070"):
        make(record_of(store, adapter="Arc"), DirectMlStep(folder=FOLDER, select=True), answering())


def test_a_broken_default_adapter_does_not_hide_the_others(monkeypatch, capsys):
    dml = MagicMock(device_count=lambda: 2, device_name=["Broken", "Radeon"].__getitem__)
    dml.device.side_effect = RuntimeError("The GPU device instance has been suspended")
    monkeypatch.setitem(sys.modules, "torch_directml", dml)
    monkeypatch.setitem(sys.modules, "torch", MagicMock())
    monkeypatch.setattr(sys, "argv", ["-c", "[true, [[1], [2]]]"])
    monkeypatch.setattr(os, "environ", {})
    exec(BEFORE + ADD["pytorch"] + AFTER, {})
    assert '"names": ["Broken", "Radeon"]' in capsys.readouterr().out


def test_the_selection_is_read_with_the_users_rights(tmp_path, monkeypatch):
    site = tmp_path / "lib/python3.12/site-packages"
    site.mkdir(parents=True)
    (site / directml.SELECTION).write_text("# Adapter: Radeon\n")
    asked = ({}, getpass.getuser(), str(tmp_path), [])
    monkeypatch.setattr(directml, "_as", lambda _, argv: run(argv))
    assert directml.collect(*asked)["adapter"] == "Radeon"
    monkeypatch.setattr(directml, "_as", lambda *_: {"status": 1, "stdout": ""})
    assert directml.collect(*asked)["adapter"] is None


def test_pips_error_is_quoted(store):
    said = {"status": 1, "stderr": "WARNING: Retrying\nERROR: No matching distribution\n"}
    with pytest.raises(RemoteError, match="set up: ERROR: No matching distribution"):
        make(record_of(store), DirectMlStep(folder=FOLDER, install=("x",)), lambda *_: said)


def test_the_user_is_never_assumed():
    member = Member(address="pc", settings=validate({"provision_platforms": ["directml"]}))
    (problem,) = PLATFORM.check_members({"pc": member})
    assert "provision_directml_user" in problem.fix


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("user", "-r"),
        ("adapter", "a\nimport os"),
        ("path", "env"),
        ("index", "https://a:b@c.example"),
    ],
)
def test_text_that_could_be_more_is_refused(name, value):
    with pytest.raises(InvalidSettings):
        validate({f"provision_directml_{name}": value})
