# shellcheck shell=bash disable=SC2154 # the runner sets source_dir and build_dir
# How amxtests run on ofi: on this host's best provider, on software ones, and on the strict one.

rig=$source_dir/amxtests/rigs/netns/with-hosts
network=$source_dir/amxtests/conduits/ofi/network.sh
apart=(--env GASNET_SUPERNODE_MAXSIZE=1 --env PLENUM_ENDLESS_NAPS=1 --scale 10)
tcp=(--env FI_PROVIDER=tcp)
strict=(--env FI_PROVIDER=strict --env "FI_PROVIDER_PATH=$build_dir/amxtests/rigs/strict/.libs")
movers=(--only 'conformance testmessages testflood testrma testatomic testmanysegments testmix')

if compgen -G '/dev/cxi*' >/dev/null || compgen -G '/dev/infiniband/uverbs*' >/dev/null; then
    # The conformance test's stand-in for a GPU would mislead a provider that registers blindly.
    variant native --ranks "2 $crowd" "${apart[@]}" --scale 100 --env PLENUM_GPU_RDMA=no
fi
variant network --ranks 3 "${apart[@]}" "${tcp[@]}"
variant rxd "${apart[@]}" --env 'FI_PROVIDER=udp;ofi_rxd'
variant bypass --ranks 3 "${apart[@]}" "${tcp[@]}" --env GASNET_SUPERNODE_MAXSIZE=2 \
    --env PLENUM_OFI_ATOMICS=yes --only 'testatomic testcoll testmessages testrma'
segment_modes "${apart[@]}" "${tcp[@]}" --only 'testeverything testrma'
coarrays coarrays --ranks 2 "${apart[@]}" "${tcp[@]}"
devices gpu "${apart[@]}" "${tcp[@]}" --refusals
variant hosts --ranks 3 --launcher hydra --scale 10 "${tcp[@]}" \
    --only 'conformance testharness testmessages testrma testcoll testthreads' -- "$rig"
# Forked ranks start in a fraction of the time that PMIx takes under emulation.
variant verbs --launcher fork "${apart[@]}" --scale 5 --time-limit 300 --env FI_PROVIDER=verbs \
    --only 'conformance testmessages testrma testmanysegments' -- \
    env SOFTROCE_TIMEOUT=1500 SOFTROCE_MEM=1G "$source_dir/amxtests/rigs/softroce/with-softroce"

for profile in cxi efa opx; do
    variant "$profile" "${apart[@]}" "${strict[@]}" --env "STRICT_PROFILE=$profile"
done
for profile in cxi efa; do
    devices "gpu-$profile" "${apart[@]}" "${strict[@]}" --env "STRICT_PROFILE=$profile" \
        --env AMXTEST_ROUTE=rdma --except testdeviceerrors
done
variant efa-direct --ranks 3 "${apart[@]}" "${strict[@]}" --env STRICT_PROFILE=efa-direct "${movers[@]}"
variant starved --ranks 4 "${apart[@]}" "${strict[@]}" --env STRICT_PROFILE=cxi \
    --env STRICT_VARY=own-keys --env STRICT_QUEUE_SIZE=8 --env STRICT_MAX_SIZE=5000 \
    --env PLENUM_OFI_PACKET_SIZE=512 --env PLENUM_OFI_RECEIVE_BUFFERS=4 "${movers[@]}"

for case in providers adapters fallbacks hmem small-puts locked-memory computing silence strangers; do
    script "$case" -- "$network" "$case"
done
for case in addresses unreachable cut-link; do
    script "$case" -- "$rig" --hosts 2 "$network" "$case"
done
