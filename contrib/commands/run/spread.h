/* Which processors each of a host's ranks gets. */
#ifndef RUN_SPREAD_H
#define RUN_SPREAD_H

#include <hwloc.h>

#include "launch/handover.h"

/* Spreads the ranks evenly and in order over the cores that have an allowed processor, of which
 * there must be one. A rank gets the allowed processors of its core, or of that core's NUMA node.
 * The caller frees the result. */
hwloc_cpuset_t processors_of_rank(hwloc_topology_t topology, hwloc_const_cpuset_t allowed,
                                  enum pl_binding binding, pl_rank index, pl_rank count);

#endif
