"""Persistence mode, which keeps an idle GPU initialised, and what its daemon needs to start."""

import re

from provisioner.node.module import PERSISTENCE_DROP_IN
from provisioner.outcome import error
from provisioner.planning.model import Draft, Node
from provisioner.planning.units import PERSISTENCED
from provisioner.steps import HEADER, File
from provisioner.versions import upstream

CHANGE = "driver-persistence-mode"
LIBRARY = "libnvidia-cfg1"
DAEMON_PACKAGE = re.compile(r"nvidia-compute-utils(-\d+(?:-server)?)")
# From here on, NVIDIA's packages for Ubuntu have the daemon in a package of its own.
FIRST_OWN_UNIT = 580
UBUNTUS_USER = """\
# Purging another branch's nvidia-compute-utils deletes the daemon's user.
ExecStartPre=-/usr/bin/systemd-sysusers --inline "u nvidia-persistenced - - /nonexistent"
"""


def is_off(node: Node) -> bool:
    """Whether persistence mode is off on some GPU although the daemon runs."""
    off = any(gpu.persistence is False for gpu in node.facts.smi_gpus)
    return off and node.facts.unit(PERSISTENCED).active


def lacking_files(node: Node, source: str, branch: int, starts_anew: bool) -> tuple[File, ...]:
    """The drop-in that turns persistence mode on, if the node needs and lacks it.

    Ubuntu's unit passes --no-persistence-mode. Any other gets it only once the mode is seen off.
    """
    facts, unit = node.facts, node.facts.unit(PERSISTENCED)
    ubuntus = facts.os.id == "ubuntu" and (
        source == "distro" or (source == "nvidia" and branch < FIRST_OWN_UNIT)
    )
    will_be_off = ubuntus and (starts_anew or not unit.active)
    wanted = will_be_off or is_off(node) or PERSISTENCE_DROP_IN in facts.own_files
    # It leaves the daemon's command line to the package, or to the site.
    content = f"""{HEADER}[Service]
TimeoutStartSec=300
{UBUNTUS_USER if facts.os.id == "ubuntu" else ""}\
ExecStartPost=-/usr/bin/nvidia-smi --persistence-mode=1
"""
    drop_in = File(path=PERSISTENCE_DROP_IN, content=content)
    return node.lacking(drop_in) if wanted and not unit.masked else ()


def missing_library(node: Node, version: str) -> tuple[str, str] | None:
    """The package that the daemon loads and does not depend on, and the daemon's own package."""
    facts = node.facts
    unit = facts.unit(PERSISTENCED)
    for name, package in facts.packages.items():
        match = DAEMON_PACKAGE.fullmatch(name)
        if match and upstream(package.version) == version and not (unit.active or unit.masked):
            return None if LIBRARY + match[1] in facts.packages else (LIBRARY + match[1], name)
    return None


def plan_library(node: Node, library: str, daemon: str, installs: bool, draft: Draft) -> None:
    """Install the daemon's library. If the driver stays, that takes no rebuild and no reload."""
    needs = draft.needs
    if installs:
        if daemon in needs.install:
            needs.install.setdefault(library, needs.install[daemon])
        return
    version = node.facts.packages[daemon].version
    needs.query.append(library)
    needs.install[library] = version
    draft.change("driver-persistenced-library", f"Install {library} for nvidia-persistenced")
    offered = node.offered(library)
    if offered is not None and version not in offered:
        message = f"nvidia-persistenced needs {library} {version}, which is no longer offered."
        fix = "Run with --upgrade, to move to a driver that is."
        draft.findings.append(error("driver-unavailable", message, fix))
