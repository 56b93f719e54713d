#include "job/groups.h"

#include <stdlib.h>
#include <string.h>

#include "util/fatal.h"
#include "util/hash.h"

/* The newest group with some key. */
struct bucket {
    const unsigned char *key;
    pl_rank group, size;
};

struct pl_group pl_group_by_key(const void *keys, size_t key_size, size_t stride, pl_rank ranks,
                                pl_rank self, pl_rank max)
{
    size_t bucket_count = 2 * (size_t)ranks + 1;
    struct bucket *buckets = pl_calloc(bucket_count, sizeof *buckets);
    pl_rank *of = pl_calloc(ranks, sizeof *of);
    struct pl_group group = {.of = of};
    for (pl_rank rank = 0; rank < ranks; rank++) {
        const unsigned char *key = (const unsigned char *)keys + rank * stride;
        size_t at = pl_hash(key, key_size) % bucket_count;
        while (buckets[at].key && memcmp(buckets[at].key, key, key_size) != 0)
            at = (at + 1) % bucket_count;
        if (!buckets[at].key || buckets[at].size == max)
            buckets[at] = (struct bucket){.key = key, .group = group.count++};
        buckets[at].size++;
        of[rank] = buckets[at].group;
    }
    free(buckets);

    pl_rank size = 0;
    for (pl_rank rank = 0; rank < ranks; rank++)
        size += of[rank] == of[self];
    pl_rank *members = pl_calloc(size, sizeof *members);
    for (pl_rank rank = 0; rank < ranks; rank++) {
        if (rank == self)
            group.index = group.size;
        if (of[rank] == of[self])
            members[group.size++] = rank;
    }
    group.members = members;
    return group;
}

void pl_group_free(struct pl_group *group)
{
    free((void *)group->of);
    free((void *)group->members);
}
