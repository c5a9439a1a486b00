"""Bright: a software image on a head node that has GPUs and work of its own, and a node from it.

The tests that share `cluster` follow one another.
"""

import pytest

from provisioner.stages.chroot import inside
from tests import fleet
from tests.command import provision
from tests.e2e.air_gap import Outside, cut_off, epel_pin
from tests.e2e.conftest import Site
from tests.lab import NodeSpec
from tests.platforms import images
from tests.platforms.bright import IMAGE, STATE, boot_from_image, count_gpus, make_head

HEAD, NODE = "gpu01", "gpu02"
NEXT_DRIVER = "595.91.07"
BRIGHT = {"provision_platforms": ["bright"]}
AN_IMAGE = BRIGHT | {"provision_bright_image": IMAGE}
FAILS_TO_CLEAN = '#!/bin/sh\n[ "$1" != clean ] && exec /usr/bin/apt-get "$@"\n'
HEADS_OWN = """
cat /proc/driver/nvidia/version /proc/mounts /etc/hosts; ls /sys/module /dev /run/cdi
systemctl show -p MainPID docker nvidia-persistenced; dpkg-query -W; dkms status
find /etc /boot /usr/local -xdev -printf '%p %T@\\n'
"""


@pytest.fixture(scope="module")
def cluster(lab, tmp_path_factory):
    site = Site(lab, tmp_path_factory.mktemp("bright"))
    try:
        site.head, site.node = site.boot("converged", "converged")
        make_head(site.head)
        count_gpus(site.head, site.node, 2)
        site.node.run("mkdir -p /cm/local/apps")
        image = {"provision_bright_nodes": [NODE], "provision_driver_version": NEXT_DRIVER}
        lab.write_inventory(site.inventory, site.names, {HEAD: AN_IMAGE | image, NODE: BRIGHT})
        yield site
    finally:
        lab.remove(*site.names)


def said(result, name):
    return " ".join(f"{each['message']} {each['fix']}" for each in result.nodes[name]["findings"])


def test_a_path_that_is_no_image_is_refused(cluster):
    cluster.head.run("ln -s / /cm/images/root; mkdir /cm/images/empty")
    faults = {"root": "head node's own root", "empty": "lacks /cm/local", "typo": "no folder"}
    inventory = cluster.lab.write_inventory(cluster.folder / "wrong", [])
    hosts = (
        f"{name} ansible_host={cluster.head.address} provision_platforms=bright "
        f"provision_bright_image=/cm/images/{name}\n"
        for name in faults
    )
    (inventory / "images").write_text("".join(hosts))
    result = provision("-i", inventory, "--json", cwd=cluster.folder)
    assert result.states == dict.fromkeys(faults, "blocked"), result
    for name, fault in faults.items():
        assert result.codes(name) == ["bright-image-unusable"]
        assert fault in said(result, name)


@pytest.mark.slow
def test_a_command_that_is_killed_leaves_no_mount_and_no_daemon(cluster):
    head = cluster.head
    daemon = "setsid sleep 4321 & touch /var/tmp/began; wait"
    head.run(f"setsid {inside(IMAGE, 'sh', '-c', daemon)} </dev/null >/dev/null 2>&1 & echo $! >id")
    head.run(f"timeout 60 sh -c 'until rm {IMAGE}/var/tmp/began; do sleep 0.2; done'")
    holders = f"grep -ls {IMAGE} /proc/[0-9]*/mounts; grep -lsa 'sleep.432[1]' /proc/[0-9]*/cmdline"
    assert head.run(holders, check=False).stdout != ""
    head.run("kill -KILL -- -$(cat id); sleep 2")
    assert head.run(holders, check=False).stdout == ""


@pytest.mark.slow
def test_no_role_runs_if_the_way_into_the_image_is_overridden(cluster):
    before = cluster.head.run(HEADS_OWN).stdout
    same_driver = f"provision_driver_version={fleet.DRIVER} provision_bright_gpus=20b0"
    more = "ansible_shell_type=sh provision_module_options=NVreg_EnableGpuFirmware=0"
    result = cluster.provision("--limit", HEAD, "-e", f"{same_driver} {more}")
    assert result.states == {HEAD: "failed"}, result
    assert "ansible_shell_type" in said(result, HEAD)
    assert cluster.head.run(HEADS_OWN).stdout == before


def test_an_image_changes_only_under_brights_lock_and_stays_locked_if_that_fails(cluster):
    head, locked = cluster.head, f"test -e {STATE}/locked-gpu-image"
    same_driver = f"provision_driver_version={fleet.DRIVER} provision_bright_gpus=20b0"
    option = "provision_module_options=NVreg_EnableGpuFirmware=0"
    change = ("--limit", HEAD, "-e", f"{same_driver} {option}")
    has_option = f"grep -rq EnableGpuFirmware {IMAGE}/etc/modprobe.d"

    head.run(f"echo node007 >{STATE}/active")
    late = cluster.provision(*change, "--drain-timeout", "2")
    assert (late.states, late.codes(HEAD)) == ({HEAD: "pending"}, ["drain-timeout"]), late
    assert "the installation of node007" in said(late, HEAD)
    head.run(f"! {has_option} && ! {locked} && rm {STATE}/active")

    broken = f"{IMAGE}/usr/local/sbin/apt-get"
    head.run(f"install /dev/stdin {broken}", input=FAILS_TO_CLEAN)
    failed = cluster.provision(*change)
    assert failed.states == {HEAD: "failed"}, failed
    assert "bright-image-locked" in failed.codes(HEAD)
    head.run(f"{has_option} && {locked} && rm {broken}")

    mended = cluster.provision(*change)
    assert mended.nodes[HEAD]["applied"] == ["bright-unlock"], mended
    assert "bright-image-locked" not in mended.codes(HEAD)
    head.run(f"! {locked} && ! test -e {IMAGE}/var/lib/provision/bright.json")


def test_the_driver_changes_in_the_image_alone(cluster):
    before = cluster.head.run(HEADS_OWN).stdout
    (cluster.folder / "sudo").write_text(cluster.lab.sudo_password)
    access = "ansible_user=ops ansible_python_interpreter=/usr/bin/python3"
    result = cluster.provision("-e", access, "--become-password-file", "sudo")
    assert result.states == {HEAD: "changed", NODE: "ok"}, result
    assert result.codes(HEAD) == ["bright-image-changed"]
    assert "createramdisk" in said(result, HEAD) and f"reboot -n {NODE}" in said(result, HEAD)
    assert result.codes(NODE) == ["bright-driver-differs", "node-image-managed"]
    assert f"runs driver {fleet.DRIVER}, but its image {IMAGE} has {NEXT_DRIVER}" in said(
        result, NODE
    )
    assert cluster.head.run(HEADS_OWN).stdout == before
    left = f"find {IMAGE}/dev {IMAGE}/run {IMAGE}/tmp -mindepth 1; grep lab.ex {IMAGE}/etc/hosts"
    assert cluster.head.run(left, check=False).stdout == ""


def test_a_node_that_boots_from_the_image_works_and_is_counted(cluster):
    boot_from_image(cluster.head, cluster.node)
    result = cluster.provision()
    assert result.states == {HEAD: "ok", NODE: "ok"}, result
    assert (result.codes(HEAD), result.codes(NODE)) == ([], ["node-image-managed"])
    assert result.nodes[NODE]["driver"]["loaded"] == NEXT_DRIVER


def test_the_light_image_runs_a_framework_from_cm_shared(cluster):
    node, tag = cluster.node, f"{cluster.lab.services.registry}/bright/dl/min:1"
    images.import_base(node)
    build = ("image", "build", "bright", "--base", images.BASE, "--tag", tag)
    built = provision(*build, cwd=cluster.folder, env=images.engine_of(node, cluster.folder))
    assert built.status == 0, built
    node.run(f"docker rmi {tag}; mkdir -p /cm/shared/apps/tf /cm/shared/modulefiles/cuda")
    shared = {
        "apps/tf/tensorflow.py": (images.HERE / "tensorflow.py.txt").read_text(),
        "apps/tf/torch.py": (images.HERE / "torch.py.txt").read_text(),  # which that one uses
        "modulefiles/cuda/toolkit": "#%Module\n",
        "modulefiles/tf": "#%Module\nprepend-path PYTHONPATH /cm/shared/apps/tf\n",
    }
    for path, text in shared.items():
        node.run(f"cat >/cm/shared/{path}", input=text)

    def verify(modules):
        settings = f"provision_bright_check_image={tag} provision_bright_modules={modules}"
        return cluster.provision("verify", "--limit", NODE, "-e", settings)

    result = verify("cuda/toolkit,tf")
    assert result.states == {NODE: "ok"}, result
    assert "computed [[22, 28], [49, 64]] on /device:GPU:0" in said(result, NODE)
    result = verify("cuda/tolkit,tf")
    assert result.states == {NODE: "failed"}, result
    assert "bright-module-missing" in result.codes(NODE)
    assert "Unable to locate a modulefile for 'cuda/tolkit'" in said(result, NODE)


@pytest.mark.slow
def test_verify_fails_an_image_without_its_module_and_a_node_that_bright_miscounts(cluster):
    count_gpus(cluster.head, cluster.node, 1)
    cluster.head.run(f"find {IMAGE}/lib/modules -name 'nvidia*.ko*' -delete")
    result = cluster.provision("verify")
    assert result.states == {HEAD: "failed", NODE: "failed"}, result
    assert "module-not-built" in result.codes(HEAD)
    assert "Bright counts 1 GPU, and the node has 2." in said(result, NODE)


@pytest.mark.slow
@pytest.mark.parametrize("os", ["debian13", "rocky9"])
def test_a_bare_image_is_filled_from_a_bundle(site, os):
    site.names = ["head", "node001"]
    head, node = site.lab.add(NodeSpec("head", os=os, gpus=()), NodeSpec("node001", os=os))
    for each in (head, node):
        each.run("command -v tar || dnf --assumeyes install tar")
    make_head(head)
    image = AN_IMAGE | {"provision_bright_gpus": ["20b0"]}
    site.lab.write_inventory(site.inventory, ["head"], {"head": image})
    cut_off(head)
    site.provision("plan", "--save-survey", "surveys")
    outside = Outside(site.lab, site.folder / "outside")
    bundle = outside.create(
        "site.bundle", "-i", site.inventory, "--from-survey", site.folder / "surveys"
    )
    from_bundle = ("--bundle", bundle, "--trust", outside.trust, "-e", epel_pin(site.lab))
    result = site.provision(*from_bundle)
    assert result.states == {"head": "changed"}, result
    assert head.run(f"ls -d {IMAGE}/var/cache/provision*", check=False).stdout == ""
    assert site.provision(*from_bundle).states == {"head": "ok"}

    boot_from_image(head, node)
    site.lab.write_inventory(site.inventory, ["node001"], {"node001": BRIGHT})
    result = site.provision("verify")
    assert result.states == {"node001": "ok"}, result
    assert node.run("docker info; cat /run/cdi/*").stdout.count("nvidia") > 1
