# shellcheck shell=sh
# nvidia-smi mig. A GPU has eight memory slices, and each profile may start only at some of them,
# so the order of creation matters. A GPU instance has one compute instance or none.
#
# $live/instances has a line for each: id, profile id, first slice, slices, MIG UUID or "-".

# Prints id, name, slices, most instances and the starts in the order of choice.
profiles() {
    case $memory in
    40960) set -- 5 10 20 40 ;;
    143771) set -- 18 35 71 141 ;;
    183359) set -- 23 45 90 180 ;;
    *) set -- 10 20 40 80 ;;
    esac
    echo "19 1g.$1gb 1 7 6 4 5 2 3 0 1
20 1g.$1gb+me 1 1 6 4 5 2 3 0 1
15 1g.$2gb 2 4 6 4 0 2
14 2g.$2gb 2 3 4 0 2
9 3g.$3gb 4 2 4 0
5 4g.$3gb 4 1 0
0 7g.$4gb 8 1 0"
}

# Takes an id or a name, and sets that profile's fields.
find_profile() {
    while read -r profile_id profile size most starts; do
        case ${1#MIG } in "$profile_id" | "$profile") return ;; esac
    done <<END
$(profiles)
END
    false
}

# Sets $free to the starts that are left for the current profile.
find_room() {
    taken=0 left=$most free=
    while read -r _ other first slices _; do
        taken=$((taken | ((1 << slices) - 1) << first))
        [ "$other" != "$profile_id" ] || left=$((left - 1))
    done <<END
$(cat "$live/instances" 2>/dev/null || echo - - 0 0)
END
    for first in $starts; do
        [ $((taken & ((1 << size) - 1) << first)) != 0 ] || [ $left = 0 ] && continue
        free="$free $first" left=$((left - 1))
    done
}

each_instance() {
    [ -e "$live/instances" ] || return 0
    while read -r instance profile_id start size mig_uuid; do
        case ,$instance_ids, in ,, | *,"$instance",*) ;; *) continue ;; esac
        find_profile "$profile_id"
        found=$((found + 1))
        $1
    done <<END
$(cat "$live/instances")
END
}

print_device() { [ "$mig_uuid" = - ] || echo "$mig_uuid $instance $profile $((memory * size / 8))"; }

# store [UUID]: replaces the current instance's line, or with no argument removes it.
store() {
    lines=$(
        grep -sv "^$instance " "$live/instances"
        [ $# = 0 ] || echo "$instance $profile_id $start $size $1"
    )
    rm -f "$live/instances"
    [ -z "$lines" ] || echo "$lines" | sort -n >"$live/instances"
    (instance_ids= && each_instance print_device) >"$live/mig-devices"
}

if_enabled() { [ ! -e "$live/mig" ] || { enabled=1 && "$@"; }; }

each_enabled_gpu() {
    enabled='' found=0
    each_gpu if_enabled "$@"
    [ -n "$enabled" ] || fail 6 'No MIG-enabled devices found.'
}

# each_found WHAT FUNCTION
each_found() {
    each_enabled_gpu each_instance "$2"
    [ $found -gt 0 ] || fail 6 "No $1 instances found: Not Found"
}

refuse() { fail "$1" "Unable to $doing: $2" "Failed to $job: $2"; }

need_idle_gpu() {
    [ -w "$KERNEL" ] || refuse 4 'Insufficient Permissions'
    ! has_processes || refuse 19 'In use by another client'
}

create_compute() {
    job='create compute instances'
    doing=$(printf 'create a compute instance on GPU %2d GPU instance ID %2d' "$index" "$instance")
    need_idle_gpu
    [ "$mig_uuid" = - ] || refuse 23 'Insufficient Resources'
    # The same instance gets the same UUID each time.
    store "MIG-$(echo "$uuid $instance $profile" | md5sum |
        sed -E 's/(.{8})(.{4})(.{4})(.{4})(.{12}).*/\1-\2-\3-\4-\5/')"
    slices=${profile%%g*}
    printf 'Successfully created compute instance ID  0 on GPU %2d GPU instance ID %2d using profile MIG %s (ID %2d)\n' \
        "$index" "$instance" "$profile" $((slices == 7 ? 4 : slices - 1))
}

create() {
    job='create GPU instances'
    doing=$(printf 'create a GPU instance on GPU %2d using profile %s' "$index" "$1")
    find_profile "$1" || refuse 2 'Invalid Argument'
    need_idle_gpu
    find_room
    [ -n "$free" ] || refuse 23 'Insufficient Resources'
    start=${free# } && start=${start%% *}
    instance=$((8 / size - 1 + start / size)) mig_uuid=-
    store -
    printf 'Successfully created GPU instance ID %2d on GPU %2d using profile MIG %s (ID %2d)\n' \
        $instance "$index" "$profile" "$profile_id"
    [ -z "$with_compute" ] || create_compute
}

create_all() {
    rest=$argument,
    while [ -n "$rest" ]; do
        create "${rest%%,*}"
        rest=${rest#*,}
    done
}

destroy_compute() {
    [ "$mig_uuid" != - ] || { found=$((found - 1)) && return; }
    what=$(printf 'compute instance ID  0 from GPU %2d GPU instance ID %2d' "$index" "$instance")
    job='destroy compute instances' doing="destroy $what"
    need_idle_gpu
    store -
    echo "Successfully destroyed $what"
}

destroy() {
    what=$(printf 'GPU instance ID %2d from GPU %2d' "$instance" "$index")
    job='destroy GPU instances' doing="destroy $what"
    need_idle_gpu
    [ "$mig_uuid" = - ] || refuse 19 'In use by another client'
    store
    echo "Successfully destroyed $what"
}

mig_create() { each_enabled_gpu create_all; }
mig_create_compute() { each_found GPU create_compute; }
mig_destroy_compute() { each_found compute destroy_compute; }
mig_destroy() { each_found GPU destroy; }

# rule CORNER FILL
rule() { printf "$1%${span}s$1\n" '' | tr ' ' "$2"; }

heading() {
    rule + -
    printf "| %-$((span - 2))s |\n" "$@"
    rule '|' =
}

list_instance() {
    [ $found -gt 1 ] || heading 'GPU instances:' \
        'GPU   Name             Profile  Instance   Placement' \
        '                         ID       ID       Start:Size'
    printf '| %3d  MIG %-13s %4d     %4d       %4d:%d     |\n' \
        "$index" "$profile" "$profile_id" "$instance" "$start" "$size"
    rule + -
}
mig_list() { span=55 && each_found GPU list_instance; }

list_profiles() {
    [ $((found += 1)) -gt 1 ] || heading 'GPU instance profiles:' \
        'GPU   Name             ID    Instances   Memory     P2P    SM    DEC   ENC' \
        '                             Free/Total   GiB              CE    JPEG  OFA'
    profiles | while read -r profile_id profile size most starts; do
        find_room
        set -- $free
        slices=${profile%%g*} hundredths=$((memory * size * 98 / 8192))
        printf '| %3d  MIG %-12s %3d     %d/%d        %-10s No    %3d     0     0   |\n' \
            "$index" "$profile" "$profile_id" $# "$most" \
            "$(printf %d.%02d $((hundredths / 100)) $((hundredths % 100)))" $((slices * 14))
        printf '| %61d     0     0   |\n' "$slices"
        rule + -
    done
}
mig_list_profiles() { span=77 && each_enabled_gpu list_profiles; }
