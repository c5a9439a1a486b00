"""Collect the state of the container engines, and run the test containers."""

import re
from typing import Dict, List, Optional, Tuple

from provisioner.node.docker import run_containers
from provisioner.node.system import (
    Json,
    read,
)

# What the collector's own lists gain: files, paths, programs, packages and units.
WANTS: Dict[str, Tuple[str, ...]] = {}


def collect(survey: Json, processes: Dict[str, str]) -> Json:
    return {}


def run_tests(
    survey: Json, image: str, tests: Dict[str, List[str]], options: Json
) -> Optional[Json]:
    runnable = tests and survey["docker"]["running"] and survey["smi"]
    return run_containers(image, tests) if runnable else None


def kubelet_endpoint(pid: Optional[str]) -> Optional[str]:
    if pid is None:
        return None
    text = (read(f"/proc/{pid}/cmdline") or "") + (read("/var/lib/kubelet/config.yaml") or "")
    match = re.search(r"container-?runtime-?endpoint[=:\0]\s*([^\s\0]+)", text, re.IGNORECASE)
    return match.group(1) if match else ""
