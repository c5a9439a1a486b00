"""The node scripts under a real Python 3.6, which is all that a new EL 8 node has."""

import json

import pytest

from provisioner.node import journal
from provisioner.stages import script
from tests.command import ROOT
from tests.e2e.probes import files
from tests.fleet import DRIVER, VERSIONS

PYTHON = "/usr/libexec/platform-python"
SCRIPTS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "provisioner/node").rglob("[!_]*.py"))
]


@pytest.fixture
def node(site):
    (node,) = site.boot("bare", os="rocky8")
    # 3.13 under another name would have this module.
    assert node.run(f"{PYTHON} -c 'import dataclasses'", check=False).returncode == 1
    assert node.run(f"{PYTHON} -V").stdout.startswith("Python 3.6.")
    # Or the scripts would move to a python3 that comes with the packages.
    own = {node.name: {"ansible_python_interpreter": PYTHON}}
    site.lab.write_inventory(site.inventory, site.names, own)
    return node


def test_every_script_loads_and_el8_is_planned_installed_upgraded_and_rolled_back(
    site, node, monkeypatch
):
    with monkeypatch.context() as patch:
        every = script.sources(*SCRIPTS)
        patch.setattr(script, "sources", lambda *_: every)
        text = script.script(journal.collect, {}).decode()
    assert script.answer(node.run(f"{PYTHON} -IB -", input=text).stdout) == {}

    before = files(node)
    plan = site.provision("plan")
    assert (plan.status, plan.states) == (3, {"gpu01": "pending"}), plan
    assert files(node) ^ before == set()

    for arguments, driver in (
        (VERSIONS, DRIVER),
        (["--upgrade"], "595.91.07"),
        (["rollback"], DRIVER),
    ):
        run = site.provision(*arguments, "--reboot")
        assert (run.status, run.states) == (0, {"gpu01": "changed"}), run
        assert run.nodes["gpu01"]["driver"]["loaded"] == driver
    node.run("rpm --query python3.12")  # for Ansible's own modules
    site.provision("plan", "--save-survey", "saved")
    saved = json.loads((site.folder / "saved/gpu01.json").read_text())
    assert saved["survey"]["site"]["python_version"] == [3, 6]
