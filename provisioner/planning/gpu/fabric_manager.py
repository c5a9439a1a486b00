"""The fabric manager, without which no CUDA program starts on a machine with NVSwitches."""

import re
from collections.abc import Iterator

from provisioner.catalog import PackageSource
from provisioner.node.module import BRIDGE
from provisioner.outcome import Disruption, Finding, error, warning
from provisioner.planning.driver.packages import Target
from provisioner.planning.driver.select import offered_by
from provisioner.planning.gpu.shared import BEFORE_JOBS, Work, use_vendor_repository
from provisioner.planning.model import Node, System
from provisioner.planning.packages.driver_parts import origin, record
from provisioner.planning.packages.manager import manager_of
from provisioner.planning.system.support import has_own_switches
from provisioner.planning.units import FABRIC_MANAGER
from provisioner.steps import HEADER, File
from provisioner.versions import numbers, upstream
from provisioner.wording import listed

MANAGER = re.compile(r"nvidia-fabric-?manager(-\d+)?")
LIBRARY = re.compile(r"libnvidia-nscq(-\d+)?")


def installed_manager(node: Node) -> str | None:
    """Its version, whether it is from a package or not."""
    packaged = (upstream(version) for version in _installed(node, MANAGER).values())
    return node.facts.fabric.manager_version or next(packaged, None)


def _plan_manager_packages(work: Work, system: System, target: Target) -> bool:
    """Returns whether the fabric manager, or something that it runs, is installed anew."""
    node, draft, catalog = work.node, work.draft, work.node.catalog.fabric
    needs = draft.needs
    own = catalog.distro_packages.get(system.release.family) if target.source == "distro" else None
    packages = own or catalog.vendor_set(system.manager, work.branch)
    manager, library = packages.named(work.branch)
    source: PackageSource = "distro" if own else "nvidia"

    # A change of source can leave the version as it is, and still call for other packages.
    leaving = target.installs and any(
        name != manager or name in needs.remove or origin(node.facts, name) != source
        for name in _installed(node, MANAGER)
    )
    moves = leaving or target.version is None or installed_manager(node) != target.version
    due = {manager: MANAGER} if moves else {}
    if moves or (node.settings.dcgm and not _installed(node, LIBRARY)):
        due[library] = LIBRARY
    for name, kind in due.items():
        fitting = [each for each in node.offered(name) or () if upstream(each) == target.version]
        # The source's own build comes first: Ubuntu's depends on Ubuntu's driver.
        preferred = [each for each in fitting if each in offered_by(node, source, name)]
        needs.install[name] = manager_of(node).newest(preferred or fitting)
        needs.query.append(name)
        _displace(work, name, kind)
    lacking = [name for name in due if node.offered(name) is not None and not needs.install[name]]
    if lacking and target.version:
        draft.findings.append(_unavailable(lacking[0], target, node.offered(lacking[0]) or ()))
    if due:
        version = target.version or work.branch
        draft.change("fabric-manager-install", f"Install {listed(due)} at {version}")
        needs.components += packages.components

    extras = catalog.bridge_packages if node.facts.fabric.bridged else ()
    absent = [name for name in extras if not node.facts.version_of(name)]
    if absent:
        needs.install |= dict.fromkeys(absent)
        needs.query += absent
        draft.change("fabric-bridge-install", f"Install {listed(absent)}")
        draft.findings += [_no_extra(name) for name in absent if node.offered(name) == ()]
    if absent or (due and own is None):
        use_vendor_repository(work)

    # The driver's own pin covers these, but a driver from a .run file has none.
    if target.source != "runfile":
        if manager_of(node).release(draft, "fabric"):
            draft.change("fabric-manager-pin", "Let the fabric manager follow the driver's pin")
    elif manager_of(node).hold(draft, "fabric", (manager, library), f"{target.version}-*"):
        draft.change("fabric-manager-pin", f"Pin the fabric manager at {target.version}")
    return moves or bool(absent)


def _installed(node: Node, kind: re.Pattern[str]) -> dict[str, str]:
    versions = {name: node.facts.version_of(name) for name in node.facts.packages}
    return {name: each for name, each in versions.items() if each and kind.fullmatch(name)}


def _displace(work: Work, name: str, kind: re.Pattern[str]) -> None:
    """Remove the other packages of this kind: names differ by source and branch, and conflict."""
    node, needs = work.node, work.draft.needs
    others = [each for each in node.facts.packages if kind.fullmatch(each) and each != name]
    for other in others:
        needs.install.pop(other, None)
    needs.remove[:] = [each for each in dict.fromkeys(needs.remove + others) if each != name]


def _unavailable(name: str, target: Target, offered: tuple[str, ...]) -> Finding:
    versions = sorted(set(map(upstream, offered)), key=numbers, reverse=True)
    fix = "Set provision_driver_version to one of those"
    if not versions:
        fix = "Choose another provision_driver_version or provision_driver_source"
    return error(
        "fabric-manager-unavailable",
        f"This node has NVSwitches, so driver {target.version} needs {name} at exactly that "
        f"version. The repositories have {listed(versions) or 'no such package'}.",
        f"{fix}. If something else manages the switches, set provision_fabric_manager: false.",
    )


def _no_extra(name: str) -> Finding:
    return error(
        "fabric-manager-unavailable",
        f"The fabric manager needs {name} on this baseboard, and the repositories do not have it.",
        "Check that provision_driver_repo_url, and the distribution's mirror, are complete.",
    )


def drop_in(bridged: bool) -> File:
    bridge = "# The subnet manager reaches the switches through these modules.\n"
    bridge += "".join(f"ExecStartPre=/sbin/modprobe {name}\n" for name in BRIDGE)
    wait = 'while nvidia-smi -q -x | grep -q "<state>In Progress"; do sleep 2; done'
    return File(
        path=f"/etc/systemd/system/{FABRIC_MANAGER}.d/provision-fabric.conf",
        content=f"""{HEADER}[Unit]
{BEFORE_JOBS}

[Service]
{bridge if bridged else ""}# CUDA works only once the GPUs have joined the fabric.
ExecStartPost=-/usr/bin/timeout 60 /bin/sh -c '{wait}'
""",
    )


def plan_fabric_manager(work: Work) -> None:
    node, draft = work.node, work.draft
    if not (node.settings.fabric_manager and has_own_switches(node)):
        _check_outside_manager(work)
    elif node.facts.unit(FABRIC_MANAGER).masked:
        draft.findings.append(
            (error if work.target else warning)(
                "fabric-manager-unfit",
                "This node has NVSwitches, and the fabric manager's unit is masked.",
                f"Run `systemctl unmask {FABRIC_MANAGER}`, or set provision_fabric_manager: false "
                "if something else manages the switches.",
            )
        )
    elif node.system and work.target:
        if faults := list(_faults(node)):
            how = "installs the fabric manager at the driver's version, and runs it"
            draft.repair("fabric-manager-unfit", _sentence(faults), how)
        _plan_service(work, replaced=_plan_manager_packages(work, node.system, work.target))
    elif faults := list(_faults(node)):
        draft.findings.append(
            warning(
                "fabric-manager-unfit",
                _sentence(faults),
                f"Wherever the driver is managed, install the fabric manager at "
                f"{node.facts.driver.libraries}, then enable and restart {FABRIC_MANAGER}.",
            )
        )


def _unjoined(node: Node) -> list[str]:
    return [
        f"{gpu.address} ({gpu.fabric_status or gpu.fabric_state})"
        for gpu in node.facts.smi_gpus
        if gpu.fabric_state not in (None, "Completed") or gpu.fabric_status not in (None, "Success")
    ]


def _faults(node: Node) -> Iterator[str]:
    """What is wrong with it for the installed driver. Each phrase follows 'the fabric manager'."""
    facts = node.facts
    driver, unit, version = facts.driver, facts.unit(FABRIC_MANAGER), installed_manager(node)
    if driver.libraries is None:
        return
    if not (version or unit.exists):
        yield "is not installed"
        return
    if version and version != driver.libraries:
        yield f"is {version}, but the driver is {driver.libraries}"
    absent = [name for name in node.catalog.fabric.bridge_packages if not facts.version_of(name)]
    if facts.fabric.bridged and absent:
        yield f"lacks {listed(absent)}"
    if driver.loaded and not unit.active:
        yield "does not run"
    elif unjoined := _unjoined(node):
        yield f"has not set up the GPU at {listed(unjoined, most=3)}"
    if not unit.enabled:
        yield "does not start at boot"


def _sentence(faults: list[str]) -> str:
    return f"CUDA on this node's NVSwitches needs the fabric manager, which {listed(faults)}."


def _plan_service(work: Work, replaced: bool) -> None:
    node, draft = work.node, work.draft
    facts, unit = node.facts, node.facts.unit(FABRIC_MANAGER)
    if not (installed_manager(node) or unit.exists):
        draft.needs.files += record(node, FABRIC_MANAGER, "packages")
    elif not (unit.enabled or unit.active):
        work.files += record(node, FABRIC_MANAGER, "service")
    if replaced and unit.enabled:
        work.enable.append(FABRIC_MANAGER)  # removing the old package may disable it
    if work.set_up(FABRIC_MANAGER, drop_in(facts.fabric.bridged)):
        draft.change("fabric-manager-enable", "Start the fabric manager at every boot")
    if work.driver_restarts:
        work.run(FABRIC_MANAGER, anew=True)
    elif not unit.active:
        # It retrains the links when it starts.
        disruption = Disruption.RESTART if facts.gpu_processes else Disruption.NONE
        draft.change("fabric-manager-start", "Start the fabric manager", disruption)
        work.run(FABRIC_MANAGER, anew=True)
    elif replaced or _unjoined(node):
        draft.change("fabric-manager-restart", "Restart the fabric manager", Disruption.RESTART)
        work.run(FABRIC_MANAGER, anew=True)


def _check_outside_manager(work: Work) -> None:
    if unjoined := _unjoined(work.node):
        work.draft.findings.append(
            warning(
                "fabric-manager-unfit",
                f"The GPU at {listed(unjoined, most=3)} has not joined its NVLink fabric, so CUDA "
                "will not start on it. This node does not manage the switches.",
                "Look at the fabric manager on the hypervisor or the switch trays.",
            )
        )
