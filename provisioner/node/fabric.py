"""Collect what joins GPUs to each other: NVSwitches and RDMA."""

from typing import Dict, Tuple

from provisioner.node.system import Json

# What the collector's own lists gain: files, paths, programs, packages and units.
WANTS: Dict[str, Tuple[str, ...]] = {}


def collect(survey: Json, processes: Dict[str, str]) -> Json:
    return {}
