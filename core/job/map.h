/* The job's map: each rank's host and neighbourhood, and what all take from rank 0. Rank 0 draws
 * it, and each host holds it once. */
#ifndef PL_MAP_H
#define PL_MAP_H

#include "job/job.h"

/* Ranks can share memory if this is equal. */
struct pl_site {
    uint64_t host; /* a hash of its identity */
    uint64_t supervisor;
};

enum { PL_COMMON_SETTINGS = 1 };

struct pl_map {
    uint64_t key;
    int64_t common[PL_COMMON_SETTINGS];
    char conduit[16];
    uint32_t environment_size;
    pl_rank max_sharers; /* 0 for no limit */

    pl_rank host_count, nbrhd_count, site_count;
    pl_rank of[]; /* every rank's host, and then every rank's neighbourhood */
};

static inline size_t pl_map_size(pl_rank ranks)
{
    return sizeof(struct pl_map) + 2 * sizeof(pl_rank) * ranks;
}

/* Fills in the counts and the groups. */
void pl_map_draw(struct pl_map *map, const struct pl_site *sites, pl_rank ranks);

#endif
