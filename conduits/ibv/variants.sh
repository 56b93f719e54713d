# shellcheck shell=bash disable=SC2154 # the runner sets source_dir and build_dir
# How amxtests run on ibv: on an adapter if there is one, or else in one boot of a Soft-RoCE guest.

has_adapter() {
    local device
    for device in /sys/class/infiniband/*; do
        grep -qs ': CA$' "$device/node_type" && grep -qs ': ACTIVE$' "$device"/ports/*/state &&
            compgen -G '/dev/infiniband/uverbs*' >/dev/null && return
    done
    return 1
}

guest=(env SOFTROCE_TIMEOUT=3600 SOFTROCE_MEM=1G "$source_dir/amxtests/rigs/softroce/with-softroce")
on_device=$source_dir/amxtests/conduits/ibv/on-device
network=(--env GASNET_SUPERNODE_MAXSIZE=1)

if has_adapter && [[ -z ${SOFTROCE_GUEST-} ]]; then
    variant network --ranks "1 2 3 $crowd" "${network[@]}" --refusals
    variant bypass --ranks 4 --env GASNET_SUPERNODE_MAXSIZE=2
    variant starved --ranks 5 "${network[@]}" --env PLENUM_IBV_RECEIVE_BUFFERS=8 --scale 10
    segment_modes --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=2
    coarrays coarrays "${network[@]}" --refusals
    devices gpu "${network[@]}" --refusals
    two_devices=("${guest[@]}")
else
    [[ ${SOFTROCE_GUEST-} ]] || all_inside "${guest[@]}"
    # Forked ranks start in a fraction of the time that PMIx takes under emulation.
    emulated=(--launcher fork --scale 5 --time-limit 300)
    variant network --ranks 3 "${network[@]}" "${emulated[@]}" --refusals --except testskew
    variant launched --ranks 3 "${network[@]}" "${emulated[@]}" --launcher plenum-run --only testskew
    variant bypass --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=2 "${emulated[@]}" \
        --only 'testatomic testcoll testmessages testrma'
    variant starved --ranks 3 "${network[@]}" --env PLENUM_IBV_RECEIVE_BUFFERS=8 "${emulated[@]}" \
        --only testflood
    segment_modes --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=2 "${emulated[@]}" \
        --only 'testatomic testmessages testrma'
    coarrays coarrays "${network[@]}" "${emulated[@]}"
    devices gpu "${network[@]}" "${emulated[@]}" --except testdeviceerrors
    two_devices=()
fi

for name in counters computing memory threads errors locked-memory; do
    script "$name" --time-limit 600 -- "$on_device" "$name"
done
# The rows of "How a job ends", under a parent of ours and under the control tree.
script endings --time-limit 900 -- "$source_dir/amxtests/faults/check" "$build_dir" ibv/pshm
script endings-hydra --time-limit 900 -- "$source_dir/amxtests/faults/check" "$build_dir" ibv/hydra
for name in yama two-ports loss cut-link port-down; do
    script "$name" --time-limit 600 -- "${two_devices[@]}" "$on_device" "$name"
done
