"""The stand-in runfile and Ubuntu's stand-in driver. provision takes no part in these tests."""

import pytest

from tests.e2e.test_standins import INSTALL, refusal
from tests.lab import NodeSpec, faults, runfile

pytestmark = pytest.mark.slow

OLD, NEW = runfile.VERSIONS


@pytest.fixture
def boot(lab):
    def boot(**spec):
        (node,) = lab.add(NodeSpec("standin", **spec))
        node.run("apt-get update")
        return node

    yield boot
    lab.remove("standin")


def download(node, version):
    code = "import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])"
    node.run(f"python3 -c '{code}' {runfile.url(node.lab, version)} {version}.run")
    assert node.run(f"sha256sum {version}.run").stdout.startswith(runfile.sha256(node.lab, version))


def test_the_runfile_stops_where_nvidias_does(boot):
    node = boot()
    download(node, OLD)
    download(node, NEW)
    install = f"sh {OLD}.run -asq --dkms"
    assert "sums are ok" in node.run(f"sh {OLD}.run --check").stdout
    assert "Error in md5" in refusal(node, f"head -c -9 {OLD}.run >cut.run && sh cut.run -s")
    assert "unrecognized option" in refusal(node, f"{install} --no-such-flag")
    node.run("mount -t tmpfs -o noexec none /mnt")
    assert "/mnt is not executable" in refusal(node, f"TMPDIR=/mnt {install}")
    assert "development tool" in refusal(node, f"TMPDIR=/mnt {install} --tmpdir /var/tmp")
    node.run(f"{INSTALL} linux-headers-$(uname -r) dkms gcc libc6-dev")
    assert "Nouveau kernel driver is currently in use" in refusal(node, install)
    assert "Unable to load the kernel module" in refusal(node, f"{install} --no-nouveau-check")
    node.run(f"{install} --allow-installation-with-running-driver")
    assert node.run("dkms status").stdout.startswith(f"nvidia/{OLD}, 6.12.10-1-lab")

    node.reboot()
    assert f"Open Kernel Module for {node.run('uname -m').stdout.strip()}  {OLD}" in (
        node.run("cat /proc/driver/nvidia/version").stdout
    )
    faults.start_job(node, 0)
    upgrade = f"sh {NEW}.run --silent --kernel-module-type=proprietary"
    assert "appears to be already loaded" in refusal(node, upgrade)
    node.run(f"systemctl stop job && {upgrade}")
    assert NEW in node.run("nvidia-smi").stdout
    assert node.run(f"find /usr /var/lib/dkms -name '*{OLD}*'").stdout == ""

    node.run("nvidia-uninstall --silent")
    left = node.run("find /usr/bin /usr/src /usr/lib/*/ /sys/module -name '*nvidia*'").stdout
    assert [path for path in left.split() if "provision-lab" not in path] == [
        "/usr/lib/modprobe.d/nvidia-installer-disable-nouveau.conf"
    ]


def test_ubuntus_driver_comes_signed_or_for_dkms(boot):
    node = boot(os="ubuntu2404", nouveau=False, secure_boot=True)
    node.run(
        f"{INSTALL} nvidia-headless-no-dkms-580-server-open nvidia-utils-580-server"
        " linux-modules-nvidia-580-server-open-$(uname -r)"
    )
    assert "580.178.04" in node.run("nvidia-smi").stdout
    download(node, NEW)
    assert "alternate" in refusal(node, f"sh {NEW}.run -s")

    node.run("apt-get purge -qy 'linux-modules-nvidia-*'")
    node.run(f"{INSTALL} linux-headers-$(uname -r) gcc nvidia-headless-580-server")
    assert node.run("dkms status").stdout.startswith("nvidia-srv/580.178.04, 6.12.10-1-lab")
    assert "Key was rejected" in refusal(node, "modprobe nvidia")
