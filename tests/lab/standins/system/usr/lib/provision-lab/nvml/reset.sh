# shellcheck shell=sh
# What a card forgets. Sourced by nvidia-smi and by the kernel.

# start_card MINOR: the driver takes it, with nothing but what its infoROM holds.
start_card() {
    rm -rf "$KERNEL/cards/$1"
    mkdir -p "$KERNEL/cards/$1"
    [ ! -e "$LAB/cards/$1/mig-wanted" ] || : >"$KERNEL/cards/$1/mig"
}

# reset_card MINOR
reset_card() {
    for fault in error silent stuck ecc-volatile remap-pending; do
        [ ! -e "$LAB/cards/$1/$fault" ] || rm "$LAB/cards/$1/$fault"
    done
    start_card "$1"
}
