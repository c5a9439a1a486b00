"""A new driver comes by a reload, and a reboot never costs an out-of-tree module."""

import json

from tests import fleet
from tests.e2e import faults, probes

NEW = "595.91.07"
UPGRADE = ("-e", f"provision_driver_version={NEW}")
KERNEL = ("--reboot", "-e", "provision_kernel_version=latest")
# A holder that neither /proc nor the module's count shows.
STUCK = """#!/bin/sh
[ "$1" = nvidia ] || exec /usr/sbin/rmmod "$@"
echo "rmmod: ERROR: Module nvidia is in use" >&2
exit 1
"""
# Loaded, out of tree, and on disk for the running kernel.
LUSTRE = """
modprobe lustre && echo O >/run/lab/kernel/module/lustre/taint
mkdir -p /lib/modules/$(uname -r)/updates
cp $(modinfo -n nvidia-uvm) /lib/modules/$(uname -r)/updates/lustre.ko && depmod
"""


def loaded(node):
    return node.run("cat /sys/module/nvidia/version").stdout.strip()


def test_the_fabric_handmade_instances_and_a_monitor_come_back(site):
    (node,) = site.boot("converged", gpus=("2330", "2330"), switches=2)
    board = ("-e", "{provision_gpu_count: 2, provision_platforms: [], provision_dcgm: true}")
    assert site.provision(*board).status == 0
    node.run("systemctl stop nvidia-dcgm; nvidia-smi -i 0 -mig 1")
    node.run("nvidia-smi mig -i 0 -cgi 3g.40gb,1g.10gb -C; systemctl start nvidia-dcgm")
    booted = probes.boot_id(node)

    result = site.provision(*board, *UPGRADE)
    assert result.states == {"gpu01": "changed"}, result
    assert (loaded(node), probes.boot_id(node)) == (NEW, booted)
    assert node.run("nvidia-smi -L").stdout.count(" MIG ") == 2
    for unit in ("nvidia-fabricmanager", "nvidia-dcgm", "nvidia-persistenced"):
        node.run(f"systemctl is-active {unit}")


def test_a_module_that_will_not_go_keeps_its_libraries_unless_the_node_may_reboot(site):
    (node,) = site.boot("converged")
    node.run("cat >/usr/local/sbin/rmmod; chmod +x /usr/local/sbin/rmmod", input=STUCK)
    booted = probes.boot_id(node)

    notes = site.folder / "notes"
    commands = {
        f"provision_{verb}_command": f"echo {verb} >>{notes}" for verb in ("drain", "resume")
    }
    held = site.provision(*UPGRADE, "--yes", "-e", json.dumps(commands))
    assert notes.read_text().split() == ["drain", "resume"], held
    assert (held.status, held.states) == (3, {"gpu01": "reboot-needed"}), held
    assert held.codes("gpu01") == ["module-not-unloaded"]
    assert fleet.DRIVER in node.run("nvidia-smi").stdout
    node.run("systemctl is-active nvidia-persistenced && test -e /sys/module/nvidia_uvm")

    result = site.provision(*UPGRADE, "--reboot")
    assert result.states == {"gpu01": "changed"}, result
    assert (loaded(node), "reboot" in result.changes("gpu01")) == (NEW, True)
    assert probes.boot_id(node) != booted


def test_when_the_packages_fail_the_old_driver_is_loaded_again(site):
    (node,) = site.boot("converged")
    node.run("""echo 'DPkg::Pre-Invoke {"false";};' >/etc/apt/apt.conf.d/refuse""")
    result = site.provision(*UPGRADE, "--no-rollback")
    assert result.states == {"gpu01": "failed"}, result
    assert loaded(node) == fleet.DRIVER
    node.run("systemctl is-active nvidia-persistenced && ! ls /run/modprobe.d/*provision*")


def test_no_reboot_into_a_kernel_that_lacks_lustre(site):
    planned, late = site.boot("converged", "converged")
    planned.run(LUSTRE)
    faults.is_left_untouched(site, planned, "kernel-lacks-module", *KERNEL, "--limit", "gpu01")

    # As with an automount, the module is loaded only after the plan is made.
    late.run("cat >/root/lustre", input=LUSTRE)
    late.run("""echo 'DPkg::Post-Invoke {"sh /root/lustre";};' >/etc/apt/apt.conf.d/lustre""")
    booted = probes.boot_id(late)
    result = site.provision(*KERNEL, "--no-rollback", "--limit", "gpu02")
    assert (result.states, probes.boot_id(late)) == ({"gpu02": "failed"}, booted), result
    assert "kernel-lacks-module" in result.codes("gpu02")
