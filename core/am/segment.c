#include "am/segment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "am/directory.h"
#include "am/mode.h"
#include "am/thread.h"
#include "am/worker.h"
#include "job/numa.h"
#include "job/pages.h"
#include "library.h"
#include "util/cancel.h"
#include "util/sparse.h"

void (*gasnet_client_attach_hook)(void *base, uintptr_t size);

static size_t max_global_segment;

static bool is_everything(void)
{
    return pl_segment_mode == PLI_SEGMENT_EVERYTHING;
}

/* Returns false if the network needs to know of the segment, and cannot take it. */
static bool register_memory(struct pli_segment *segment)
{
    const struct pl_conduit *network = pl_transports[PL_NETWORK].conduit;
    bool is_first = segment == &pl_first_segment;
    if (!pl_one_sided || (is_first && pl_first_segments_unregistered))
        return true;
    PL_NO_CANCELLATION;
    pl_lock_channels(&pl_first_worker);
    segment->is_registered =
        (is_first && !pl_attaching_pins ? network->register_on_demand : network->register_memory)(
            segment->base, segment->size, &segment->region);
    pl_unlock_channels(&pl_first_worker);
    return segment->is_registered;
}

bool pl_network_takes_devices(void)
{
    return pl_one_sided && pl_transports[PL_NETWORK].conduit->register_device_memory;
}

void pl_register_device_segment(struct pli_segment *segment, const struct pl_device_memory *memory,
                                char *why, size_t why_size)
{
    PL_NO_CANCELLATION;
    pl_lock_channels(&pl_first_worker);
    segment->is_registered = pl_transports[PL_NETWORK].conduit->register_device_memory(
        memory, &segment->region, why, why_size);
    pl_unlock_channels(&pl_first_worker);
}

static void deregister_memory(struct pli_segment *segment)
{
    if (!segment->is_registered)
        return;
    PL_NO_CANCELLATION;
    pl_lock_channels(&pl_first_worker);
    pl_transports[PL_NETWORK].conduit->deregister_memory(&segment->region);
    pl_unlock_channels(&pl_first_worker);
    segment->is_registered = false;
}

/* The words of which the ranks take maxima at the start. A complement makes that a minimum. */
enum {
    MAX_SEGMENT,
    CANNOT_REGISTER,
    FIRST_RANK_IN_MODE,
    OFFER_WORDS = FIRST_RANK_IN_MODE + PLI_SEGMENT_EVERYTHING + 1
};

static void check_modes(const uint64_t *complements)
{
    enum pli_segment_mode of_rank_0 = PLI_SEGMENT_FAST;
    for (enum pli_segment_mode mode = PLI_SEGMENT_FAST; mode <= PLI_SEGMENT_EVERYTHING; mode++)
        if (complements[mode] > complements[of_rank_0])
            of_rank_0 = mode;
    for (enum pli_segment_mode mode = PLI_SEGMENT_FAST; mode <= PLI_SEGMENT_EVERYTHING; mode++)
        if (mode != of_rank_0 && complements[mode])
            pl_fatal_once("rank 0 was compiled for %s, but rank %u for %s. Compile all of a job's "
                          "programs with -D and one of these.",
                          pl_mode_name(of_rank_0), (pl_rank)~complements[mode], pl_mode_name(mode));
}

void pl_segments_agree(void)
{
    enum pl_paging needed = is_everything() ? PL_PAGES_ALL : PL_PAGES_RANGES;
    pl_first_segments_unregistered =
        !pl_attaching_pins && pl_transports[PL_NETWORK].limits.paging < needed;
    uint64_t offer[OFFER_WORDS] = {[MAX_SEGMENT] = ~(uint64_t)pl_share_max_segment(NULL)};
    offer[FIRST_RANK_IN_MODE + pl_segment_mode] = ~(uint64_t)pl_job.rank;
    if (is_everything()) {
        pl_first_segment = (struct pli_segment){.size = SIZE_MAX, .origin = PL_ATTACHED};
        offer[CANNOT_REGISTER] = !register_memory(&pl_first_segment);
    }
    pl_job_max(offer, OFFER_WORDS);
    check_modes(&offer[FIRST_RANK_IN_MODE]);
    max_global_segment = ~offer[MAX_SEGMENT];
    pl_first_segments_unregistered |= offer[CANNOT_REGISTER];
    if (is_everything()) {
        struct pl_remote_segment mine = {.key = pl_first_segment.region.key};
        pl_attached = pl_job_table(&mine, sizeof mine);
        pl_job_allgather(NULL, 0, NULL); /* after which the supervisors drop their copies */
    }
}

uintptr_t gasnet_getMaxLocalSegmentSize(void)
{
    pl_check_started(__func__);
    return is_everything() ? UINTPTR_MAX : pl_share_max_segment(NULL);
}

uintptr_t gasnet_getMaxGlobalSegmentSize(void)
{
    pl_check_started(__func__);
    return is_everything() ? UINTPTR_MAX : max_global_segment;
}

/* Collective. An attach fails on every rank or on none, so that nobody is left waiting. */
static int agree_on_error(int mine)
{
    uint64_t error = (uint64_t)mine;
    pl_job_max(&error, 1);
    return (int)error;
}

static size_t total_size(const struct pl_group *group, const size_t *sizes)
{
    size_t total = 0;
    for (pl_rank i = 0; i < group->size; i++)
        if (__builtin_add_overflow(total, sizes[group->members[i]], &total))
            return SIZE_MAX;
    return total;
}

static int check_sizes(const size_t *sizes, const char *call)
{
    const char *source;
    size_t limit = pl_share_max_host_total(&source), total = total_size(&pl_job.host, sizes);
    if (total <= limit)
        return GASNET_OK;
    if (pl_job.host.index != 0)
        return GASNET_ERR_RESOURCE;
    return pl_error(
        GASNET_ERR_RESOURCE,
        "%s: this host's %u ranks ask for %zu bytes of segments, and the limit is %zu "
        "(%s). Ask for at most gasnet_getMaxLocalSegmentSize() each, or raise the limit.",
        call, pl_job.host.size, total, limit, source);
}

/* Before anybody touches the neighbourhood's segments. */
static void choose_pages(char *memory, const size_t *sizes)
{
    for (pl_rank i = 0; memory && i < pl_job.nbrhd.size; i++) {
        size_t size = sizes[pl_job.nbrhd.members[i]];
        pl_ask_for_huge_pages(memory, size);
        if (i == pl_job.nbrhd.index)
            pl_keep_in_own_node(memory, size);
        memory += size;
    }
}

/* One mapping holds the segments of the whole neighbourhood, back to back. */
static void map_neighbours(char *memory, const size_t *sizes)
{
    for (pl_rank i = 0; i < pl_job.nbrhd.size; i++) {
        pl_rank rank = pl_job.nbrhd.members[i];
        pl_mapped[rank] = memory && sizes[rank] ? memory : NULL;
        if (pl_mapped[rank])
            memory += sizes[rank];
    }
}

static void publish(const struct pli_segment *segment, size_t size)
{
    struct pl_remote_segment mine = {(uintptr_t)segment->base, size, segment->region.key};
    const struct pl_remote_segment *all = pl_job_table(&mine, sizeof mine);
    for (pl_rank i = 0; i < pl_job.nbrhd.size && !pl_reference_only; i++) {
        pl_rank rank = pl_job.nbrhd.members[i];
        if (pl_mapped[rank])
            pl_windows[rank] = (struct pli_window){.base = all[rank].base,
                                                   .size = all[rank].size,
                                                   .words = all[rank].size - (sizeof(uint64_t) - 1),
                                                   .local = pl_mapped[rank]};
    }
    pl_attached = all;
    /* No message may need the table before every rank has it. */
    pl_job_allgather(NULL, 0, NULL);
}

int pl_segment_attach(struct pli_segment **segment_p, size_t size, const char *call)
{
    struct pli_segment *segment = &pl_first_segment;
    static bool attached;
    PL_NO_CANCELLATION; /* the other ranks would wait for ever */
    if (is_everything()) {
        *segment_p = NULL;
        pl_library.all_gather(NULL, 0, NULL, call);
        return GASNET_OK;
    }
    if (attached || pl_world.endpoint->segment)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "%s: the first endpoint has a segment. gex_Segment_Create makes more.",
                        call);

    /* The control tree serves no messages, so first all ranks must have stopped needing that. */
    pl_library.all_gather(NULL, 0, NULL, call);
    size = size > SIZE_MAX - pl_page_size() ? SIZE_MAX : pl_round_up(size, pl_page_size());
    const size_t *sizes = pl_job_table(&size, sizeof size);
    int error = agree_on_error(check_sizes(sizes, call));
    if (!error) {
        size_t total = total_size(&pl_job.nbrhd, sizes);
        char *memory = total ? pl_share(total, "segments") : NULL;
        choose_pages(memory, sizes);
        map_neighbours(memory, sizes);
        *segment = (struct pli_segment){
            .base = pl_mapped[pl_job.rank], .size = size, .origin = PL_ATTACHED};
        if (size && gasnet_client_attach_hook)
            gasnet_client_attach_hook(segment->base, size);
        error = agree_on_error(size && !register_memory(segment) ? GASNET_ERR_RESOURCE : GASNET_OK);
        if (error)
            deregister_memory(segment);
        if (error && !pl_attaching_pins) {
            pl_first_segments_unregistered = true; /* messages reach it */
            error = GASNET_OK;
        } else if (error) {
            if (memory)
                munmap(memory, total);
            map_neighbours(NULL, sizes);
        }
    }
    pl_sparse_free(sizes, pl_job.size * sizeof *sizes);
    if (error)
        return error;

    attached = true;
    *segment_p = size ? segment : NULL;
    pl_bind_segment(pl_world.endpoint, *segment_p);
    publish(segment, size);
    return GASNET_OK;
}

int gex_Segment_Attach(gex_Segment_t *segment_p, gex_TM_t tm, uintptr_t size)
{
    if (!pl_started)
        return pl_error(GASNET_ERR_NOT_INIT, "%s: call gex_Client_Init first.", __func__);
    if (!segment_p || tm != &pl_world.inlined)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "%s: give a place for the result, and the team from gex_Client_Init.",
                        __func__);
    return pl_segment_attach(segment_p, size, __func__);
}

static void release(struct pli_segment *segment)
{
    if (segment->kind)
        segment->kind->destroy_segment(segment);
    else if (segment->origin == PL_ALLOCATED)
        munmap(segment->base, segment->size);
    free(segment);
}

int gex_Segment_Create(gex_Segment_t *segment_p, gex_Client_t client, gex_Addr_t address,
                       uintptr_t size, gex_MK_t kind, gex_Flags_t flags)
{
    if (!segment_p || !client || !size || !kind || flags)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "%s: give a place for the result, the client, a size above 0, GEX_MK_HOST "
                        "or a kind from gex_MK_Create, and flags 0.",
                        __func__);
    pl_check_may_block(__func__);
    if (kind != GEX_MK_HOST)
        return kind->create_segment(kind, address, size, segment_p);
    struct pli_segment made = {.base = address, .size = size, .origin = PL_BORROWED};
    if (!address) {
        const char *source;
        size_t limit = pl_share_max_host_total(&source);
        if (size > limit)
            return pl_error(GASNET_ERR_RESOURCE, "%s: %zu bytes exceed the limit of %zu (%s).",
                            __func__, (size_t)size, limit, source);
        made.origin = PL_ALLOCATED;
        made.size = pl_round_up(size, pl_page_size());
        made.base = pl_map_pages(made.size, -1);
        if (!made.base)
            return pl_error(GASNET_ERR_RESOURCE, "%s: cannot map %zu bytes: %s. See `ulimit -v`.",
                            __func__, made.size, strerror(errno));
        pl_ask_for_huge_pages(made.base, made.size);
        pl_keep_in_own_node(made.base, made.size);
    }
    struct pli_segment *segment = memcpy(pl_malloc(sizeof made), &made, sizeof made);
    if (!register_memory(segment)) {
        release(segment);
        return GASNET_ERR_RESOURCE;
    }
    *segment_p = segment;
    return GASNET_OK;
}

void gex_Segment_Destroy(gex_Segment_t segment, gex_Flags_t flags)
{
    (void)flags;
    pl_check_may_block(__func__);
    if (PL_VALID(segment)->origin == PL_ATTACHED)
        pl_fatal("%s: the segment from gex_Segment_Attach lasts as long as the job.", __func__);
    for (size_t i = 0; i < GASNET_MAXEPS && pl_endpoints[i]; i++)
        if (pl_endpoints[i]->segment == segment)
            pl_bind_segment(pl_endpoints[i], NULL);
    deregister_memory(segment);
    release(segment);
}

gex_Client_t gex_Segment_QueryClient(gex_Segment_t segment)
{
    (void)PL_VALID(segment);
    return &pl_client;
}

gex_Flags_t gex_Segment_QueryFlags(gex_Segment_t segment)
{
    return PL_VALID(segment)->flags;
}

void *gex_Segment_QueryAddr(gex_Segment_t segment)
{
    return PL_VALID(segment)->base;
}

uintptr_t gex_Segment_QuerySize(gex_Segment_t segment)
{
    return PL_VALID(segment)->size;
}

void gex_Segment_SetCData(gex_Segment_t segment, const void *value)
{
    PL_VALID(segment)->cdata = value;
}

void *gex_Segment_QueryCData(gex_Segment_t segment)
{
    return (void *)PL_VALID(segment)->cdata;
}
