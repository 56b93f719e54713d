/* Where every endpoint's segment is, and the check that an address lies inside it. */
#include "am/link.h"
#include "am/onesided.h"
#include "job/fatal.h"
#include "job/job.h"

/* The segment of a peer's further endpoint. The newest comes first; none is ever freed, so
 * readers need no lock. */
struct pl_published {
    struct pl_published *next;
    gex_EP_Index_t endpoint;
    struct pl_remote_segment segment;
};

struct pli_window *pl_windows;

struct pl_remote_segment pl_segment_at(gex_EP_Location_t owner)
{
    if (owner.gex_rank == pl_job.rank) {
        const struct pli_endpoint *endpoint = pl_endpoints[owner.gex_ep_index];
        const struct pli_segment *own = endpoint ? endpoint->segment : NULL;
        return own ? (struct pl_remote_segment){(uintptr_t)own->base, own->size, own->region.key}
                   : (struct pl_remote_segment){0};
    }
    const struct pl_peer *peer = &pl_peers[owner.gex_rank];
    if (owner.gex_ep_index == 0)
        return peer->segment;
    for (const struct pl_published *entry = peer->other_segments; entry; entry = entry->next)
        if (entry->endpoint == owner.gex_ep_index)
            return entry->segment;
    return (struct pl_remote_segment){0};
}

void pl_segment_learn(gex_EP_Location_t owner, struct pl_remote_segment segment)
{
    struct pl_peer *peer = &pl_peers[owner.gex_rank];
    struct pl_remote_segment known = pl_segment_at(owner);
    if (owner.gex_rank == pl_job.rank ||
        (known.base == segment.base && known.size == segment.size && known.key == segment.key))
        return;
    if (owner.gex_ep_index == 0) {
        peer->segment = segment;
        return;
    }
    struct pl_published *entry = pl_malloc(sizeof *entry);
    *entry = (struct pl_published){peer->other_segments, owner.gex_ep_index, segment};
    while (!atomic_compare_exchange_weak(&peer->other_segments, &entry->next, entry))
        continue;
}

/* The segment's first byte in this process, or null. */
static char *local_base(gex_EP_Location_t owner, struct pl_remote_segment segment)
{
    if (owner.gex_rank == pl_job.rank)
        return (char *)segment.base;
    return owner.gex_ep_index == 0 ? pl_peers[owner.gex_rank].mapped : NULL;
}

static _Noreturn PL_COLD void refuse_range(gex_EP_Location_t owner, const void *address,
                                           size_t size, const char *call)
{
    struct pl_remote_segment segment = pl_segment_at(owner);
    if (!segment.size)
        pl_fatal("%s: %zu bytes at %p, but endpoint %u of rank %u has no segment that this rank "
                 "knows of. Attach one, or bind and publish one, first.",
                 call, size, address, owner.gex_ep_index, owner.gex_rank);
    pl_fatal("%s: %zu bytes at %p lie outside the segment of rank %u, which has %zu bytes from %p "
             "to %p. Use addresses as their owner sees them.",
             call, size, address, owner.gex_rank, segment.size, (void *)segment.base,
             (void *)(segment.base + segment.size));
}

struct pl_target pl_resolve(gex_EP_Location_t owner, const void *address, size_t size,
                            const char *call)
{
    struct pl_remote_segment segment = pl_segment_at(owner);
    size_t offset = (uintptr_t)address - segment.base;
    if (pl_unlikely(offset >= segment.size || size > segment.size - offset))
        refuse_range(owner, address, size, call);

    struct pl_target target = {.peer = owner.gex_rank, .key = segment.key};
    char *base = local_base(owner, segment);
    if (base && !pl_reference_only)
        target.local = base + offset;
    else
        target.one_sided = pl_peers[target.peer].link == pl_network_link && pl_network_one_sided();
    return target;
}

int gex_Segment_QueryBound(gex_TM_t tm, gex_Rank_t rank, void **owner_address_p,
                           void **local_address_p, uintptr_t *size_p)
{
    gex_EP_Location_t owner = pl_locate(tm, rank, "gex_EP_QueryBoundSegmentNB");
    struct pl_remote_segment segment = pl_segment_at(owner);
    if (!segment.size)
        return GASNET_ERR_BAD_ARG;
    if (owner_address_p)
        *owner_address_p = (void *)segment.base;
    if (local_address_p)
        *local_address_p = local_base(owner, segment);
    if (size_p)
        *size_p = segment.size;
    return GASNET_OK;
}

gex_Event_t gex_EP_QueryBoundSegmentNB(gex_TM_t tm, gex_Rank_t rank, void **owner_address_p,
                                       void **local_address_p, uintptr_t *size_p, gex_Flags_t flags)
{
    (void)flags;
    if (gex_Segment_QueryBound(tm, rank, owner_address_p, local_address_p, size_p) && size_p)
        *size_p = 0;
    return GEX_EVENT_INVALID;
}
