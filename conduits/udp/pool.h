/* Packet buffers, shared by the peers of a channel. A pool grows on demand; its users bound it.
 *
 * The free packet with the lowest number goes out first. So few buffers are in use, and those of a
 * batch are neighbours, which the kernel copies in one piece. A free list gets shuffled, and made
 * transfers of 1 MiB take 10 to 17% longer. */
#ifndef PL_UDP_POOL_H
#define PL_UDP_POOL_H

#include "util/queue.h"

struct pl_udp_packet {
    struct pl_node node;
    char *buffer;
    uint32_t number; /* in its pool */
    uint32_t sequence;
    uint16_t used;
    union {
        struct { /* being sent */
            uint64_t sent_at;
            uint32_t serial; /* of the latest transmission */
            bool lost;       /* and not yet sent again */
            bool was_lost;
            bool resent;
        };
        struct {         /* received */
            char *bytes; /* the buffer, or the datagram that it came in */
            pl_rank source;
        };
    };
};

static inline struct pl_udp_packet *pl_udp_packet_at(const struct pl_node *node)
{
    return PL_ENTRY(node, struct pl_udp_packet, node);
}

enum { PL_UDP_SLAB_PACKETS = 64 };

struct pl_udp_slab {
    uint64_t free;                 /* a bit for each packet */
    struct pl_udp_packet *packets; /* their buffers follow them */
};

struct pl_udp_pool {
    struct pl_udp_slab *slabs;
    uint32_t slab_count;
    uint32_t lowest; /* no slab before this one has a free packet */
    uint32_t taken;
    size_t packet_size;
};

void pl_udp_pool_grow(struct pl_udp_pool *pool);
void pl_udp_pool_destroy(struct pl_udp_pool *pool);

/* The packet that the next take returns. */
static inline struct pl_udp_packet *pl_udp_pool_peek(struct pl_udp_pool *pool)
{
    if (pl_unlikely(pool->taken == pool->slab_count * PL_UDP_SLAB_PACKETS))
        pl_udp_pool_grow(pool);
    while (pl_unlikely(!pool->slabs[pool->lowest].free))
        pool->lowest++;
    const struct pl_udp_slab *slab = &pool->slabs[pool->lowest];
    return &slab->packets[__builtin_ctzll(slab->free)];
}

static inline struct pl_udp_packet *pl_udp_pool_take(struct pl_udp_pool *pool)
{
    struct pl_udp_packet *packet = pl_udp_pool_peek(pool);
    struct pl_udp_slab *slab = &pool->slabs[pool->lowest];
    slab->free &= slab->free - 1;
    pool->taken++;
    return packet;
}

static inline void pl_udp_pool_give(struct pl_udp_pool *pool, const struct pl_udp_packet *packet)
{
    uint32_t slab = packet->number / PL_UDP_SLAB_PACKETS;
    pool->slabs[slab].free |= UINT64_C(1) << packet->number % PL_UDP_SLAB_PACKETS;
    pool->lowest = PL_MIN(pool->lowest, slab);
    pool->taken--;
}

#endif
