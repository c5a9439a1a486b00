"""WSL with systemd, provisioned from inside; then Docker Desktop, and DirectML from a bundle."""

import io
import json
import subprocess
import sys
import tarfile

import pytest

from tests import fleet
from tests.command import Run, provision
from tests.e2e.test_installed import call, repository, wheel  # noqa: F401
from tests.platforms import wsl
from tests.platforms.wsl.wheelhouse import wheels
from tests.unit.bundles import bundle_of_files

NAME = "pc"
NO_PLATFORM = {"provision_platforms": []}


@pytest.fixture(scope="module")
def pc(lab):
    (node,) = lab.add(fleet.spec(NAME, gpus=()))
    try:
        wsl.become_wsl(node)
        yield node
    finally:
        lab.remove(NAME)


@pytest.fixture
def from_outside(lab, pc, tmp_path):
    inventory = lab.write_inventory(tmp_path / "inventory", [NAME], {NAME: NO_PLATFORM})
    return lambda *arguments: provision("-i", inventory, "--json", *arguments, cwd=tmp_path)


def test_from_inside_with_no_inventory_and_then_under_docker_desktop(
    lab,
    pc,
    from_outside,
    wheel,  # noqa: F811
    tmp_path,
):
    download = ("download", "--quiet", "--only-binary=:all:", "--python-version", "3.13")
    call(sys.executable, "-m", "pip", *download, "--dest", tmp_path / "wheels", wheel, "pip")
    (tmp_path / "lab.json").write_text(json.dumps(lab.settings() | NO_PLATFORM))
    archive = subprocess.check_output(["tar", "-C", tmp_path, "-c", "wheels", "lab.json"])
    call(*pc.ssh_argv("ops"), "tar -x", input=archive)
    install = (
        "python3 -m venv --without-pip venv && venv/bin/python $(echo wheels/pip-*.whl)/pip "
        "install --quiet --no-compile --no-index --find-links wheels gpu-provision"
    )
    call(*pc.ssh_argv("ops"), install)

    def inside(flags, password=""):
        argv = [
            *pc.ssh_argv("ops"),
            f"venv/bin/provision -i localhost, -e @lab.json --json {flags}",
        ]
        done = subprocess.run(argv, input=password, capture_output=True, text=True)
        return Run(done.returncode, done.stdout, done.stderr)

    refused = inside("")
    assert refused.codes("localhost") == ["sudo-refused"], refused
    assert "-K" in refused.stdout
    done = inside("--become-password-file -", lab.sudo_password)
    assert (done.states, done.nodes["localhost"]["findings"]) == ({"localhost": "changed"}, []), (
        done
    )
    assert done.nodes["localhost"]["driver"]["loaded"] == wsl.DRIVER

    pc.run(f"{wsl.HOME}/desktop")
    served = from_outside()
    assert (served.states, served.changes(NAME)) == ({NAME: "ok"}, []), served
    pc.run("systemctl stop desktop")
    stopped = from_outside()
    assert stopped.states == {NAME: "blocked"}, stopped
    assert stopped.codes(NAME) == ["docker-desktop-unavailable"]


def test_tensorflow_from_a_bundle_and_gpus_that_go_wrong(pc, from_outside, tmp_path):
    wsl.give_python(pc)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, data in wheels().items():
            member = tarfile.TarInfo(f"wheels/{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    made = bundle_of_files(tmp_path / "site.bundle", {"wheels.tar": archive.getvalue()})
    settings = {
        "provision_engine": "none",
        "provision_platforms": ["directml"],
        "provision_bundle": str(tmp_path / "site.bundle"),
        "provision_bundle_digest": made.id,
        "provision_directml_user": "ops",
        "provision_directml_framework": "tensorflow",
        "provision_directml_python": wsl.PYTHON,
        "provision_directml_wheels": "wheels.tar",
        "provision_directml_adapter": "GeForce",
    }
    done = from_outside("-e", json.dumps(settings))
    assert (done.states, done.codes(NAME)) == ({NAME: "changed"}, []), done
    assert "added correctly on NVIDIA GeForce RTX 4070" in done.stdout

    pc.run(f"echo NVIDIA >{wsl.HOME}/hardware/faulty")
    wrong = from_outside("-e", json.dumps(settings))
    assert (wrong.changes(NAME), wrong.codes(NAME)) == ([], ["directml-addition-failed"]), wrong

    pc.run(f"cd {wsl.HOME}/hardware; rm faulty; echo 1.0 >kernel/version")
    probed = from_outside("-e", "provision_engine=none")
    pc.run(f"echo {wsl.DRIVER} >{wsl.HOME}/hardware/kernel/version")
    assert probed.codes(NAME) == ["driver-library-mismatch"], probed
    assert "wsl --shutdown" in probed.stdout
