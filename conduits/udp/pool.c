#include "pool.h"

#include "job/fatal.h"

#include <stdlib.h>

void pl_udp_pool_grow(struct pl_udp_pool *pool)
{
    /* Zeroed, since padding travels: it must not show what the heap held before. */
    struct pl_udp_packet *packets =
        pl_calloc(1, PL_UDP_SLAB_PACKETS * (sizeof *packets + pool->packet_size) + PL_CACHE_LINE);
    char *buffers = (char *)pl_round_up((uintptr_t)(packets + PL_UDP_SLAB_PACKETS), PL_CACHE_LINE);
    for (uint32_t i = 0; i < PL_UDP_SLAB_PACKETS; i++) {
        packets[i].buffer = buffers + i * pool->packet_size;
        packets[i].number = pool->slab_count * PL_UDP_SLAB_PACKETS + i;
    }
    pool->slabs = pl_realloc(pool->slabs, (pool->slab_count + 1) * sizeof *pool->slabs);
    pool->slabs[pool->slab_count++] = (struct pl_udp_slab){UINT64_MAX, packets};
}

void pl_udp_pool_destroy(struct pl_udp_pool *pool)
{
    for (uint32_t i = 0; i < pool->slab_count; i++)
        free(pool->slabs[i].packets);
    free(pool->slabs);
}
