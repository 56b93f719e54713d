/* Sorts a job's ranks into groups. */
#ifndef PL_GROUPS_H
#define PL_GROUPS_H

#include "job/job.h"

/* Puts ranks together whose keys are equal byte for byte, but no more than "max" in a group unless
 * that is 0. The key of rank r is at keys + r * stride. Takes time in proportion to the ranks. */
struct pl_group pl_group_by_key(const void *keys, size_t key_size, size_t stride, pl_rank ranks,
                                pl_rank self, pl_rank max);

void pl_group_free(struct pl_group *group);

#endif
