# shellcheck shell=sh
# What the kernel would do for the GPU drivers. Sourced by boot, modprobe and the NVIDIA tools.
#
# /run/lab is the node's hardware, a folder on the host:
#   gpus      one line a card: minor, PCI address, device id, UUID, architecture, MiB, name
#   lost/N    card N has fallen off the bus
#   pci/      seen as /sys/bus/pci
#   kernel/   what a boot forgets: module/ (/sys/module), driver/ (/proc/driver), the loaded
#             nvidia module's version, and the lines of "gpus" that it is bound to

LAB=/run/lab
KERNEL=$LAB/kernel
UVM_MAJOR=511

loaded() { [ -e "$KERNEL/module/$1/initstate" ]; }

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
        { users_of '/dev/nvidia*' && ls "$KERNEL/module/nvidia/holders"; } |
            wc -l >"$KERNEL/module/nvidia/refcnt"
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

# supports VERSION FLAVOUR DEVICE_ID
supports() {
    id=$((0x$3))
    if [ "$2" = open ]; then
        [ $id -ge $((0x1e00)) ]
    elif [ $id -ge $((0x2900)) ] || [ "$3" = 2342 ] || [ "$3" = 2348 ]; then
        false # Blackwell and GH200
    elif [ "${1%%.*}" -gt 580 ]; then
        [ $id -ge $((0x1e00)) ] # From Turing
    else
        [ $id -ge $((0x1340)) ] # From Maxwell
    fi
}

# The nodes are /dev/null under another name: they open without a driver, and never reach a
# real GPU of the host.
make_device() { [ -e "/dev/$1" ] || mknod -m 666 "/dev/$1" c 1 3; }

# load_nvidia FILE. Fails if no card is both free and supported.
load_nvidia() {
    version=$(modinfo -F version "$1") flavour=open
    [ "$(modinfo -F license "$1")" != NVIDIA ] || flavour=proprietary
    while read -r minor address device rest; do
        [ ! -e "$LAB/pci/devices/$address/driver" ] || continue
        supports "$version" $flavour "$device" || continue
        bind_gpu nvidia "$address"
        make_device "nvidia$minor"
        echo "$minor $address $device $rest"
    done <"$LAB/gpus" >"$KERNEL/gpus"
    [ -s "$KERNEL/gpus" ] || return 1

    make_device nvidiactl
    echo "$version" >"$KERNEL/version"
    mkdir -p "$KERNEL/driver/nvidia"
    built='Tue Mar  3 10:00:00 UTC 2026'
    {
        if [ $flavour = open ]; then
            echo "NVRM version: NVIDIA UNIX Open Kernel Module for $(uname -m)  $version " \
                "Release Build  (builder@lab.example)  $built"
        else
            echo "NVRM version: NVIDIA UNIX $(uname -m) Kernel Module  $version  $built"
        fi
        echo 'GCC version:  gcc version 14.2.0 (Debian 14.2.0-19) '
    } >"$KERNEL/driver/nvidia/version"
    add_module nvidia "$version"
}

unload_nvidia() {
    while read -r minor address _; do
        rm -f "$LAB/pci/devices/$address/driver" "/dev/nvidia$minor"
    done <"$KERNEL/gpus"
    rm -rf "$LAB/pci/drivers/nvidia" "$KERNEL/driver/nvidia" /dev/nvidiactl \
        "$KERNEL/version" "$KERNEL/gpus" "$KERNEL/persistent"
}
