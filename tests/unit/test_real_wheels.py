"""provision's real wheels, from the index that this machine's pip uses."""

import subprocess
import sys

import pytest

from provisioner.builder.wheels import fetch_controller, launcher
from provisioner.bundle.manifest import Contents
from provisioner.bundle.progress import Reporter
from provisioner.bundle.writer import write_bundle
from tests.unit.starting import MACHINE, PYTHON, start
from tests.unit.wheels import workshop_in

pytestmark = pytest.mark.slow


def test_for_another_python_and_machine_beside_this_one(tmp_path):
    python = "3.12" if PYTHON == "3.14" else "3.14"
    machine = "x86_64" if MACHINE == "aarch64" else "aarch64"
    other, other_blobs = fetch_controller(python, machine, workshop_in(tmp_path))
    files = {wheel.name: wheel.file for wheel in other.wheels}
    assert f"cp{python.replace('.', '')}" in files["pydantic-core"]
    assert machine in files["cryptography"] and MACHINE not in "".join(files.values())
    assert [wheel.name for wheel in other.wheels if not wheel.licence] == ["gpu-provision"]

    this, blobs = fetch_controller(PYTHON, MACHINE, workshop_in(tmp_path))
    contents, path = Contents(controllers=(other, this)), tmp_path / "site.bundle"
    blobs |= other_blobs
    made = write_bundle(path, contents, blobs, launcher=launcher(), reporter=Reporter())
    done = start(tmp_path, "site.bundle", "--digest", made.id, python=sys.executable)
    assert done.status == 0, done
    subprocess.run([tmp_path / "provision/bin/pip", "check"], check=True)
