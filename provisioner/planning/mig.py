"""MIG: bring the GPUs to the declared layout, now and at every boot."""

from provisioner.outcome import Disruption, error, warning
from provisioner.planning.fabric_work import Work
from provisioner.planning.mig_boot import SERVICE, UNIT, script
from provisioner.planning.mig_layout import Layout, check_layout, declared_layout, reported
from provisioner.planning.model import Node
from provisioner.wording import grouped, listed

CHANGE = "mig-layout"
RIVAL = "nvidia-mig-manager.service"
# They allow a change of mode, or the boot script stops them. As /proc cuts their names.
HARMLESS_HOLDERS = ("nvidia-persiste", "nv-fabricmanage", "nv-hostengine", "nvsm")


def plan_mig(work: Work) -> str | None:
    """Returns the unit that must run."""
    node, draft = work.node, work.draft
    layout = declared_layout(node)
    if bare := [index for index in _without_instances(node) if index not in layout]:
        draft.findings.append(
            warning(
                "mig-layout-lost",
                f"GPU {listed(bare)} is in MIG mode and has no instances, so nothing can run on "
                "it. Instances do not outlast a reboot.",
                "Declare the layout in provision_mig, or set that to off.",
            )
        )
    if faults := list(check_layout(node, layout)):
        draft.findings += faults
        return None

    differing = [index for index in layout if not _is_laid_out(node, index, layout[index])]
    if not (differing or any(layout.values()) or (layout and SERVICE.path in node.facts.own_files)):
        return None
    leaves = node.settings.mig == "auto"  # the unit runs once more, and is then removed
    if leaves and node.facts.unit(RIVAL).enabled:
        return None
    if work.system is None or node.facts.unit(RIVAL).enabled:
        _cannot_apply(work, differing)
        return None

    applied_before = not node.lacking(script(layout))
    lost = [
        index
        for index in differing
        if layout[index] and reported(node, index) and (applied_before or _is_bare(node, index))
    ]
    if lost:
        message = f"GPU {listed(lost)} does not have the MIG instances that provision_mig declares."
        draft.repair("mig-layout-lost", message, "makes them again, now and at every boot")
    if work.set_up(UNIT, script(layout), SERVICE) and not leaves:
        draft.change("mig-boot", "Make the MIG layout at every boot")
    if differing:
        _plan_change(work, {index: layout[index] for index in differing})
    return UNIT if differing or work.driver_restarts else None


def _is_bare(node: Node, index: int) -> bool:
    gpu = reported(node, index)
    return gpu is not None and gpu.mig and not gpu.mig_devices


def _without_instances(node: Node) -> list[int]:
    return [index for index in range(len(node.facts.gpus)) if _is_bare(node, index)]


def _is_laid_out(node: Node, index: int, profiles: tuple[str, ...]) -> bool:
    gpu = reported(node, index)
    if gpu is None:
        # Until the driver runs, a GPU that has MIG may be in either mode.
        return not (profiles or node.catalog.fabric.has_mig(node.facts.gpus[index].device_id))
    if not (profiles and gpu.mig):
        return not (profiles or gpu.mig)
    instances = (node.facts.fabric.mig_instances or {}).get(index, ())
    return sorted(instances) == sorted(profiles) and gpu.mig_devices >= len(profiles)


def _plan_change(work: Work, layout: Layout) -> None:
    node, draft = work.node, work.draft
    gpus = {index: gpu for index in layout if (gpu := reported(node, index))}
    # A monitor or a device plugin is no process to nvidia-smi, yet it keeps the mode as it is.
    held = any(not each.name.startswith(HARMLESS_HOLDERS) for each in node.facts.module.holders)
    busy = [
        index
        for index, gpu in gpus.items()
        if gpu.processes or (held and gpu.mig != bool(layout[index]))
    ]
    waiting = []
    for index, gpu in gpus.items():
        wanted = bool(layout[index])
        resets = node.catalog.fabric.resets_for_mig(node.facts.gpus[index].device_id)
        if gpu.mig != wanted == gpu.mig_pending:
            waiting.append(index)
        elif gpu.mig != wanted and resets and (gpu.virtual or index in busy):
            waiting.append(index)
            work.mig_modes.append(("nvidia-smi", "-i", str(index), "-mig", str(int(wanted))))

    # Instances on a GPU that has none take nothing from anybody.
    harmless = all(layout[index] and _is_bare(node, index) for index in gpus)
    alike = grouped((str(index), profiles) for index, profiles in layout.items())
    summary = "; ".join(
        f"{', '.join(profiles) or 'off'} on GPU {listed(indexes)}"
        for profiles, indexes in alike.items()
    )
    draft.change(CHANGE, f"Set MIG: {summary}", Disruption.NONE if harmless else Disruption.RESTART)
    if waiting:
        draft.reboot_reasons.append(f"change the MIG mode of GPU {listed(waiting)}")
    elif busy and not draft.reload_reasons:
        # The driver refuses while a process runs there, and provision kills none.
        draft.reboot_reasons.append(f"free GPU {listed(busy)} for the new MIG layout")


def _cannot_apply(work: Work, differing: list[int]) -> None:
    if work.system:
        work.draft.findings.append(
            error(
                "mig-managed-elsewhere",
                f"{RIVAL} makes a MIG layout at boot, and would undo provision_mig.",
                f"Run `systemctl disable {RIVAL}`, or set provision_mig: keep.",
            )
        )
    elif differing:
        work.draft.findings.append(
            warning(
                "mig-layout-lost",
                f"GPU {listed(differing)} differs from provision_mig, and provision changes "
                f"nothing on {work.node.facts.os.title}.",
                "Make the layout with `nvidia-smi mig`.",
            )
        )
