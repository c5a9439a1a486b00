# shellcheck shell=sh
# What the kernel would do for the GPU drivers. Sourced by boot, modprobe and the NVIDIA tools.
#
# /run/lab is the node's hardware, a folder on the host:
#   gpus         one line a card: minor, PCI address, device id, UUID, architecture, MiB, name
#   cards/N/     card N's board (bus id, VBIOS, serial, PCIe generation, NVLinks) and faults
#   lost/N       card N has fallen off the bus
#   switches     the NVSwitches' PCI addresses, or "bridged" if they are behind InfiniBand
#   pci/         seen as /sys/bus/pci
#   infiniband/  seen as /sys/class/infiniband
#   firmware/    seen as /sys/firmware
#   mok/         the certificates that are enrolled/ and pending/
#   kernel/      what a boot forgets: module/ (/sys/module), driver/ (/proc/driver), the log, the
#                loaded nvidia module's version, the lines of "gpus" that it runs, their settings
#                in cards/N/, NVIDIA's daemons/ by process id, and whether the fabric is up

LAB=/run/lab
KERNEL=$LAB/kernel
UVM_MAJOR=511

loaded() { [ -e "$KERNEL/module/$1/initstate" ]; }

# printk LEVEL LINE...
printk() {
    read -r uptime _ </proc/uptime
    level=$1
    shift
    for line; do
        printf '<%d>[%12s] %s\n' "$level" "${uptime}0000" "$line"
    done >>"$KERNEL/log"
}

# add_module NAME [VERSION]
add_module() {
    mkdir -p "$KERNEL/module/$1/holders"
    echo live >"$KERNEL/module/$1/initstate"
    echo 0 >"$KERNEL/module/$1/refcnt"
    [ -z "${2-}" ] || echo "$2" >"$KERNEL/module/$1/version"
    publish
}

# bind_gpu DRIVER ADDRESS
bind_gpu() {
    mkdir -p "$LAB/pci/drivers/$1"
    ln -sfn "../../drivers/$1" "$LAB/pci/devices/$2/driver"
    ln -sfn "../../devices/$2" "$LAB/pci/drivers/$1/$2"
}

# Prints a line for each descriptor open on a device that matches the pattern.
users_of() { find /proc/[0-9]*/fd -lname "$1" 2>/dev/null || true; }

# Brings nvidia's refcnt, /proc/devices and /proc/modules up to date. The last two are bind
# mounts, so they are rewritten in place.
publish() {
    if loaded nvidia; then
        count=$({ users_of '/dev/nvidia*' && ls "$KERNEL/module/nvidia/holders"; } | wc -l)
        echo "$count" >"$KERNEL/module/nvidia/refcnt"
    fi
    {
        sed '/^$/,$d' "$KERNEL/host-devices"
        ! loaded nvidia || printf '195 %s\n' nvidia nvidiactl
        ! loaded nvidia_uvm || echo "$UVM_MAJOR nvidia-uvm"
        sed -n '/^$/,$p' "$KERNEL/host-devices"
    } >"$KERNEL/devices"
    for entry in "$KERNEL"/module/*/refcnt; do
        [ -e "$entry" ] || continue
        read -r count <"$entry"
        entry=${entry%/refcnt} holders=
        for holder in "$entry"/holders/*; do
            [ ! -e "$holder" ] || holders=$holders${holder##*/},
        done
        echo "${entry##*/} 16384 $count ${holders:--} Live 0x0000000000000000"
    done >"$KERNEL/modules"
}

load_nouveau() {
    while read -r _ address _; do
        [ -e "$LAB/pci/devices/$address/driver" ] || bind_gpu nouveau "$address"
    done <"$LAB/gpus"
    add_module nouveau
    echo 1 >"$KERNEL/module/nouveau/refcnt" # The console.
    publish
}

# The nodes are /dev/null under another name: they open without a driver, and never reach a
# real GPU of the host.
make_device() { [ -e "/dev/$1" ] || mknod -m 666 "/dev/$1" c 1 3; }

secure_boot() { [ -e "$LAB/mok/enforced" ]; }

. /usr/lib/provision-lab/nvml/reset.sh
. /usr/lib/provision-lab/nvidia.sh
