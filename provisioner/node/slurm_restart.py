"""Whether the restart of one of Slurm's daemons would end jobs, which as a rule outlive it."""

import re
from typing import List, Optional

from provisioner.node import foreign, units
from provisioner.node.system import pids, process_name, read, run


def danger(daemon: str) -> Optional[str]:
    unit = f"{daemon}.service"
    if daemon == "slurmctld":
        shown = units.command(unit)
        texts = [read(path) or "" for path in re.findall(r"(?m)^EnvironmentFiles?=(\S+)", shown)]
        if re.search(r"""(?m)^[^#\n]*[\s"'=]-[DRisv]*c[DRisv]*(?![\w-])""", _options(shown, texts)):
            return "slurmctld is started with -c, so its restart would delete every job"
        return None
    steps = (pid for pid in pids() if process_name(pid) == "slurmstepd")
    if any(foreign.unit_of(pid) == unit for pid in steps):
        mode = run(["systemctl", "show", "-p", "KillMode", unit])["stdout"].strip()
        if mode not in ("KillMode=process", "KillMode=none"):
            return f"{unit} lacks KillMode=process, so its restart would end the node's jobs"
    return None


def _options(shown: str, texts: List[str]) -> str:
    """Without the -c of a shell that starts it."""
    return re.sub(r"sh -c ", "sh ", "\n".join((shown, *texts)))
