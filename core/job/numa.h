/* Keeps a rank's memory in its own NUMA node, whichever process touches it first. */
#ifndef PL_NUMA_H
#define PL_NUMA_H

#include "util/base.h"

/* For untouched memory, shared or private. It gets the calling thread's memory policy, as from
 * numactl, or else prefers the node to which that thread is confined. With neither, or if the
 * kernel refuses, pages lie where they are first touched. Both ends are rounded down to a page, so
 * neighbouring ranges claim no page twice. */
void pl_keep_in_own_node(void *start, size_t size);

#endif
