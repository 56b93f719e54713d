/* How a GASNet-1 program starts, and what it may ask about the job. */
#include <gasnet.h>

#include "core.h"

struct pli_team *const pli_world = &pl_world.inlined;

void AMUDP_SPMDSetProc(int rank)
{
    long given = pl_job_announced_rank((pl_rank)rank);
    if (rank != given)
        pl_fatal(
            "AMUDP_SPMDSetProc: this process asks to be rank %d, but the launcher made it %ld. "
            "Reorder the ranks with gex_TM_Split instead.",
            rank, given);
}

int gasnet_init(int *argc, char ***argv)
{
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_TM_t tm;
    if (pl_started)
        return pl_error(GASNET_ERR_NOT_INIT, "gasnet_init: the job has already started");
    return gex_Client_Init(&client, &endpoint, &tm, "GASNET1", argc, argv, GEX_FLAG_USES_GASNET1);
}

static int register_handlers(gasnet_handlerentry_t *table, int count)
{
    gex_AM_Entry_t entries[PL_CLIENT_HANDLERS];
    if (count < 0 || count > PL_CLIENT_HANDLERS)
        return pl_error(GASNET_ERR_BAD_ARG, "gasnet_attach: %d handlers were given, of 0 to %d",
                        count, PL_CLIENT_HANDLERS);
    for (int i = 0; i < count; i++)
        entries[i] = (gex_AM_Entry_t){
            .gex_index = table[i].index,
            .gex_fnptr = table[i].fnptr,
            .gex_flags = GEX_FLAG_AM_SHORT | GEX_FLAG_AM_MEDLONG | GEX_FLAG_AM_REQREP,
            .gex_nargs = PL_ANY_ARITY,
        };
    int error = gex_EP_RegisterHandlers(pl_world.endpoint, entries, (size_t)count);
    for (int i = 0; i < count && !error; i++)
        table[i].index = entries[i].gex_index;
    return error;
}

int gasnet_attach(gasnet_handlerentry_t *table, int count, uintptr_t segment_size,
                  uintptr_t ignored_heap_offset)
{
    static bool attached;
    struct pli_segment *segment;
    (void)ignored_heap_offset;
    if (!pl_started)
        return pl_error(GASNET_ERR_NOT_INIT, "gasnet_attach: call gasnet_init first");
    if (attached)
        return pl_error(GASNET_ERR_NOT_INIT, "gasnet_attach: it may be called only once");
    int error = table && count ? register_handlers(table, count) : GASNET_OK;
    if (!error)
        error = pl_segment_attach(&segment, segment_size, __func__);
    attached = !error;
    return error;
}

static int check_table(const void *table, int count, const char *call)
{
    if (!pl_started)
        return pl_error(GASNET_ERR_NOT_INIT, "%s: call gasnet_init first", call);
    if (count < 0 || (count && !table))
        return pl_error(GASNET_ERR_BAD_ARG, "%s: %p is not a table of %d entries", call, table,
                        count);
    return GASNET_OK;
}

int gasnet_getSegmentInfo(gasnet_seginfo_t *table, int count)
{
    int error = check_table(table, count, __func__);
    for (pl_rank rank = 0; !error && rank < PL_MIN((pl_rank)count, pl_job.size); rank++) {
        struct pl_remote_segment segment = pl_segment_at((gex_EP_Location_t){rank, 0});
        table[rank] = pl_segment_mode == PLI_SEGMENT_EVERYTHING
                          ? (gasnet_seginfo_t){NULL, UINTPTR_MAX}
                          : (gasnet_seginfo_t){(void *)segment.base, segment.size};
    }
    return error;
}

int gasnet_getNodeInfo(gasnet_nodeinfo_t *table, int count)
{
    int error = check_table(table, count, __func__);
    for (pl_rank rank = 0; !error && rank < PL_MIN((pl_rank)count, pl_job.size); rank++) {
        void *owners, *local = NULL;
        bool mapped = !gex_Segment_QueryBound(pli_world, rank, &owners, &local, NULL) && local;
        table[rank] = (gasnet_nodeinfo_t){
            .host = pl_job.host.of[rank],
            .supernode = pl_job.nbrhd.of[rank],
            .offset = mapped ? (uintptr_t)local - (uintptr_t)owners : 0,
        };
    }
    return error;
}

void gasnet_QueryGexObjects(gex_Client_t *client_p, gex_EP_t *ep_p, gex_TM_t *tm_p,
                            gex_Segment_t *segment_p)
{
    if (client_p)
        *client_p = pl_started ? &pl_client : GEX_CLIENT_INVALID;
    if (ep_p)
        *ep_p = pl_started ? pl_world.endpoint : GEX_EP_INVALID;
    if (tm_p)
        *tm_p = pl_started ? pli_world : GEX_TM_INVALID;
    if (segment_p)
        *segment_p = pl_started ? pl_world.endpoint->segment : GEX_SEGMENT_INVALID;
}

int gasnet_AMGetMsgSource(gasnet_token_t token, gasnet_node_t *source_p)
{
    if (!token || !source_p)
        return pl_error(GASNET_ERR_BAD_ARG, "gasnet_AMGetMsgSource: an argument is null");
    *source_p = token->source;
    return GASNET_OK;
}
