/* The cores and memory that a rank may use. */
#ifndef PL_RESOURCES_H
#define PL_RESOURCES_H

#include <sched.h>

#include "util/base.h"

/* UINT64_MAX stands for no limit. */
struct pl_resources {
    cpu_set_t cores;
    uint64_t core_quota; /* the cgroup's, rounded up */
    uint64_t physical_memory, cgroup_memory;
    uint64_t address_space; /* what RLIMIT_AS leaves */
    uint64_t file_size;
};

/* "root" goes before the paths in /proc and /sys; it is empty but in tests. */
void pl_resources_measure(struct pl_resources *resources, const char *root);

uint64_t pl_resources_cores(const struct pl_resources *resources);

/* Fixes the limits of job/share.h from the host's resources and GASNET_MAX_SEGSIZE. */
void pl_share_start(const struct pl_resources *host);

/* Null, or the accepted forms if that value of GASNET_MAX_SEGSIZE cannot be read. */
const char *pl_segment_limit_fault(const char *text);

#endif
