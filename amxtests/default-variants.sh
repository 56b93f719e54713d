# shellcheck shell=bash
# The variants of a conduit that has no variants.sh of its own.

variant network --ranks '1 2 3' --env GASNET_SUPERNODE_MAXSIZE=1 --refusals
variant bypass --ranks 4 --env GASNET_SUPERNODE_MAXSIZE=2
segment_modes --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=2 --scale 10
coarrays coarrays --env GASNET_SUPERNODE_MAXSIZE=1 --scale 30
devices gpu --ranks 3 --env GASNET_SUPERNODE_MAXSIZE=2 --scale 10 --except testdeviceerrors
