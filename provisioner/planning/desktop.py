"""A desktop on an NVIDIA card does not outlive nouveau's blacklist and a compute-only driver."""

import re
from collections.abc import Iterator

from provisioner.outcome import Finding, error
from provisioner.planning.driver_packages import Target
from provisioner.planning.model import Draft, Node
from provisioner.planning.module_busy import DISPLAYS
from provisioner.survey.raw import RawDisplay
from provisioner.wording import listed

# As /proc cuts their names. logind opens a card only for a graphical session, whatever it runs.
SERVERS = (*DISPLAYS, "Xorg.bin", "Hyprland", "cosmic-comp", "labwc", "systemd-logind")
GRAPHICS = re.compile(r"xserver-xorg-video-nvidia.*|libnvidia-gl(-\d+.*)?|nvidia-driver-libs")


def check_desktop(node: Node, target: Target, draft: Draft) -> Iterator[Finding]:
    """After the driver's packages are planned."""
    if node.settings.replace_desktop or node.settings.bright_image:
        return
    removed = [name for name in draft.needs.remove if GRAPHICS.fullmatch(name)]
    drivers = {gpu.address: gpu.driver for gpu in node.facts.gpus}
    for card in node.facts.displays:
        servers = [name for name in card.users if name in SERVERS]
        if not (servers and card.address in drivers and _has_screen(card)):
            continue
        if drivers[card.address] != "nvidia":
            loss = "With nouveau blacklisted and a compute-only driver"
        elif removed:
            loss = f"Without {listed(removed)}, which the new driver's packages replace"
        elif target.installs and target.source == "runfile":
            loss = "With a .run file that is installed without its OpenGL libraries"
        else:
            continue
        yield error(
            "desktop-on-gpu",
            f"A desktop ({servers[0]}) runs on the NVIDIA card at {card.address}. {loss}, it "
            "would not start again.",
            "Set provision_replace_desktop: true for this node if it is to lose its desktop. To "
            "keep that, install the distribution's whole driver first: provision adopts it.",
        )


def _has_screen(card: RawDisplay) -> bool:
    """A desktop on the BMC's VGA opens the other cards too, which have no monitor.

    Without kernel modesetting, NVIDIA's driver lists no connectors.
    """
    return "connected" in card.connectors or (card.boot_vga and not card.connectors)
