#include "job/groups.h"

#include <stdlib.h>
#include <string.h>

#include "util/fatal.h"
#include "util/hash.h"

/* The newest group with some key. */
struct pl_bucket {
    void *key;
    pl_rank group, size;
};

static struct pl_bucket *bucket_for(const struct pl_grouper *grouper, const void *key)
{
    size_t at = pl_hash(key, grouper->key_size) % grouper->bucket_count;
    while (grouper->buckets[at].key &&
           memcmp(grouper->buckets[at].key, key, grouper->key_size) != 0)
        at = (at + 1) % grouper->bucket_count;
    return &grouper->buckets[at];
}

static void grow(struct pl_grouper *grouper)
{
    struct pl_bucket *old = grouper->buckets;
    size_t old_count = grouper->bucket_count;
    grouper->bucket_count = 2 * old_count + 3;
    grouper->buckets = pl_calloc(grouper->bucket_count, sizeof *old);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].key)
            *bucket_for(grouper, old[i].key) = old[i];
    free(old);
}

pl_rank pl_grouper_add(struct pl_grouper *grouper, const void *key)
{
    if (2 * grouper->key_count >= grouper->bucket_count)
        grow(grouper);
    struct pl_bucket *bucket = bucket_for(grouper, key);
    if (!bucket->key) {
        bucket->key = memcpy(pl_malloc(grouper->key_size), key, grouper->key_size);
        grouper->key_count++;
    }
    if (bucket->size == grouper->max)
        bucket->size = 0;
    if (!bucket->size++)
        bucket->group = grouper->count++;
    return bucket->group;
}

void pl_grouper_free(struct pl_grouper *grouper)
{
    for (size_t i = 0; i < grouper->bucket_count; i++)
        free(grouper->buckets[i].key);
    free(grouper->buckets);
}

struct pl_group pl_own_group(const pl_rank *of, pl_rank count)
{
    struct pl_group group = {.count = count, .of = of};
    pl_rank size = 0, own = of[pl_job.rank];
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        size += of[rank] == own;
    pl_rank *members = pl_calloc(size, sizeof *members);
    for (pl_rank rank = 0; group.size < size; rank++) {
        if (rank == pl_job.rank)
            group.index = group.size;
        if (of[rank] == own)
            members[group.size++] = rank;
    }
    group.members = members;
    return group;
}
