/* Which of a host's network adapters a rank should take. */
#ifndef PL_NEAREST_H
#define PL_NEAREST_H

#include "util/base.h"

/* Puts the numbers 0 to count - 1 in "order", the best adapter's first: those nearest to the cores
 * that the calling thread may use, by the kernel's NUMA distances. Among equally near ones, the
 * first choices of a host's ranks spread evenly, however they are bound.
 *
 * Each adapter is given as its device's folder, such as /sys/class/infiniband/mlx5_0/device or
 * /sys/bus/pci/devices/0000:3b:00.0; two ports may share one. An adapter whose folder is null or
 * empty, or tells nothing, counts as the farthest. Any beyond the first 64 come last.
 *
 * Collective over the job, like pl_job_table: every rank calls it, even with a count of 0. Ranks
 * may give different lists, and spread among those of their host that give the same one. Without a
 * job, as in "describe", it is local, and gives the order of a host's only rank. */
void pl_order_adapters(const char *const *folders, size_t count, size_t *order);

/* What goes before /sys/devices/system/node. It is empty but in tests. */
extern const char *pl_nearest_root;

#endif
