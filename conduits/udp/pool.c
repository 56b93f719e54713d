#include "pool.h"

#include "conduit.h"

#include <string.h>

void pl_udp_pool_grow(struct pl_udp_pool *pool)
{
    /* Zeroed, since padding travels: it must not show what the heap held before. */
    struct pl_udp_packet *packets =
        pl_alloc_unshared(PL_UDP_SLAB_PACKETS * (sizeof *packets + pool->packet_size));
    char *buffers = (char *)(packets + PL_UDP_SLAB_PACKETS);
    for (uint32_t i = 0; i < PL_UDP_SLAB_PACKETS; i++) {
        packets[i].buffer = buffers + i * pool->packet_size;
        packets[i].number = pool->slab_count * PL_UDP_SLAB_PACKETS + i;
    }
    struct pl_udp_slab *slabs = pl_alloc_unshared((pool->slab_count + 1) * sizeof *slabs);
    if (pool->slabs)
        memcpy(slabs, pool->slabs, pool->slab_count * sizeof *slabs);
    pl_free_unshared(pool->slabs);
    pool->slabs = slabs;
    pool->slabs[pool->slab_count++] = (struct pl_udp_slab){UINT64_MAX, packets};
}

void pl_udp_pool_destroy(struct pl_udp_pool *pool)
{
    for (uint32_t i = 0; i < pool->slab_count; i++)
        pl_free_unshared(pool->slabs[i].packets);
    pl_free_unshared(pool->slabs);
}
