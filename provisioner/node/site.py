"""Collect what the site has made of the node: its disks, mounts, proxy and shell."""

from typing import Dict, Tuple

from provisioner.node.system import Json

# What the collector's own lists gain: files, paths, programs, packages and units.
WANTS: Dict[str, Tuple[str, ...]] = {}


def collect(survey: Json, processes: Dict[str, str]) -> Json:
    return {}
