#include "am/directory.h"

#include <pthread.h>

#include "am/crosscopy.h"
#include "am/guard.h"
#include "am/mode.h"
#include "am/worker.h"
#include "util/ordered.h"
#include "util/sparse.h"

/* Readers take no lock. A "version" is odd while a writer changes what it covers. */
static pthread_mutex_t writers = PTHREAD_MUTEX_INITIALIZER;

/* What a rank's endpoints have published, other than by attaching. It doubles as needed; readers
 * may still be in an older one, so those are kept. */
struct published {
    struct published *older;
    size_t count;
    struct entry {
        atomic_uint version;
        _Atomic(enum pl_memory) memory;
        atomic_uintptr_t base;
        atomic_size_t size;
        _Atomic uint64_t key;
    } by_endpoint[];
};

/* This rank's endpoints that have host segments, by base. Segments may overlap. */
static struct {
    atomic_uint version;
    atomic_size_t count;
    struct binding {
        atomic_uintptr_t base;
        const struct pli_endpoint *_Atomic farthest; /* ends last, of this and those before it */
        const struct pli_endpoint *endpoint;
    } list[GASNET_MAXEPS];
} bound;

const struct pl_remote_segment *_Atomic pl_attached;
char **pl_mapped;
struct pli_segment pl_first_segment;
bool pl_first_segments_unregistered, pl_one_sided;
size_t pl_min_transfer;

static struct published *_Atomic *_Atomic published; /* by job rank; null until first used */

void pl_directory_start(void)
{
    static const struct pl_remote_segment *volatile none_attached; /* kept for late readers */
    pl_windows = pl_sparse_alloc(pl_job.size * sizeof *pl_windows);
    pl_mapped = pl_sparse_alloc(pl_job.size * sizeof *pl_mapped);
    pl_attached = none_attached = pl_sparse_alloc(pl_job.size * sizeof *pl_attached);
    pl_one_sided =
        pl_transport_count > 1 && pl_transports[PL_NETWORK].limits.one_sided && !pl_reference_only;
    pl_min_transfer = pl_transports[PL_NETWORK].limits.min_transfer;
}

static uintptr_t end_of(const struct pli_endpoint *endpoint)
{
    return LOAD(endpoint->base) + LOAD(endpoint->size);
}

static void reorder_bindings(const struct pli_endpoint *changed)
{
    size_t count = 0;
    for (size_t i = 0; i < bound.count; i++)
        if (bound.list[i].endpoint != changed)
            bound.list[count++].endpoint = bound.list[i].endpoint;
    if (changed->size && !changed->kind) {
        size_t at = count++;
        for (; at && bound.list[at - 1].endpoint->base > changed->base; at--)
            bound.list[at].endpoint = bound.list[at - 1].endpoint;
        bound.list[at].endpoint = changed;
    }
    const struct pli_endpoint *farthest = NULL;
    for (struct binding *binding = bound.list; binding < bound.list + count; binding++) {
        if (!farthest || end_of(binding->endpoint) > end_of(farthest))
            farthest = binding->endpoint;
        STORE(binding->base, binding->endpoint->base);
        STORE(binding->farthest, farthest);
    }
    STORE(bound.count, count);
}

void pl_bind_segment(struct pli_endpoint *endpoint, struct pli_segment *segment)
{
    pthread_mutex_lock(&writers);
    bound.version++;
    endpoint->size = 0;
    endpoint->segment = segment;
    endpoint->kind = segment ? segment->kind : NULL;
    if (segment) {
        endpoint->base = (uintptr_t)segment->base;
        endpoint->size = segment->size;
    }
    reorder_bindings(endpoint);
    bound.version++;
    pl_cross_show(endpoint);
    pthread_mutex_unlock(&writers);
}

PL_INLINE bool holds(const struct pli_endpoint *endpoint, const void *address, size_t size)
{
    size_t extent = endpoint->size, offset = (uintptr_t)address - endpoint->base;
    return offset < extent && size <= extent - offset;
}

static PL_NOINLINE bool any_binding_holds(const void *address, size_t size)
{
    unsigned version = LOAD(bound.version);
    size_t low = 0;
    for (size_t high = LOAD(bound.count); low < high;) {
        size_t middle = (low + high) / 2;
        if (LOAD(bound.list[middle].base) <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct pli_endpoint *endpoint = low ? LOAD(bound.list[low - 1].farthest) : NULL;
    if (endpoint && holds(endpoint, address, size))
        return true;
    if (version % 2 == 0 && version == LOAD(bound.version))
        return false;
    for (size_t i = 0; i < GASNET_MAXEPS && (endpoint = pl_endpoints[i]); i++)
        if (holds(endpoint, address, size) && !endpoint->kind)
            return true;
    return false;
}

struct pli_memory_kind *pl_own_device_holding(gex_EP_Index_t endpoint, const void *address,
                                              size_t size)
{
    const struct pli_endpoint *own = pl_endpoints[endpoint];
    return own && holds(own, address, size) ? own->kind : NULL;
}

const struct pli_segment *pl_own_segment_holding(gex_EP_Index_t initiator, const void *address,
                                                 size_t size)
{
    const struct pli_endpoint *own = pl_endpoints[initiator];
    const struct pli_segment *first = &pl_first_segment;
    if (holds(own, address, size) && own->segment->is_registered)
        return own->segment;
    size_t offset = (uintptr_t)address - (uintptr_t)first->base;
    return first->is_registered && offset < first->size && size <= first->size - offset ? first
                                                                                        : NULL;
}

PL_INLINE bool is_bound(const void *address, size_t size)
{
    const struct pli_endpoint *first = pl_endpoints[0];
    return (first && holds(first, address, size)) || any_binding_holds(address, size);
}

void pl_check_own_range(pl_rank source, const void *address, size_t size, const char *what)
{
    if (pl_segment_mode == PLI_SEGMENT_EVERYTHING)
        pl_guard_begin(source, address, size, what);
    else if (pl_unlikely(size && !is_bound(address, size)))
        pl_fatal("%s from rank %u names %zu bytes at %p, which lie in no segment of this rank. "
                 "Complete all operations on a segment before gex_Segment_Destroy, and start none "
                 "after it.",
                 what, source, size, address);
}

static struct pl_remote_segment read_entry(const struct published *table, size_t endpoint)
{
    if (!table || endpoint >= table->count)
        return (struct pl_remote_segment){0};
    for (const struct entry *entry = &table->by_endpoint[endpoint];; pl_cpu_relax()) {
        unsigned version = LOAD(entry->version);
        struct pl_remote_segment segment = {LOAD(entry->base), LOAD(entry->size), LOAD(entry->key)};
        if (version % 2 == 0 && version == LOAD(entry->version))
            return segment;
    }
}

static void write_entry(struct entry *entry, struct pl_remote_segment segment,
                        enum pl_memory memory)
{
    entry->version++;
    STORE(entry->memory, memory);
    STORE(entry->base, segment.base);
    STORE(entry->size, segment.size);
    STORE(entry->key, segment.key);
    entry->version++;
}

struct pl_remote_segment pl_segment_at(gex_EP_Location_t owner)
{
    if (owner.gex_rank == pl_job.rank) {
        const struct pli_endpoint *endpoint = pl_endpoints[owner.gex_ep_index];
        const struct pli_segment *own = endpoint ? endpoint->segment : NULL;
        return own ? (struct pl_remote_segment){(uintptr_t)own->base, own->size, own->region.key}
                   : (struct pl_remote_segment){0};
    }
    const struct pl_remote_segment *attached = &pl_attached[owner.gex_rank];
    if (owner.gex_ep_index == 0 && attached->size)
        return *attached;
    return read_entry(published ? published[owner.gex_rank] : NULL, owner.gex_ep_index);
}

enum pl_memory pl_memory_at(gex_EP_Location_t owner)
{
    if (owner.gex_rank == pl_job.rank) {
        const struct pli_endpoint *endpoint = pl_endpoints[owner.gex_ep_index];
        if (!endpoint || !endpoint->kind)
            return PL_HOST_MEMORY;
        return endpoint->segment->is_registered ? PL_REGISTERED_DEVICE_MEMORY : PL_DEVICE_MEMORY;
    }
    const struct published *table = published ? published[owner.gex_rank] : NULL;
    return table && owner.gex_ep_index < table->count
               ? LOAD(table->by_endpoint[owner.gex_ep_index].memory)
               : PL_HOST_MEMORY;
}

static struct published *grown(struct published *old, size_t endpoint)
{
    size_t count = 1;
    while (count <= endpoint)
        count *= 2;
    struct published *table = pl_calloc(1, sizeof *table + count * sizeof *table->by_endpoint);
    table->older = old;
    table->count = count;
    for (size_t i = 0; old && i < old->count; i++)
        write_entry(&table->by_endpoint[i], read_entry(old, i), old->by_endpoint[i].memory);
    return table;
}

void pl_segment_learn(gex_EP_Location_t owner, struct pl_remote_segment segment,
                      enum pl_memory memory)
{
    struct pl_remote_segment known = pl_segment_at(owner);
    if (owner.gex_rank == pl_job.rank ||
        (known.base == segment.base && known.size == segment.size && known.key == segment.key &&
         pl_memory_at(owner) == memory))
        return;
    pthread_mutex_lock(&writers);
    if (!published)
        published = pl_calloc(pl_job.size, sizeof *published);
    struct published *table = published[owner.gex_rank];
    if (!table || owner.gex_ep_index >= table->count)
        published[owner.gex_rank] = table = grown(table, owner.gex_ep_index);
    write_entry(&table->by_endpoint[owner.gex_ep_index], segment, memory);
    pthread_mutex_unlock(&writers);
}

/* The segment's first byte in this process, or null. */
static char *local_base(gex_EP_Location_t owner, struct pl_remote_segment segment)
{
    if (owner.gex_rank == pl_job.rank)
        return (char *)segment.base;
    return owner.gex_ep_index == 0 ? pl_mapped[owner.gex_rank] : NULL;
}

static bool reaches_everything(gex_EP_Location_t owner)
{
    return pl_segment_mode == PLI_SEGMENT_EVERYTHING && owner.gex_ep_index == 0;
}

static _Noreturn PL_COLD void fail_range(gex_EP_Location_t owner, const void *address, size_t size,
                                         const char *call)
{
    struct pl_remote_segment segment = pl_segment_at(owner);
    const char *otherwise =
        owner.gex_ep_index ? ""
                           : " To reach any address, compile with -DGASNET_SEGMENT_EVERYTHING; "
                             "for a segment too large to pin, with -DGASNET_SEGMENT_LARGE.";
    if (reaches_everything(owner))
        pl_fatal("%s: %zu bytes at %p cannot be memory of rank %u. Use addresses as their owner "
                 "sees them.",
                 call, size, address, owner.gex_rank);
    if (!segment.size)
        pl_fatal("%s: %zu bytes at %p, but endpoint %u of rank %u has no segment that this rank "
                 "knows of. Attach one, or bind and publish one, first.%s",
                 call, size, address, owner.gex_ep_index, owner.gex_rank, otherwise);
    pl_fatal("%s: %zu bytes at %p lie outside the segment of rank %u, which has %zu bytes from %p "
             "to %p. Use addresses as their owner sees them.%s",
             call, size, address, owner.gex_rank, segment.size, (void *)segment.base,
             (void *)(segment.base + segment.size), otherwise);
}

/* A null address must not pass: a message takes it for none. */
static bool could_be_memory(const void *address, size_t size)
{
    return address && size <= UINTPTR_MAX - (uintptr_t)address;
}

PL_INLINE struct pl_target locate_range(gex_EP_Index_t initiator, gex_EP_Location_t owner,
                                        const void *address, size_t size, const char *call)
{
    /* A segment that is bound there as well changes nothing, so that one range has one way. */
    struct pl_remote_segment segment =
        reaches_everything(owner) ? pl_attached[owner.gex_rank] : pl_segment_at(owner);
    struct pl_target target = {
        .peer = owner.gex_rank, .initiator = initiator, .key = segment.key, .base = segment.base};
    size_t offset = (uintptr_t)address - segment.base;
    bool is_first_segment = true;
    if (pl_likely(offset < segment.size && size <= segment.size - offset)) {
        char *base = local_base(owner, segment);
        target.local = base ? base + offset : NULL;
        is_first_segment = owner.gex_ep_index == 0 && pl_attached[target.peer].size;
    } else if (reaches_everything(owner) && could_be_memory(address, size)) {
        target.local = target.peer == pl_job.rank ? (char *)address : NULL;
    } else {
        fail_range(owner, address, size, call);
    }

    if (pl_reference_only)
        target.local = NULL;
    else if (!target.local && pl_transport_to(target.peer) == PL_NETWORK)
        target.one_sided = pl_one_sided && !(is_first_segment && pl_first_segments_unregistered);
    else if (!target.local)
        target.crosses = pl_cross_reaches(owner, segment);
    return target;
}

struct pl_target pl_resolve_any_memory(gex_EP_Index_t initiator, gex_EP_Location_t owner,
                                       const void *address, size_t size, const char *call)
{
    struct pl_target target = locate_range(initiator, owner, address, size, call);
    enum pl_memory memory = pl_memory_at(owner);
    target.crosses &= memory == PL_HOST_MEMORY;
    target.one_sided &= memory != PL_DEVICE_MEMORY;
    return target;
}

static PL_NOINLINE struct pl_target resolve(gex_EP_Index_t initiator, gex_EP_Location_t owner,
                                            const void *address, size_t size, const char *call)
{
    if (pl_involves_device(initiator, owner)) {
        if (!pl_memory_at(owner))
            owner = (gex_EP_Location_t){pl_job.rank, initiator};
        pl_fatal("%s: endpoint %u of rank %u has device memory, which only gex_RMA_Put* and "
                 "gex_RMA_Get* reach. Use those, or endpoints with host memory.",
                 call, owner.gex_ep_index, owner.gex_rank);
    }
    return locate_range(initiator, owner, address, size, call);
}

/* The usual case is a segment that a rank across the network has attached. */
struct pl_target pl_resolve(gex_EP_Index_t initiator, gex_EP_Location_t owner, const void *address,
                            size_t size, const char *call)
{
    const struct pl_remote_segment *attached = &pl_attached[owner.gex_rank];
    size_t offset = (uintptr_t)address - attached->base;
    if (owner.gex_ep_index || (PL_HAS_DEVICES && initiator && pl_endpoints[initiator]->kind) ||
        offset >= attached->size || size > attached->size - offset ||
        pl_transport_to(owner.gex_rank) != PL_NETWORK)
        return resolve(initiator, owner, address, size, call);
    return (struct pl_target){.peer = owner.gex_rank,
                              .initiator = initiator,
                              .one_sided = pl_one_sided && !pl_first_segments_unregistered,
                              .key = attached->key,
                              .base = attached->base};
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
        *local_address_p = pl_memory_at(owner) ? NULL : local_base(owner, segment);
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
