# shellcheck shell=bash
# How amxtests run on the late conduit: the programs that move data.

movers='conformance testmessages testprepared testrma testevents testownsegment testendpoints
    testsignal testvis testatomic testgasnet1 testthreads testmix testcoll testcollthreads testsection'
variant network --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=1 --scale 30 --only "${movers//$'\n'/}"
variant bypass --ranks 4 --env GASNET_SUPERNODE_MAXSIZE=2 --scale 10 \
    --only 'conformance testmessages testsignal testvis testatomic'

# This conduit has every optional operation, so every rule can be broken on it.
# shellcheck disable=SC2034 # the runner's list
refusal_tests=(nonconformance)
variant broken --refusals --only nonconformance
