# shellcheck shell=bash
# How amxtests run on the late conduit: the programs that move data.

movers=(conformance test{messages,flood,immediate,nowait,prepared,endpoints,rma,events,ownsegment,signal}
    test{manysegments,vis,atomic,gasnet1,threads,manythreads,cancel,mix,everything,coll,collthreads,section})
variant network --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=1 --env PLENUM_ENDLESS_NAPS=1 --scale 30 \
    --only "${movers[*]}"
# Rank 3 carries only the shortest messages that the contract allows.
variant bypass --ranks 4 --env GASNET_SUPERNODE_MAXSIZE=2 --scale 10 \
    --only 'conformance testmessages testprepared testrma testsignal testvis testatomic testcoll'
segment_modes --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=2 --scale 10
variant unpaged --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=1 --env AMXTEST_SEGMENT=large \
    --env LATE_REFUSES_PAGING=1 --scale 10 --only 'testrma testeverything'
coarrays coarrays --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=1 --scale 20
devices gpu --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=1 --env AMXTEST_ROUTE=rdma \
    --env PLENUM_ENDLESS_NAPS=1 --scale 10 --except testdeviceerrors
devices gpu-staged --env GASNET_SUPERNODE_MAXSIZE=1 --env LATE_REFUSES_DEVICES=1 \
    --env PLENUM_GPU_STAGING=256KB --scale 10 --only testdevice

# This conduit has every optional operation that a rule names, so each can be broken on it.
# shellcheck disable=SC2034 # the runner's list
refusal_tests=(nonconformance)
variant broken --refusals --only nonconformance
