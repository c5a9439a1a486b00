"""The lab itself, which the end-to-end tests and molecule share."""

import shutil

import pytest

from tests.lab import NodeSpec
from tests.lab.disk import STORES


def test_a_node_can_be_added_while_another_is_half_deleted(site, lab, monkeypatch):
    lab.add(NodeSpec("leaving", gpus=()))
    rmtree = shutil.rmtree

    def slow_rmtree(folder, **options):
        if (folder / "node.json").exists():
            monkeypatch.undo()
            (folder / "node.json").unlink()
            site.boot("cpu")
        rmtree(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", slow_rmtree)
    lab.remove("leaving")
    assert lab.node("cpu01").run("hostname").stdout == "cpu01\n"
    assert "leaving" not in [node.name for node in lab.nodes]


def test_a_clone_has_its_own_copy_of_each_engine_store(site):
    (node,) = site.boot("bare")
    stores = " ".join(f"/var/lib/{store}" for store in STORES)
    assert "overlay" not in node.run(f"stat --file-system --format %T {stores}").stdout
    node.run(f"for store in {stores}; do echo kept >$store/file; done")
    node.snapshot(name := f"stores-{node.address.rpartition('.')[2]}")
    node.run(f"find {stores} -name file -delete")
    (clone,) = site.lab.add(NodeSpec("clone", snapshot=name))
    site.names.append(clone.name)
    assert clone.run(f"find {stores} -name file -exec cat {{}} +").stdout == "kept\n" * len(STORES)


def test_a_new_el_node_has_neither_debians_tools_nor_a_way_to_build(site):
    (node,) = site.boot("bare", os="rocky9")
    absent = "apt-get apt-cache dpkg dpkg-query update-initramfs gcc make dkms podman docker"
    assert node.run(f"which dnf {absent}", check=False).stdout == "/usr/bin/dnf\n"
    assert "nouveau" in node.run("lsmod").stdout

    assert "No match for argument: dkms" in node.run("dnf -y install dkms", check=False).stdout
    node.run("dnf -y install epel-release")
    assert "5.14.0-503.14.1" not in node.run("grubby --default-kernel").stdout
    node.run("dnf -y install dkms")  # drags in the newest kernel, as EPEL's does
    node.reboot()
    assert node.run("uname -r").stdout.startswith("5.14.0-503.14.1.el9_5.")


@pytest.mark.slow
def test_el8_has_only_the_platform_python(site):
    (node,) = site.boot("bare", os="rocky8")
    assert node.run("find /usr/bin -name 'python*'").stdout == ""
    version = "/usr/libexec/platform-python -Ic 'import sys; print(sys.version_info[:2])'"
    assert node.run(version).stdout == "(3, 6)\n"
