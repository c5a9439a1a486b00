"""NVIDIA's Data Center GPU Manager, on request."""

import re

from provisioner.outcome import error, warning
from provisioner.planning.added import record
from provisioner.planning.fabric_work import Work, use_vendor_repository
from provisioner.planning.model import System

UNIT = "nvidia-dcgm.service"
# The one that is installed, and what it brings along.
PACKAGES = re.compile(r"datacenter-gpu-manager-4-(core|cuda\d+)")


def plan_dcgm(work: Work, interrupted: bool) -> None:
    """`interrupted` says that another step stops DCGM for a while, if it runs."""
    node, draft, unit = work.node, work.draft, work.node.facts.unit(UNIT)
    if not (node.settings.dcgm and work.branch):
        return
    if work.system is None:
        if not unit.active:
            message = f"provision cannot install or start DCGM on {node.facts.os.title}."
            fix = "Do that yourself, or set provision_dcgm: false."
            draft.findings.append(warning("dcgm-unavailable", message, fix))
        return
    if unit.masked:
        fix = f"Run `systemctl unmask {UNIT}`, or set provision_dcgm: false."
        draft.findings.append(error("dcgm-masked", "DCGM is asked for, but it is masked.", fix))
        return

    installs = _plan_package(work, work.system)
    if installs and not any(map(PACKAGES.fullmatch, node.facts.packages)):
        draft.needs.files += record(node, UNIT, "packages")
    elif not (unit.enabled or unit.active):
        work.files += record(node, UNIT, "service")
    if work.set_up(UNIT):
        draft.change("dcgm-enable", "Start DCGM at every boot")
    if not (unit.active or installs or work.driver_restarts):
        draft.change("dcgm-start", "Start DCGM")
    if installs or work.driver_restarts or interrupted or not unit.active:
        work.run(UNIT, anew=installs)


def _plan_package(work: Work, system: System) -> bool:
    node, draft, catalog = work.node, work.draft, work.node.catalog.fabric
    cuda = catalog.cuda_major(work.branch)
    generations = (node.catalog.gpus.generation(gpu.device_id) for gpu in node.facts.gpus)
    if any("open" not in each.modules for each in generations):
        cuda = min(cuda, catalog.last_legacy_cuda)
    package = catalog.dcgm_package.format(cuda=cuda)
    if any(map(node.facts.version_of, (package, *catalog.dcgm_alternatives))):
        if work.target and work.target.installs:
            use_vendor_repository(work, system)  # it stays when the driver's source changes
        return False

    use_vendor_repository(work, system)
    draft.needs.query.append(package)
    draft.needs.install[package] = None
    draft.change("dcgm-install", f"Install DCGM for CUDA {cuda}")
    if node.offered(package) == ():
        draft.findings.append(
            error(
                "dcgm-unavailable",
                f"{node.repositories} do not offer {package} for {node.facts.os.title}.",
                "Check provision_driver_repo_url, or set provision_dcgm: false.",
            )
        )
    return True
