"""What the framework checks make of a program's output, and bad input to `image build`."""

import io
import os
import subprocess
import tarfile

import pytest

from provisioner.errors import InputError, ParseError
from provisioner.imaging import recipes
from provisioner.imaging.recipes import Base
from provisioner.platforms.bright import recipe
from provisioner.platforms.frameworks.apply import MARKER, judge, run_check
from provisioner.survey.sections import Command
from tests.command import provision
from tests.unit import cdsw_nodes

GPU = "Created device /job:localhost/replica:0/task:0/device:GPU:0 with 38214 MB memory"
TABLE = "  Step Epoch Img/sec   Loss  LR\n     1   1.0    19.0  7.764  8.736 2.00000\n"
UBUNTU = Base("base:1", "ubuntu", "22.04", "debian", "x86_64", {})
ROCKY = Base("base:1", "rocky", "9.5", "rhel centos fedora", "x86_64", {})


def result(device, product="[[22.0, 28.0], [49.0, 64.0]]"):
    return {"stdout": f'a banner\n{MARKER}["2.1", "{device}", {product}]\n'}


@pytest.mark.parametrize(
    ("name", "run", "code"),
    [
        ("pytorch", result("cuda:0"), "passed"),
        ("tensorflow", result("/device:GPU:0"), "passed"),
        ("pytorch", result("cpu"), "not-on-gpu"),
        ("pytorch", result("cuda:0", "[[22.0, 28.0], [49.0, NaN]]"), "wrong-result"),
        ("pytorch", {"stdout": "a banner"}, "failed"),
        ("pytorch", {"stdout": f"{MARKER}[1"}, "failed"),
        ("pytorch", {"status": None, "stderr": "no answer within 900 s"}, "failed"),
        ("pytorch", result("cuda:0") | {"status": 139}, "failed"),
        ("tensorflow", {"status": 1, "stderr": "Cannot assign a device for"}, "not-on-gpu"),
        ("resnet", {"stdout": TABLE, "stderr": GPU}, "passed"),
        ("resnet", {"stdout": TABLE.replace("7.764", "nan"), "stderr": GPU}, "wrong-result"),
        ("resnet", {"stdout": "images_per_sec: 3.1\nloss: nan", "stderr": GPU}, "wrong-result"),
        ("resnet", {"stdout": "global_step: 10 images_per_sec: 3.1"}, "not-on-gpu"),
        ("resnet", {"stderr": GPU}, "failed"),
        ("resnet", {"stdout": "images_per_sec: 3.1", "stderr": GPU}, "failed"),
        ("resnet", {"stdout": "images_per_sec: 3.1 loss: nan,", "stderr": GPU}, "wrong-result"),
    ],
)
def test_only_the_right_result_from_a_gpu_passes(name, run, code):
    assert judge(name, "image:1", Command(**run)).code == f"framework-{code}"


@pytest.mark.parametrize("check", ["jax=image:1", "pytorch", "pytorch=$(id)", "pytorch={{ 1 }}"])
def test_a_check_that_is_not_name_and_image_is_bad_input(site, check):
    folder = site({})
    assert provision("verify", "-i", "prod", "--framework", check, cwd=folder).status == 2
    assert not (folder / "connected").exists()


def archive(folder, top):
    with tarfile.open(folder / "mofed.tgz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo(f"./{top}/mlnxofedinstall"), io.BytesIO())
    return folder / "mofed.tgz"


@pytest.mark.parametrize(
    ("top", "said"),
    [
        ("MLNX_OFED_LINUX-5.8-1.0.1.1-ubuntu22.04-ppc64le", "on ppc64le"),
        ("MLNX_OFED_LINUX-5.8-1.0.1.1-ubuntu20.04-x86_64", "for ubuntu20.04"),
        ("MLNX_OFED_LINUX-5.8-1.0.1.1-rhel9.0-x86_64", "for rhel9.0"),
        ("MLNX_OFED_LINUX-5.8-1.0.1.1-$(id)-x86_64", "not an archive"),
    ],
)
def test_an_archive_for_another_system_is_refused(tmp_path, top, said):
    with pytest.raises(InputError, match=said):
        recipes.recipe(UBUNTU, archive(tmp_path, top))


@pytest.mark.parametrize("system", ["rhel8.9", "sles15sp4", "rhel90.1"])
def test_an_el_image_takes_only_the_archive_of_its_release(tmp_path, system):
    assert recipes.recipe(ROCKY, archive(tmp_path, "MLNX_OFED_LINUX-5.8-1.0.1.1-rhel9.0-x86_64"))
    with pytest.raises(InputError, match=f"for {system}"):
        recipes.recipe(ROCKY, archive(tmp_path, f"MLNX_OFED_LINUX-5.8-1.0.1.1-{system}-x86_64"))


def test_a_pipe_is_refused_for_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "cm.repo")
    with pytest.raises(InputError, match="not a plain file"):
        recipe.recipe(ROCKY, [], [pipe])
    with pytest.raises(InputError, match="not a plain file"):
        recipes.folder_of(pipe)


def test_a_garbled_answer_is_not_taken_for_a_busy_node(store):
    cdsw_nodes.plan(store, {"w": cdsw_nodes.worker()}, mode="verify")
    with pytest.raises(ParseError):
        run_check(store.load("w"), lambda *_: {}, "pytorch", "image:1")


def test_brights_repository_files_leave_an_el_image_again(tmp_path):
    files = [tmp_path / "cm.repo", tmp_path / "RPM-GPG-KEY-cm"]
    for each in files:
        each.touch()
    script = recipe.recipe(ROCKY, ["cm-ml-distdeps"], files).script
    subprocess.run(["sh", "-n"], input=script, text=True, check=True)
    after = script.partition("install environment-modules bash cm-ml-distdeps")[2]
    assert "rm /etc/yum.repos.d/cm.repo" in after and "rm /etc/pki/rpm-gpg/RPM-GPG-KEY-cm" in after
    with pytest.raises(InputError, match=r"where cm\.repo goes"):
        recipe.recipe(UBUNTU, [], files)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["cdws"], "Did you mean cdsw?"),
        (["cdsw", "--base=b", "-t", "r.example/Engine"], "is not a name"),
        (["cdsw", "--base=b", "--tag=--r.example/e"], "is not a name"),
        (["cdsw", "--base=b", "-t", "r.example/a//e"], "is not a name"),
        (["cdsw", "--base=b", "-t", "engine:1"], "Docker Hub"),
        (["cdsw", "--base=b", "-t", "r.example/e", "--cuda=8.0"], "from 11.0 on"),
        (["mofed", "--base=b", "-t", "r.example/e", "--archive=absent"], "No such file"),
        (["bright", "--base=b", "-t", "r.example/e", "--package=a;b"], "package's name"),
        (["bright", "--base=b", "-t", "r.example/e"], "Docker or Podman"),
    ],
)
def test_bad_input_to_image_build_is_explained(tmp_path, arguments, said):
    built = provision("image", "build", *arguments, cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert (built.status, said in built.stderr) == (2, True), built
