/* Endpoints and their handler tables. */
#include <pthread.h>
#include <string.h>

#include "am/directory.h"
#include "am/thread.h"
#include "job/fatal.h"
#include "job/job.h"

static pthread_mutex_t setup_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned endpoint_count;

/* Indices count up from 0, so ranks that make the same calls get the same indices. */
static struct pli_endpoint *add_endpoint(gex_Flags_t flags)
{
    struct pli_endpoint *endpoint = NULL;
    pthread_mutex_lock(&setup_lock);
    if (endpoint_count < GASNET_MAXEPS) {
        endpoint = pl_calloc(1, sizeof *endpoint);
        endpoint->index = (gex_EP_Index_t)endpoint_count++;
        endpoint->flags = flags;
        pl_endpoints[endpoint->index] = endpoint;
    }
    pthread_mutex_unlock(&setup_lock);
    return endpoint;
}

void pl_endpoints_start(void)
{
    pl_world = (struct pl_team){.inlined = {pl_job.size, pl_windows},
                                .rank = pl_job.rank,
                                .size = pl_job.size,
                                .stride = 1,
                                .endpoint = add_endpoint(pl_client.flags),
                                .flags = pl_client.flags};
}

int gex_EP_Create(gex_EP_t *ep_p, gex_Client_t client, gex_EP_Capabilities_t capabilities,
                  gex_Flags_t flags)
{
    if (!ep_p || !client)
        return pl_error(GASNET_ERR_BAD_ARG, "%s: the result pointer or the client is null.",
                        __func__);
    if (!capabilities || capabilities & ~GEX_EP_CAPABILITY_ALL)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "%s: capabilities are %#x. Give one or more of GEX_EP_CAPABILITY_*.",
                        __func__, capabilities);
    struct pli_endpoint *endpoint = add_endpoint(flags);
    if (!endpoint)
        return pl_error(GASNET_ERR_RESOURCE, "%s: a process has at most %d endpoints.", __func__,
                        GASNET_MAXEPS);
    *ep_p = endpoint;
    return GASNET_OK;
}

int gex_EP_BindSegment(gex_EP_t ep, gex_Segment_t segment, gex_Flags_t flags)
{
    if (!ep || !segment || flags)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "%s: the endpoint and the segment must be valid, and flags 0.", __func__);
    if (segment->kind && !ep->index)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "%s: the first endpoint cannot have device memory. Bind it to one from "
                        "gex_EP_Create.",
                        __func__);
    if (ep->segment)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "%s: endpoint %u has a segment. Create another endpoint.", __func__,
                        ep->index);
    pl_bind_segment(ep, segment);
    if (segment->kind) {
        pl_close_windows(ep);
        segment->kind->segment_bound(segment, ep->index);
    }
    return GASNET_OK;
}

static int check_entry(const gex_AM_Entry_t *entry, size_t position, const char *call)
{
    if (entry->gex_index && entry->gex_index < GEX_AM_INDEX_BASE)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "%s: entry %zu has index %u. Use %d to 255, or 0 for any.", call, position,
                        entry->gex_index, GEX_AM_INDEX_BASE);
    if (!entry->gex_fnptr)
        return pl_error(GASNET_ERR_BAD_ARG, "%s: entry %zu has no function.", call, position);
    if (entry->gex_nargs > PLI_MAX_ARGS && entry->gex_nargs != PL_ANY_ARITY)
        return pl_error(GASNET_ERR_BAD_ARG, "%s: entry %zu has %u arguments. There may be 0 to %d.",
                        call, position, entry->gex_nargs, PLI_MAX_ARGS);
    if (!(entry->gex_flags & GEX_FLAG_AM_REQREP) ||
        !(entry->gex_flags & (GEX_FLAG_AM_SHORT | GEX_FLAG_AM_MEDLONG)))
        return pl_error(
            GASNET_ERR_BAD_ARG,
            "%s: entry %zu has flags %#x. Give GEX_FLAG_AM_SHORT, _MEDIUM or _LONG, and "
            "GEX_FLAG_AM_REQUEST or _REPLY.",
            call, position, entry->gex_flags);
    return GASNET_OK;
}

/* Other threads may be dispatching. They read the function first, so it is written last. */
static void install(gex_AM_Entry_t *slot, const gex_AM_Entry_t *entry)
{
    slot->gex_index = entry->gex_index;
    slot->gex_flags = entry->gex_flags;
    slot->gex_nargs = entry->gex_nargs;
    slot->gex_cdata = entry->gex_cdata;
    slot->gex_name = entry->gex_name;
    __atomic_store_n(&slot->gex_fnptr, entry->gex_fnptr, __ATOMIC_RELEASE);
}

/* Changes nothing unless the whole table fits. */
static int register_handlers(gex_EP_t ep, gex_AM_Entry_t *table, size_t count, const char *call)
{
    bool taken[PL_CLIENT_HANDLERS];
    size_t free_count = 0;
    for (size_t slot = 0; slot < PL_CLIENT_HANDLERS; slot++) {
        taken[slot] = ep->handlers[slot].gex_fnptr != NULL;
        free_count += !taken[slot];
    }
    for (size_t i = 0; i < count; i++) {
        int error = check_entry(&table[i], i, call);
        if (error)
            return error;
        if (!table[i].gex_index)
            continue;
        if (taken[table[i].gex_index - GEX_AM_INDEX_BASE])
            return pl_error(GASNET_ERR_BAD_ARG, "%s: index %u is taken. Use another, or 0 for any.",
                            call, table[i].gex_index);
        taken[table[i].gex_index - GEX_AM_INDEX_BASE] = true;
    }
    if (count > free_count)
        return pl_error(GASNET_ERR_RESOURCE,
                        "%s: %zu handlers, but only %zu of %d indices are free.", call, count,
                        free_count, PL_CLIENT_HANDLERS);

    size_t highest = PL_CLIENT_HANDLERS;
    for (gex_AM_Entry_t *entry = table; entry < table + count; entry++) {
        if (!entry->gex_index) {
            while (taken[--highest])
                continue;
            entry->gex_index = (gex_AM_Index_t)(GEX_AM_INDEX_BASE + highest);
        }
        install(&ep->handlers[entry->gex_index - GEX_AM_INDEX_BASE], entry);
    }
    return GASNET_OK;
}

int gex_EP_RegisterHandlers(gex_EP_t ep, gex_AM_Entry_t *table, size_t count)
{
    if (!pl_started)
        return pl_error(GASNET_ERR_NOT_INIT, "%s: call gex_Client_Init first.", __func__);
    if (!ep || (count && !table))
        return pl_error(GASNET_ERR_BAD_ARG, "%s: the endpoint or the table is null.", __func__);
    pl_check_may_block(__func__);
    pthread_mutex_lock(&setup_lock);
    int result = register_handlers(ep, table, count, __func__);
    pthread_mutex_unlock(&setup_lock);
    return result;
}

gex_Client_t gex_EP_QueryClient(gex_EP_t ep)
{
    (void)PL_VALID(ep);
    return &pl_client;
}

gex_Flags_t gex_EP_QueryFlags(gex_EP_t ep)
{
    return PL_VALID(ep)->flags;
}

gex_Segment_t gex_EP_QuerySegment(gex_EP_t ep)
{
    return PL_VALID(ep)->segment;
}

gex_EP_Index_t gex_EP_QueryIndex(gex_EP_t ep)
{
    return PL_VALID(ep)->index;
}

void gex_EP_SetCData(gex_EP_t ep, const void *value)
{
    PL_VALID(ep)->cdata = value;
}

void *gex_EP_QueryCData(gex_EP_t ep)
{
    return (void *)PL_VALID(ep)->cdata;
}
