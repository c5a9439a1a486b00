"""execution-environment.yml, as the real ansible-builder reads it. No image is built."""

import re
import sys
import tomllib
import zipfile

import yaml

from tests.command import BIN, ROOT, run

DEFINITION = ROOT / "execution-environment.yml"


def test_the_context_holds_all_that_the_collection_is_built_from(tmp_path):
    created = run(BIN / "ansible-builder", "create", "-f", DEFINITION, "-c", tmp_path, cwd=tmp_path)
    assert created.status == 0, created
    (recipe,) = tmp_path.glob("*file")
    assert "COPY _build/provision /tmp/provision" in recipe.read_text()

    image = dict(re.findall(r"(ANSIBLE_\w+)=(\w+)", recipe.read_text().rpartition("\nFROM ")[2]))
    from_runner = image | {"ANSIBLE_HOST_KEY_CHECKING": "False"}
    ssh = run(
        BIN / "ansible-config", "dump", "-t", "connection", "ssh", cwd=tmp_path, env=from_runner
    )
    assert re.search(r"(?m)^host_key_checking\(.*\) = (\w+)", ssh.stdout)[1] == "True", ssh

    sources = tmp_path / "_build/provision"
    built = run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=sources)
    assert built.status == 0, built
    (wheel,) = sources.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    parts = ("meta/runtime.yml", "playbooks/site.yml", "plugins/action/survey.py")
    parts += ("roles/driver/tasks/main.yml",)
    assert {f"ansible_collections/gpu/provision/{part}" for part in parts} <= names
    assert "provisioner/catalog/gpus.yml" in names


def test_it_asks_for_the_ansible_that_provision_needs():
    wanted = yaml.safe_load(DEFINITION.read_text())["dependencies"]
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert wanted["ansible_core"]["package_pip"] in needed
    assert wanted["ansible_runner"]["package_pip"] in needed
