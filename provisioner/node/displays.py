"""Collect what tells whether a desktop runs on an NVIDIA card."""

import os
import re
from typing import List

from provisioner.node.module import holders
from provisioner.node.system import Json, matches, read


def collect(survey: Json) -> List[Json]:
    """For each card that has a screen or the firmware's console: who has its devices open."""
    found = []
    for device in survey["pci"] or ():
        folder = f"/sys/bus/pci/devices/{device['address']}"
        # The second is the firmware's framebuffer, where no driver has taken the card.
        cards = matches(f"{folder}/drm/card*", f"{folder}/*-framebuffer.*/drm/card*")
        states = [read(path) or "" for card in cards for path in matches(f"{card}/card*/status")]
        screen = {
            "address": device["address"],
            "connectors": [state.strip() for state in states],
            "boot_vga": (read(f"{folder}/boot_vga") or "").strip() == "1",
        }
        if screen["boot_vga"] or "connected" in screen["connectors"]:
            names = [f"/dev/dri/{re.escape(os.path.basename(card))}$" for card in cards]
            users = holders("|".join([*names, r"/dev/nvidia\d"]))
            found.append(dict(screen, users=sorted({name for _, name in users})))
    return found
