"""provision, installed outside the checkout, does the main job from any folder."""

import shutil
import subprocess
import sys

import pytest

from tests.command import ROOT, Run, run

SYSTEM_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


def call(*argv, **options):
    subprocess.run(list(map(str, argv)), check=True, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository, uncommitted changes included."""
    folder = tmp_path_factory.mktemp("source") / "provision"
    shutil.copytree(ROOT, folder, symlinks=True, ignore=shutil.ignore_patterns(".git", ".venv"))
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@lab.example")
    call(*git, "init", "--quiet")
    call(*git, "add", "--all")
    call(*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Snapshot")
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the sdist, so that this is tested too."""
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, repository)
    return next(folder.glob("*.whl"))


def install(requirement, folder):
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    pinned = ("--constraint", ROOT / "constraints.txt")
    call(
        sys.executable, "-m", "pip", "--python", folder, "install", "--quiet", *pinned, requirement
    )
    return folder / "bin/provision"


def bare_to_verified(site, program, *arguments):
    command = (program, "-i", "lab", "--json", "--reboot", *arguments)
    first = run(*command, cwd=site.folder, env=SYSTEM_PATH)
    assert (first.status, set(first.states.values())) == (0, {"changed"}), first
    second = run(*command, cwd=site.folder, env=SYSTEM_PATH)
    assert (second.status, set(second.states.values())) == (0, {"ok"}), second
    return first.nodes["gpu01"]["driver"]["loaded"]


def test_from_a_wheel_on_debian(site, wheel):
    site.boot("bare", "cpu")
    assert bare_to_verified(site, install(wheel, site.folder / "venv")) == "595.91.07"


@pytest.mark.slow
def test_from_a_git_url_on_ubuntu_with_pascal_and_dockers_repository(site, repository):
    (node,) = site.boot("bare", os="ubuntu2404", gpus=("1b38",))
    program = install(f"git+file://{repository}", site.folder / "venv")
    assert bare_to_verified(site, program, "-e", "provision_docker_source=docker") == "580.178.04"
    assert node.run("modinfo -k $(uname -r) -F license nvidia").stdout == "NVIDIA\n"
    node.run("dpkg --status docker-ce; systemctl is-active nvidia-persistenced; ls /dev/nvidia-uvm")


def test_on_the_node_itself_which_it_does_not_reboot(site, wheel):
    """This is also the newest ansible-core, on the node's newer Python."""
    (node,) = site.boot("packaged")
    version = node.run("python3 -c 'import sys; print(*sys.version_info[:2], sep=\".\")'").stdout
    wheels = site.folder / "wheels"
    download = ("download", "--quiet", "--only-binary=:all:", "--python-version", version.strip())
    call(sys.executable, "-m", "pip", *download, "--dest", wheels, wheel, "pip")
    archive = subprocess.check_output(["tar", "-C", site.folder, "-c", "wheels", "inventory"])
    call(*node.ssh_argv(), "tar -x", input=archive)
    node.run(
        "python3 -m venv --without-pip venv && venv/bin/python $(echo wheels/pip-*.whl)/pip "
        "install --quiet --no-index --find-links wheels gpu-provision"
    )

    def provision_there():
        done = node.run("venv/bin/provision -i lab -c local --reboot --json", check=False)
        return Run(done.returncode, done.stdout, done.stderr)

    first = provision_there()
    assert (first.status, first.codes("gpu01")) == (3, ["reboot-unsafe"]), first
    node.reboot()
    second = provision_there()
    assert second.status == 0, second
