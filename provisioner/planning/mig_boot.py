"""The script and the unit that make a MIG layout. Instances never outlast the driver."""

import shlex

from provisioner.planning.driver import BOOT_UNIT, PERSISTENCED
from provisioner.planning.fabric_work import BEFORE_JOBS
from provisioner.planning.mig_layout import SCRIPT_PATH, Layout
from provisioner.planning.repositories import HEADER
from provisioner.planning.steps import File

UNIT = "provision-mig.service"

SERVICE = File(
    path=f"/etc/systemd/system/{UNIT}",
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


def script(layout: Layout) -> File:
    calls = "".join(f"ensure {shlex.join((str(gpu), *each))}\n" for gpu, each in layout.items())
    content = f"#!/bin/sh\n{HEADER}{FUNCTIONS}\n{calls}{ENDING}"
    return File(path=SCRIPT_PATH, mode="0755", content=content)
