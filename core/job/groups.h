/* Sorts a job's ranks into groups. */
#ifndef PL_GROUPS_H
#define PL_GROUPS_H

#include "job/job.h"

/* Puts ranks together whose keys are equal byte for byte, but no more than "max" in a group unless
 * that is 0. Its memory goes with the keys that differ. Set the first two fields to start. */
struct pl_grouper {
    size_t key_size;
    pl_rank max;

    pl_rank count; /* of groups */
    size_t key_count, bucket_count;
    struct pl_bucket *buckets;
};

/* Returns the next rank's group. They are numbered from 0, in the order of their first ranks. */
pl_rank pl_grouper_add(struct pl_grouper *grouper, const void *key);
void pl_grouper_free(struct pl_grouper *grouper);

/* This rank's group, given every rank's. It keeps "of". */
struct pl_group pl_own_group(const pl_rank *of, pl_rank count);

#endif
