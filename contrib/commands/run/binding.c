#include "binding.h"

#include <errno.h>
#include <string.h>

#include "job/system.h"
#include "spread.h"
#include "util/fatal.h"

const char *const binding_refusal = NULL;

static hwloc_topology_t topology;
static hwloc_cpuset_t allowed;

void prepare_binding(void)
{
    allowed = hwloc_bitmap_alloc();
    if (hwloc_topology_init(&topology) || hwloc_topology_load(topology) ||
        hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD))
        pl_fatal("cannot learn the processors of %s: %s. Leave out --bind-to.", pl_host_name(),
                 strerror(errno));
    /* With a layout from HWLOC_XMLFILE, binding would do nothing, in silence. */
    if (!hwloc_topology_is_thissystem(topology) ||
        !hwloc_bitmap_intersects(allowed, hwloc_topology_get_topology_cpuset(topology)))
        pl_fatal("hwloc describes another machine than %s. Unset the HWLOC_ variables, or set "
                 "HWLOC_THISSYSTEM=1 if they do describe this one.",
                 pl_host_name());
}

bool bind_rank(enum pl_binding binding, pl_rank index, pl_rank count, const char **processors)
{
    hwloc_cpuset_t chosen = processors_of_rank(topology, allowed, binding, index, count);
    static char list[256];
    hwloc_bitmap_list_snprintf(list, sizeof list, chosen);
    *processors = list;
    int error = hwloc_set_cpubind(topology, chosen, HWLOC_CPUBIND_THREAD) ? errno : 0;
    hwloc_bitmap_free(chosen);
    errno = error;
    return !error;
}
