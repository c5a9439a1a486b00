"""apt's lists, as apt keeps them by default and with Acquire::GzipIndexes."""

import gzip
import lzma
import subprocess

import pytest

from provisioner.node.packages import apt_lists

PACKERS = {"": bytes, ".gz": gzip.compress, ".xz": lzma.compress}
MAIN = "mirror_dists_trixie_main_binary-amd64_Packages"
CONTRIB = "mirror_dists_trixie_contrib_binary-amd64_Packages"
SURVEY = {
    "files": {apt_lists.KERNEL_PIN: ""},
    "packages": {
        "stdout": "linux-image-amd64\tamd64\t6.12.1-1\tinstalled\tDebian\n"
        "libcuda1\tamd64\t580.95.05-1\tinstalled\tNVIDIA\n"
    },
}


def stanzas(maintainer, versions):
    return "".join(
        f"Package: {name}\nMaintainer: {maintainer}\nVersion: {version}\n\n"
        for name, version in versions.items()
    )


def lay_out(folder, monkeypatch, ending):
    """A node with its own builds of three packages, to which provision has added repositories."""
    paths = {"LISTS": "", "SOURCES": "/own-", "STATUS": "/status", "SCOPE_PIN": "/pin"}
    for name, path in paths.items():
        monkeypatch.setattr(apt_lists, name, f"{folder}{path}")
    files = {
        "status": stanzas("Site", {"slurm": "1", "nccl": "1", "dkms": "1"}),
        "own-components.sources": "Components: contrib\n",
        "own-driver.sources": "Suites: ./\n",
        "cuda_InRelease": "Origin: NVIDIA\nLabel: NVIDIA CUDA\n",
        f"{MAIN}.diff_Index": "SHA256-Current: 0 0\n",
        f"{CONTRIB}.diff_Index": "SHA256-Current: 0 0\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    lists = {
        MAIN: stanzas("Debian", {"linux-image-amd64": "6.12.9-1", "dkms": "2"}),
        CONTRIB: stanzas("Debian", {"slurm": "2"}),
        "cuda_Packages": stanzas("NVIDIA", {"libcuda1": "580.95.05-1", "nccl": "2", "dkms": "3"}),
    }
    for name, text in lists.items():
        (folder / f"{name}{ending}").write_bytes(PACKERS[ending](text.encode()))


@pytest.mark.parametrize("ending", PACKERS)
def test_kernels_are_found_however_the_lists_are_kept(tmp_path, monkeypatch, ending):
    lay_out(tmp_path, monkeypatch, ending)
    assert apt_lists.offered_kernels(SURVEY) == {"linux-image-amd64": ["6.12.9-1"]}


@pytest.mark.parametrize("ending", PACKERS)
def test_own_builds_are_found_however_the_lists_are_kept(tmp_path, monkeypatch, ending):
    lay_out(tmp_path, monkeypatch, ending)
    assert apt_lists.own_builds(lists=str(tmp_path)) == ["nccl", "slurm"]


def test_a_damaged_list_is_passed_over(tmp_path, monkeypatch):
    lay_out(tmp_path, monkeypatch, ".xz")
    (tmp_path / f"{CONTRIB}.xz").write_bytes(b"not xz")
    assert apt_lists.own_builds(lists=str(tmp_path)) == ["nccl"]


def test_plain_lists_start_no_program(tmp_path, monkeypatch):
    lay_out(tmp_path, monkeypatch, "")
    monkeypatch.setattr(subprocess, "Popen", lambda argv, **_: pytest.fail(f"started {argv}"))
    apt_lists.offered_kernels(SURVEY)
    apt_lists.own_builds(lists=str(tmp_path))
    (found,) = apt_lists.origins(SURVEY, str(tmp_path), str(tmp_path))["lists"]
    assert found["packages"] == ["libcuda1"]
