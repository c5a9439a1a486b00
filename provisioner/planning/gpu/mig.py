"""MIG: bring the GPUs to the declared layout, now and at every boot."""

import re
import shlex
from collections.abc import Iterator

from provisioner.node.module import BOOT_UNIT
from provisioner.outcome import Disruption, Finding, error, warning
from provisioner.planning.gpu.shared import BEFORE_JOBS, Work
from provisioner.planning.model import Node
from provisioner.planning.units import PERSISTENCED
from provisioner.steps import HEADER, File
from provisioner.survey.smi import SmiGpu
from provisioner.wording import counted, grouped, listed

# By GPU index. A GPU with no profiles has MIG off, and one that is not there is left alone.
Layout = dict[int, tuple[str, ...]]
MEMORY_SLICES = 8
SCRIPT_PATH = "/usr/local/sbin/provision-mig"
MIG_UNIT = "provision-mig.service"
SERVICE = File(
    path=f"/etc/systemd/system/{MIG_UNIT}",
    content=f"""{HEADER}[Unit]
Description=Make the MIG layout
After={BOOT_UNIT} {PERSISTENCED} nvidia-fabricmanager.service
Before=nvidia-cdi-refresh.service nvidia-dcgm.service
{BEFORE_JOBS}

[Service]
Type=oneshot
RemainAfterExit=yes
TimeoutStartSec=480
EnvironmentFile=-/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env
ExecStart={SCRIPT_PATH}

[Install]
WantedBy=multi-user.target
""",
)
FUNCTIONS = r"""set -u
changed='' stopped='' failures=''

# mode GPU current|pending
mode() { nvidia-smi -i "$1" "--query-gpu=mig.mode.$2" --format=csv,noheader; }

# These three take a GPU and its profiles. No profiles mean that MIG is off.
is_laid_out() {
    gpu=$1 && shift
    [ "$(mode "$gpu" current)" = Enabled ] || return $(($# > 0))
    have=$(nvidia-smi mig -i "$gpu" -lgi | sed -n 's/^| *[0-9]* *MIG \([^ ]*\) .*/\1/p' | sort)
    devices=$(nvidia-smi -L | sed -n "/^GPU $gpu:/,/^GPU /p" | grep -c '^ *MIG ')
    [ $# -gt 0 ] && [ "$have" = "$(printf '%s\n' "$@" | sort)" ] && [ "$devices" -ge $# ]
}

lay_out() {
    gpu=$1 && shift
    [ $# = 0 ] && wanted=Disabled || wanted=Enabled
    if [ "$(mode "$gpu" current)" = Enabled ]; then
        # Status 6 says that there are none.
        nvidia-smi mig -i "$gpu" -dci || [ $? = 6 ] || return
        nvidia-smi mig -i "$gpu" -dgi || [ $? = 6 ] || return
    fi
    [ "$(mode "$gpu" current)" = $wanted ] || nvidia-smi -i "$gpu" -mig $(($# > 0))
    if [ "$(mode "$gpu" current)" != $wanted ]; then
        # A mode that is pending is no failure: it comes with the next boot.
        [ "$(mode "$gpu" pending)" = $wanted ]
    elif [ $# -gt 0 ]; then
        nvidia-smi mig -i "$gpu" -cgi "$(IFS=, && echo "$*")" -C
    fi
}

ensure() {
    is_laid_out "$@" && return
    changed=yes
    # These keep the GPUs open.
    for unit in nvsm.service nvidia-dcgm.service; do
        systemctl is-active --quiet $unit && systemctl stop $unit && stopped="$stopped $unit"
    done
    said=$(lay_out "$@" 2>&1) || failures="$failures GPU $1: $(echo "$said" | tail -n 2)"
    echo "$said"
}
"""
ENDING = """
for unit in $stopped; do
    systemctl start --no-block "$unit"
done
# A CDI spec names each instance's devices. A boot without instances may have made none.
if [ -n "$changed" ] && command -v nvidia-ctk >/dev/null; then
    nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml
    [ ! -e /etc/cdi/nvidia.yaml ] || nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml
fi
[ -z "$failures" ] || { echo "No MIG layout on$failures" | tr '\\n' ' '; exit 1; }
"""
CHANGE = "mig-layout"
RIVAL = "nvidia-mig-manager.service"
# GPU users that allow a change of mode, or that the boot script stops. Names are cut as in /proc.
HARMLESS_USERS = ("nvidia-persiste", "nv-fabricmanage", "nv-hostengine", "nvsm")


def declared_layout(node: Node) -> Layout:
    """Each GPU's profiles come largest first, so that the driver finds room for all."""
    asked = node.settings.mig
    if asked == "keep":
        return {}
    if asked == "auto":
        script = node.facts.own_files.get(SCRIPT_PATH)
        ours = map(int, re.findall(r"(?m)^ensure (\d+)", script.content if script else ""))
        return {index: () for index in ours if index < len(node.facts.gpus)}
    lists = asked if isinstance(asked, dict) else {"all": ()}
    layout = dict.fromkeys(range(len(node.facts.gpus)), lists["all"]) if "all" in lists else {}
    layout |= {int(index): each for index, each in lists.items() if index != "all"}
    return {
        index: tuple(sorted(each, key=lambda name: (_size(name), name), reverse=True))
        for index, each in sorted(layout.items())
    }


def reported(node: Node, index: int) -> SmiGpu | None:
    """nvidia-smi numbers the GPUs in the order of the PCI bus."""
    address = node.facts.gpus[index].address
    return next((gpu for gpu in node.facts.smi_gpus if gpu.address == address), None)


def in_mig_mode(node: Node) -> list[int]:
    """The GPUs that will be in MIG mode once the plan is carried out."""
    layout = declared_layout(node)
    return [
        index
        for index in range(len(node.facts.gpus))
        if layout.get(index, (gpu := reported(node, index)) and gpu.mig)
    ]


def _check_layout(node: Node, layout: Layout) -> Iterator[Finding]:
    gpus = node.facts.gpus
    if beyond := [index for index in layout if index >= len(gpus)]:
        yield error(
            "mig-layout-invalid",
            f"provision_mig names GPU {listed(beyond)}, but the node has "
            f"{counted(len(gpus), 'GPU')}.",
            "Number the GPUs from 0, as nvidia-smi does.",
        )
    # One finding for all the GPUs that it is true of.
    faults: dict[Finding, list[int]] = {}
    for index, profiles in layout.items():
        if profiles and index not in beyond and (fault := _fault(node, index, profiles)):
            faults.setdefault(fault, []).append(index)
    for fault, indexes in faults.items():
        yield fault.model_copy(update={"message": f"GPU {listed(indexes)}: {fault.message}"})


def _fault(node: Node, index: int, profiles: tuple[str, ...]) -> Finding | None:
    device, catalog = node.facts.gpus[index].device_id, node.catalog
    name, gpu = catalog.gpus.name(device), reported(node, index)
    capable = catalog.fabric.has_mig(device) or not catalog.gpus.generation(device).known
    if not (gpu.mig_supported if gpu else capable):
        return error(
            "mig-unsupported",
            f"the {name} {'offers no MIG as it is set up' if capable else 'has no MIG'}.",
            "In provision_mig, give profiles by index to only those GPUs that have MIG.",
        )
    own = node.facts.fabric.mig_profiles.get(index)
    offered = own or catalog.fabric.mig_profiles(device)
    if not offered:
        return None
    if unknown := [each for each in dict.fromkeys(profiles) if each not in offered]:
        otherwise = " If its driver has others, run `nvidia-smi -mig 1` there: then those count."
        return error(
            "mig-layout-invalid",
            f"the {name} has no MIG profile {listed(unknown, 'or')}.",
            f"Choose from {listed(offered, most=20)}.{'' if own else otherwise}",
        )
    if excess := _excess(profiles, whole=max(map(_size, offered))):
        return error(
            "mig-layout-invalid",
            f"{listed(profiles)} do not fit on the {name}: they take {excess}.",
            "Give it fewer or smaller profiles in provision_mig.",
        )
    return None


def _excess(profiles: tuple[str, ...], whole: tuple[int, int]) -> str | None:
    """What the profiles need too much of, if anything. If the sums fit, a placement exists too."""
    sizes = [_size(each) for each in profiles]
    compute = sum(slices for slices, _ in sizes)
    memory = sum(round(MEMORY_SLICES * gigabytes / whole[1]) for _, gigabytes in sizes)
    media = sum("+me" in each for each in profiles)
    if compute > whole[0]:
        return f"{compute} compute slices of {whole[0]}"
    if memory > MEMORY_SLICES:
        return f"{memory} eighths of its memory"
    return f"its media engines {media} times" if media > 1 else None


def _size(profile: str) -> tuple[int, int]:
    """3g.20gb has 3 compute slices and 20 GB."""
    slices, gigabytes = re.findall(r"\d+", profile)[:2]
    return int(slices), int(gigabytes)


def script(layout: Layout) -> File:
    """The boot script that makes the layout: instances never outlast the driver."""
    calls = "".join(f"ensure {shlex.join((str(gpu), *each))}\n" for gpu, each in layout.items())
    content = f"#!/bin/sh\n{HEADER}{FUNCTIONS}\n{calls}{ENDING}"
    return File(path=SCRIPT_PATH, mode="0755", content=content)


def plan_mig(work: Work) -> str | None:
    """Returns the unit that must run."""
    node, draft = work.node, work.draft
    layout = declared_layout(node)
    undeclared = (index for index in range(len(node.facts.gpus)) if index not in layout)
    if bare := [index for index in undeclared if _is_bare(node, index)]:
        draft.findings.append(
            warning(
                "mig-layout-lost",
                f"GPU {listed(bare)} is in MIG mode and has no instances, so nothing can run on "
                "it. Instances do not outlast a reboot.",
                "Declare the layout in provision_mig, or set that to off.",
            )
        )
    if faults := list(_check_layout(node, layout)):
        draft.findings += faults
        return None

    differing = [index for index in layout if not _is_laid_out(node, index, layout[index])]
    if not (differing or any(layout.values()) or (layout and SERVICE.path in node.facts.own_files)):
        return None
    leaves = node.settings.mig == "auto"  # the unit runs once more, and is then removed
    if leaves and node.facts.unit(RIVAL).enabled:
        return None
    if node.system is None:
        if differing:
            message = (
                f"GPU {listed(differing)} differs from provision_mig, and provision changes "
                f"nothing on {node.facts.os.title}."
            )
            fix = "Make the layout with `nvidia-smi mig`."
            draft.findings.append(warning("mig-layout-lost", message, fix))
        return None
    if node.facts.unit(RIVAL).enabled:
        message = f"{RIVAL} makes a MIG layout at boot, and would undo provision_mig."
        fix = f"Run `systemctl disable {RIVAL}`, or set provision_mig: keep."
        draft.findings.append(error("mig-managed-elsewhere", message, fix))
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
    if work.set_up(MIG_UNIT, script(layout), SERVICE) and not leaves:
        draft.change("mig-boot", "Make the MIG layout at every boot")
    if differing:
        _plan_change(work, {index: layout[index] for index in differing})
    return MIG_UNIT if differing or work.driver_restarts else None


def _is_bare(node: Node, index: int) -> bool:
    gpu = reported(node, index)
    return gpu is not None and gpu.mig and not gpu.mig_devices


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
    held = any(not each.name.startswith(HARMLESS_USERS) for each in node.facts.module.holders)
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
