# shellcheck shell=bash disable=SC2154 # the runner sets $crowd
# How amxtests run on smp. docs/testing.md describes this file.

variant default --ranks "1 2 3 $crowd" --refusals
variant reference --ranks "2 $crowd" --env PLENUM_REFERENCE=1
threaded=(--ranks '1 3' --only 'test*threads testworkers testmix testsignal' --scale 30)
variant concurrent "${threaded[@]}" --env PLENUM_CONCURRENT_HANDLERS=1 --env PLENUM_WORKERS=5
variant one-worker "${threaded[@]}" --env PLENUM_WORKERS=1
segment_modes --ranks '1 3' --scale 30
variant no-cross-copy --ranks 3 --env AMXTEST_SEGMENT=everything --env PLENUM_CROSS_PROCESS_COPY=0 \
    --only 'test*everything testownsegment testrma testvis testmix' --scale 30
variant endless-naps --ranks 3 --env PLENUM_ENDLESS_NAPS=1 --scale 10
# Beyond 16 ranks, senders share rings.
variant many --ranks 19 --scale 10
coarrays coarrays --refusals
coarrays coarrays-reference --ranks 3 --env PLENUM_REFERENCE=1 --scale 30
# Too many for the collectives of small teams.
coarrays coarrays-many --ranks 9 --scale 10
devices gpu --ranks '1 2 3' --refusals
devices gpu-staged --ranks 3 --env PLENUM_GPU_IPC=no --env PLENUM_GPU_STAGING=128KB \
    --env PLENUM_ENDLESS_NAPS=1 --scale 30 --except testdeviceerrors
devices gpu-reference --env PLENUM_REFERENCE=1 --scale 30 --only testdevice
devices gpu-no-peers --ranks 3 --env CUDA_DOUBLE_PEERS=0 --env PLENUM_CROSS_PROCESS_COPY=0 \
    --env AMXTEST_SEGMENT=everything --scale 30 --only testdevice
variant fork --ranks 3 --launcher fork --only 'testharness testgetput testoutput'
variant hydra --ranks 4 --launcher hydra --only 'testharness testgetput testoutput'
variant hydra-port --ranks 4 --launcher hydra-port --only 'testharness testgetput testoutput'
variant mpirun --ranks 4 --launcher mpirun --only 'testharness testgetput testoutput testrma'
