#include "spread.h"

/* Where hwloc knows of no cores, processors stand in. */
static hwloc_obj_t next_core(hwloc_topology_t topology, hwloc_const_cpuset_t allowed,
                             hwloc_obj_t previous)
{
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    return hwloc_get_next_obj_covering_cpuset_by_depth(topology, allowed, depth, previous);
}

hwloc_cpuset_t processors_of_rank(hwloc_topology_t topology, hwloc_const_cpuset_t allowed,
                                  enum pl_binding binding, pl_rank index, pl_rank count)
{
    uint64_t cores = 0;
    for (hwloc_obj_t core = NULL; (core = next_core(topology, allowed, core));)
        cores++;
    hwloc_obj_t place = next_core(topology, allowed, NULL);
    for (uint64_t skip = index * cores / count; skip; skip--)
        place = next_core(topology, allowed, place);

    /* The nearest memory: further nodes, such as expanders, hang higher in the tree. */
    while (binding == PL_BIND_TO_NUMA && !place->memory_arity && place->parent)
        place = place->parent;
    hwloc_cpuset_t processors = hwloc_bitmap_alloc();
    hwloc_bitmap_and(processors, place->cpuset, allowed);
    return processors;
}
