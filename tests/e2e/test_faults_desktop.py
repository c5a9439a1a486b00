"""A workstation in the inventory. Its sysfs is laid out as the kernel's DRM core does."""

from tests.lab.hardware import gpu_address, put

XORG = """
mkdir -p /dev/dri && touch /dev/dri/card0 /dev/dri/card1 && cp /usr/bin/sleep /usr/bin/Xorg
systemd-run --unit desktop sh -c 'exec Xorg 900 3</dev/dri/card0 4</dev/dri/card1'
"""


def test_a_desktop_on_the_nvidia_card_blocks_the_node_and_one_on_the_bmc_does_not(site):
    (node,) = site.boot("bare")
    card = node.hardware / "pci/devices" / gpu_address(0)
    put(card, boot_vga=0)
    put(card / "drm/card1/card1-DP-1", status="disconnected")
    node.run(XORG)
    on_the_bmc = site.provision("plan", "-e", "provision_engine=none")
    assert on_the_bmc.states == {"gpu01": "pending"}, on_the_bmc

    put(card / "drm/card1/card1-DP-1", status="connected")
    refused = site.provision("--reboot", "--yes", "--force")
    assert (refused.states, refused.codes("gpu01")) == ({"gpu01": "blocked"}, ["desktop-on-gpu"])
    node.run("! test -e /etc/modprobe.d/provision-blacklist.conf && systemctl is-active desktop")
