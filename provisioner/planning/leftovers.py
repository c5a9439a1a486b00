"""What a setting put on a node goes when the setting does. The site's own stays.

The proxy, the authorities, the signing key and the module options are left to their own subjects.
"""

import re
from dataclasses import dataclass, field

from provisioner.node.platforms.training import MARKER, NCCL_CONFIG
from provisioner.outcome import Disruption
from provisioner.planning import units
from provisioner.planning.gpu import fabric_manager, mig, rdma
from provisioner.planning.gpu.fabric_manager import MANAGER
from provisioner.planning.gpu.mig import SCRIPT_PATH
from provisioner.planning.gpu.plan import PACKAGES, UNIT
from provisioner.planning.model import Draft, Node, System
from provisioner.planning.packages.driver_parts import added, record_path
from provisioner.planning.packages.manager import manager_of
from provisioner.planning.packages.pins import GUARD
from provisioner.planning.packages.repositories import (
    docker_repository,
    driver_repository,
    toolkit_repository,
)
from provisioner.steps import ActivateStep, ContainersStep, Leftovers, Line
from provisioner.wording import listed

ENGINE_PROXY = re.compile(r"/(etc|root)/.*/provision-proxy\.(conf|env)")
FROM_VENDOR = r"datacenter-gpu.*|nvidia-fabric.*|libnvidia-nscq.*|libnvsdm.*|nvlsm"
BEGIN, END = (re.escape(MARKER.format(mark=mark)) for mark in ("BEGIN", "END"))
NO_NCCL_CHOICE = Line(path=NCCL_CONFIG, text="", replaces=f"{BEGIN}\n(?:.*\n)*?{END}")


@dataclass
class _Removals:
    node: Node
    draft: Draft
    units: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)

    def delete(self, *paths: str) -> list[str]:
        """Returns those that the node has."""
        present = [path for path in paths if path in self.node.facts.own_files]
        self.files += present
        return present


def plan_leftovers(node: Node, draft: Draft) -> None:
    removals, settings = _Removals(node, draft), node.settings
    if not settings.dcgm:
        _service(removals, "dcgm", "DCGM", UNIT, PACKAGES, Disruption.NONE)
    if not settings.fabric_manager:
        # CUDA's jobs end with it.
        title, unit = "the fabric manager", units.FABRIC_MANAGER
        _service(removals, "fabric-manager", title, unit, MANAGER, Disruption.RESTART)
        if paths := removals.delete(fabric_manager.drop_in(False).path):
            draft.change("fabric-manager-drop-in", f"Delete {listed(paths)}")
    if settings.mig == "auto":
        _mig(removals)
    if not settings.training:
        _training(removals)
    if not settings.proxy:
        _other_engines_proxy(removals)
    if node.system:
        _repositories(node, node.system, draft)

    leftovers = Leftovers(
        stop=tuple(removals.units),
        remove=tuple(removals.files),
        lines=tuple(removals.lines),
    )
    if leftovers != Leftovers():
        step = draft.steps.get("activate") or ActivateStep(restart=(), start=(), cdi_specs=())
        draft.steps["activate"] = step.model_copy(update={"leftovers": leftovers})


def _service(
    removals: _Removals,
    name: str,
    title: str,
    unit: str,
    kind: re.Pattern[str],
    disruption: Disruption,
) -> None:
    """`kind` matches the packages that provision installs for it."""
    facts, draft, parts = removals.node.facts, removals.draft, added(removals.node, unit)
    if not parts:
        return
    packages = [each for each in facts.packages if "packages" in parts and kind.fullmatch(each)]
    draft.needs.remove += packages
    for each in packages:  # a new driver would have brought its own version
        draft.needs.install.pop(each, None)
    removals.units.append(unit)
    going = [*packages, *removals.delete(record_path(unit))]
    draft.change(
        f"{name}-remove",
        f"Stop and disable {title}, and remove {listed(going)}",
        disruption if facts.unit(unit).active else Disruption.NONE,
    )


def _mig(removals: _Removals) -> None:
    """By then the unit has turned MIG off, or the next boot would leave GPUs with no instances."""
    if paths := removals.delete(mig.SERVICE.path, SCRIPT_PATH):
        removals.units.append(mig.MIG_UNIT)
        summary = f"Make no MIG layout at boot any more: delete {listed(paths)}"
        removals.draft.change("mig-remove", summary)


def _training(removals: _Removals) -> None:
    fabric, draft = removals.node.facts.fabric, removals.draft
    paths = removals.delete(rdma.AT_BOOT.path)
    # Every node with RDMA gets these. Without a sign of training, its adapter may only be down.
    if fabric.network.own_nccl_choice and not fabric.rdma.adapters:
        paths += removals.delete(*(file.path for file in rdma.FILES))
    if paths:
        draft.change("training-remove", f"Delete {listed(paths)}")
    if fabric.network.own_nccl_choice:
        removals.lines.append(NO_NCCL_CHOICE)
        draft.change("nccl-remove", f"Take provision's choice of interface out of {NCCL_CONFIG}")


def _other_engines_proxy(removals: _Removals) -> None:
    """Of the engines that provision no longer serves. They keep it until they next start."""
    step = removals.draft.steps.get("containers")
    planned = step.obsolete if isinstance(step, ContainersStep) else ()
    found = filter(ENGINE_PROXY.fullmatch, removals.node.facts.own_files)
    if paths := removals.delete(*(path for path in found if path not in planned)):
        removals.draft.change("engine-proxy-remove", f"Delete {listed(paths)}")


def _repositories(node: Node, system: System, draft: Draft) -> None:
    """provision's entry for one goes with the last package that may have come from it."""
    facts, needs = node.facts, draft.needs
    staying = [name for name in (*facts.packages, *needs.install) if name not in needs.remove]
    users = {
        toolkit_repository(node, system): r"(lib)?nvidia-container.*",
        docker_repository(node, system): r"docker-(ce|.*-plugin).*|containerd\.io",
    }
    # Otherwise the driver is from there, or the site may have come to use it for CUDA.
    if GUARD.path in facts.own_files and GUARD.path not in needs.discard:
        users[driver_repository(node, system)] = FROM_VENDOR
    for repository, pattern in users.items():
        entry = manager_of(node).entry_file(repository).path
        is_used = repository in needs.repositories or any(re.fullmatch(pattern, n) for n in staying)
        if entry in facts.own_files and entry not in needs.discard and not is_used:
            guard = [GUARD.path] if pattern == FROM_VENDOR else []
            paths = [entry, manager_of(node).keyring_path(repository), *guard]
            needs.discard += paths
            summary = f"Remove {repository.title}, which nothing needs: delete {listed(paths)}"
            draft.change(f"{repository.name}-repository-remove", summary)
