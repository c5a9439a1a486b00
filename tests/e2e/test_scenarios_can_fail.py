"""Each molecule scenario's verify step fails when its role is broken."""

import shutil

import pytest
import yaml

from tests.command import ROOT, run

DROPPED_TASK = {
    "packages": "Run the package manager",
    "kernel": "Rebuild the initramfs",
    "driver": "Enable the boot unit",
    "containers": "Have the engine run with its config",
    "fabric": "Enable the units",
    "cdsw": "Build the driver volume",
    "reboot": "Reboot",
    "activate": "Generate the CDI spec",
    "verify": "Verify",
}


def test_every_role_has_a_scenario_and_a_way_to_break_it():
    roles = {path.name for path in (ROOT / "roles").iterdir()}
    assert {path.parent.name for path in ROOT.glob("tests/molecule/*/verify.yml")} >= roles
    assert set(DROPPED_TASK) == roles


@pytest.mark.slow
@pytest.mark.parametrize("role", DROPPED_TASK)
def test_the_scenario_notices_a_missing_task(lab, tmp_path, role):
    copy = tmp_path / "ansible_collections/gpu/provision"
    shutil.copytree(ROOT / "ansible_collections/gpu/provision", copy)
    path = copy / "roles" / role / "tasks/main.yml"
    tasks = yaml.safe_load(path.read_text())
    kept = [task for task in tasks if task["name"] != DROPPED_TASK[role]]
    assert len(kept) == len(tasks) - 1
    path.write_text(yaml.safe_dump(kept))

    def molecule(step, **env):
        return run(ROOT / "scripts/molecule", step, "-s", role, cwd=tmp_path, env=env)

    try:
        assert molecule("create").status == 0  # with whole roles: this can make a shared snapshot
        converged = molecule("converge", ANSIBLE_COLLECTIONS_PATH=str(tmp_path))
        assert converged.status == 0, converged
        verified = molecule("verify")
        assert verified.status != 0
        assert "failed=1" in verified.stdout + verified.stderr, verified
    finally:
        molecule("destroy")
