#include "am/directory.h"

#include "am/worker.h"

/* What an endpoint has published, other than by attaching. The newest comes first; none is ever
 * freed, so readers need no lock. */
struct published {
    struct published *next;
    gex_EP_Index_t endpoint;
    struct pl_remote_segment segment;
};

struct pl_attached *pl_attached;
bool pl_one_sided;

static struct published *_Atomic *published; /* by job rank */

void pl_directory_start(void)
{
    pl_windows = pl_calloc(pl_job.size, sizeof *pl_windows);
    pl_attached = pl_calloc(pl_job.size, sizeof *pl_attached);
    published = pl_calloc(pl_job.size, sizeof *published);
    pl_one_sided =
        pl_transport_count > 1 && pl_transports[PL_NETWORK].limits.one_sided && !pl_reference_only;
}

void pl_bind_segment(struct pli_endpoint *endpoint, struct pli_segment *segment)
{
    endpoint->size = 0;
    endpoint->segment = segment;
    if (segment) {
        endpoint->base = (uintptr_t)segment->base;
        endpoint->size = segment->size;
    }
}

static const struct pli_endpoint *endpoint_holding(const void *address, size_t size)
{
    const struct pli_endpoint *endpoint;
    for (size_t i = 0; i < GASNET_MAXEPS && (endpoint = pl_endpoints[i]); i++) {
        size_t extent = endpoint->size, offset = (uintptr_t)address - endpoint->base;
        if (offset < extent && size <= extent - offset)
            return endpoint;
    }
    return NULL;
}

const struct pli_segment *pl_own_segment_holding(const void *address, size_t size)
{
    const struct pli_endpoint *endpoint = endpoint_holding(address, size);
    return endpoint ? endpoint->segment : NULL;
}

void pl_check_own_range(pl_rank source, const void *address, size_t size, const char *what)
{
    if (pl_unlikely(size && !endpoint_holding(address, size)))
        pl_fatal("%s from rank %u names %zu bytes at %p, which lie in no segment of this rank. "
                 "Complete all operations on a segment before gex_Segment_Destroy, and start none "
                 "after it.",
                 what, source, size, address);
}

struct pl_remote_segment pl_segment_at(gex_EP_Location_t owner)
{
    if (owner.gex_rank == pl_job.rank) {
        const struct pli_endpoint *endpoint = pl_endpoints[owner.gex_ep_index];
        const struct pli_segment *own = endpoint ? endpoint->segment : NULL;
        return own ? (struct pl_remote_segment){(uintptr_t)own->base, own->size, own->region.key}
                   : (struct pl_remote_segment){0};
    }
    if (owner.gex_ep_index == 0 && pl_attached[owner.gex_rank].segment.size)
        return pl_attached[owner.gex_rank].segment;
    for (const struct published *entry = published[owner.gex_rank]; entry; entry = entry->next)
        if (entry->endpoint == owner.gex_ep_index)
            return entry->segment;
    return (struct pl_remote_segment){0};
}

void pl_segment_learn(gex_EP_Location_t owner, struct pl_remote_segment segment)
{
    struct pl_remote_segment known = pl_segment_at(owner);
    if (owner.gex_rank == pl_job.rank ||
        (known.base == segment.base && known.size == segment.size && known.key == segment.key))
        return;
    struct published *entry = pl_malloc(sizeof *entry);
    *entry = (struct published){published[owner.gex_rank], owner.gex_ep_index, segment};
    while (!atomic_compare_exchange_weak(&published[owner.gex_rank], &entry->next, entry))
        continue;
}

/* The segment's first byte in this process, or null. */
static char *local_base(gex_EP_Location_t owner, struct pl_remote_segment segment)
{
    if (owner.gex_rank == pl_job.rank)
        return (char *)segment.base;
    return owner.gex_ep_index == 0 ? pl_attached[owner.gex_rank].mapped : NULL;
}

static _Noreturn PL_COLD void fail_range(gex_EP_Location_t owner, const void *address, size_t size,
                                         const char *call)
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
        fail_range(owner, address, size, call);

    struct pl_target target = {.peer = owner.gex_rank, .key = segment.key, .base = segment.base};
    char *base = local_base(owner, segment);
    if (base && !pl_reference_only)
        target.local = base + offset;
    else
        target.one_sided = pl_one_sided && pl_transport_to(target.peer) == PL_NETWORK;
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
