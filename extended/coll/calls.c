/* The collective calls: each checks its arguments and hands them to the engine. */
#include <gasnet_coll.h>

#include "coll/engine.h"

static bool set_root(struct pl_collective *collective, gex_Rank_t root)
{
    struct pl_team *members = collective->team->members;
    if (root >= members->size)
        pl_fail_rank(&members->inlined, root, collective->call);
    collective->root = root;
    return members->rank == root;
}

/* A buffer that this member does not use is ignored. The planner still computes addresses from it,
 * so it becomes the other one. */
static void set_buffers(struct pl_collective *collective, void *dst, bool uses_dst, const void *src,
                        bool uses_src, size_t size)
{
    if (!size)
        return;
    if ((uses_dst && !dst) || (uses_src && !src))
        pl_fatal("%s: %s is null, but %zu bytes are to be moved.", collective->call,
                 uses_dst && !dst ? "dst" : "src", size);
    if (size > PTRDIFF_MAX / PL_MAX(collective->team->members->size, 2))
        pl_fatal("%s: %zu bytes cannot be in memory. Was a negative size passed?", collective->call,
                 size);
    collective->dst = uses_dst ? dst : (void *)src;
    collective->src = uses_src ? src : dst;
    collective->size = size;
}

gex_Event_t gex_Coll_BarrierNB(gex_TM_t tm, gex_Flags_t flags)
{
    (void)flags;
    struct pl_collective barrier;
    pl_collective_prepare(&barrier, PL_BARRIER, tm, __func__);
    return pl_collective_start(&barrier);
}

void gex_Coll_BarrierBlocking(gex_TM_t tm, gex_Flags_t flags)
{
    (void)flags;
    struct pl_collective barrier;
    pl_collective_prepare(&barrier, PL_BARRIER, tm, __func__);
    pl_collective_run(&barrier);
}

gex_Event_t gex_Coll_ReduceToOneNB(gex_TM_t tm, gex_Rank_t root, void *dst, const void *src,
                                   gex_DT_t type, size_t element_size, size_t count, gex_OP_t op,
                                   gex_Coll_ReduceFn_t function, void *cdata, gex_Flags_t flags)
{
    (void)flags;
    struct pl_collective reduction;
    pl_collective_prepare(&reduction, PL_REDUCE_TO_ONE, tm, __func__);
    pl_operator_set(&reduction.op, type, element_size, op, function, cdata, __func__);
    set_buffers(&reduction, dst, set_root(&reduction, root), src, true,
                pl_operand_size(&reduction.op, count, __func__));
    return pl_collective_start(&reduction);
}

gex_Event_t gex_Coll_ReduceToAllNB(gex_TM_t tm, void *dst, const void *src, gex_DT_t type,
                                   size_t element_size, size_t count, gex_OP_t op,
                                   gex_Coll_ReduceFn_t function, void *cdata, gex_Flags_t flags)
{
    (void)flags;
    struct pl_collective reduction;
    pl_collective_prepare(&reduction, PL_REDUCE_TO_ALL, tm, __func__);
    pl_operator_set(&reduction.op, type, element_size, op, function, cdata, __func__);
    set_buffers(&reduction, dst, true, src, true, pl_operand_size(&reduction.op, count, __func__));
    return pl_collective_start(&reduction);
}

static gex_Event_t move(enum pl_kind kind, gex_TM_t tm, gex_Rank_t root, void *dst, const void *src,
                        size_t size, int sync, const char *call)
{
    struct pl_collective movement;
    pl_collective_prepare(&movement, kind, tm, call);
    bool is_root = set_root(&movement, root);
    set_buffers(&movement, dst, is_root || kind != PL_GATHER, src,
                is_root || (kind != PL_BROADCAST && kind != PL_SCATTER), size);
    movement.barrier_before = sync & GASNET_COLL_IN_ALLSYNC;
    movement.barrier_after = sync & GASNET_COLL_OUT_ALLSYNC;
    return pl_collective_start(&movement);
}

gex_Event_t gex_Coll_BroadcastNB(gex_TM_t tm, gex_Rank_t root, void *dst, const void *src,
                                 size_t size, gex_Flags_t flags)
{
    (void)flags;
    return move(PL_BROADCAST, tm, root, dst, src, size, 0, __func__);
}

gex_Event_t gasnet_coll_broadcast_nb(gex_TM_t team, void *dst, gasnet_image_t root, const void *src,
                                     size_t size, int flags)
{
    return move(PL_BROADCAST, team, root, dst, src, size, flags, "gasnet_coll_broadcast");
}

gex_Event_t gasnet_coll_scatter_nb(gex_TM_t team, void *dst, gasnet_image_t root, const void *src,
                                   size_t size, int flags)
{
    return move(PL_SCATTER, team, root, dst, src, size, flags, "gasnet_coll_scatter");
}

gex_Event_t gasnet_coll_gather_nb(gex_TM_t team, gasnet_image_t root, void *dst, const void *src,
                                  size_t size, int flags)
{
    return move(PL_GATHER, team, root, dst, src, size, flags, "gasnet_coll_gather");
}

gex_Event_t gasnet_coll_gather_all_nb(gex_TM_t team, void *dst, const void *src, size_t size,
                                      int flags)
{
    return move(PL_ALL_GATHER, team, 0, dst, src, size, flags, "gasnet_coll_gather_all");
}

gex_Event_t gasnet_coll_exchange_nb(gex_TM_t team, void *dst, const void *src, size_t size,
                                    int flags)
{
    return move(PL_ALL_TO_ALL, team, 0, dst, src, size, flags, "gasnet_coll_exchange");
}
