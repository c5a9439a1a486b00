#!/bin/sh
# Starts the fabric manager, after the subnet manager where the switches are behind InfiniBand.
. /usr/lib/provision-lab/kernel.sh
nvlsm=/opt/nvidia/nvlsm/sbin/nvlsm
manager='/usr/bin/nv-fabricmanager -c /usr/share/nvidia/nvswitch/fabricmanager.cfg'

fail() {
    echo "$*"
    exit 1
}

if grep -qs SW_MNG /sys/class/infiniband/*/device/vpd; then
    command -v ibstat >/dev/null || fail '"ibstat" command not found! Please install ibstat.'
    echo 'Detected NVL5+ system'
    loaded ib_umad || fail 'Kernel module "ib_umad" has not been loaded, fabric manager cannot start'
    [ -x $nvlsm ] ||
        fail "\"$nvlsm\" does not exist. Please install \"Nvidia NVLink Subnet Manager\" (nvlsm) package"
    $nvlsm || fail "\"$nvlsm\" failed! Exit code: $?"
else
    echo 'Detected Pre-NVL5 system'
fi
$manager || fail "\"$manager\" failed! Exit code: $?"
