"""Ask the GPUs and the kernel how they are."""

import re
from typing import Dict, List, Optional, Tuple

from provisioner.node.system import (
    Json,
    link_target,
    listing,
    pids,
    process_name,
    run,
)

# What the collector's own lists gain: files, paths, programs, packages and units.
WANTS: Dict[str, Tuple[str, ...]] = {}
SMI_DEADLINE = 60


def collect(survey: Json, processes: Dict[str, str]) -> Json:
    return {}


def query(loaded: bool, verifying: bool) -> Optional[Json]:
    # As root, nvidia-smi would load a module that is not loaded.
    return run(["nvidia-smi", "-q", "-x"], SMI_DEADLINE) if loaded else None


def exercise(survey: Json, options: Json) -> Optional[Json]:
    return None


def gpu_holders() -> List[str]:
    """Who has a GPU open. Needed only when nvidia-smi cannot tell."""
    return sorted(
        {
            process_name(pid)
            for pid in pids()
            for descriptor in listing(f"/proc/{pid}/fd")
            if re.match(r"/dev/nvidia\d", link_target(f"/proc/{pid}/fd/{descriptor}") or "")
        }
    )
