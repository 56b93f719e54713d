/* Collectives. docs/interface.md describes them. */
#ifndef PLENUM_GASNET_COLL_H
#define PLENUM_GASNET_COLL_H

#include <gasnetex.h>

PLI_BEGIN_C

/* right[i] = left[i] (+) right[i], for count elements. It is as restricted as a handler. */
typedef void (*gex_Coll_ReduceFn_t)(const void *left, void *right, size_t count, const void *cdata);

gex_Event_t gex_Coll_BroadcastNB(gex_TM_t tm, gex_Rank_t root, void *dst, const void *src,
                                 size_t size, gex_Flags_t flags);
gex_Event_t gex_Coll_ReduceToOneNB(gex_TM_t tm, gex_Rank_t root, void *dst, const void *src,
                                   gex_DT_t type, size_t element_size, size_t count, gex_OP_t op,
                                   gex_Coll_ReduceFn_t function, void *cdata, gex_Flags_t flags);
gex_Event_t gex_Coll_ReduceToAllNB(gex_TM_t tm, void *dst, const void *src, gex_DT_t type,
                                   size_t element_size, size_t count, gex_OP_t op,
                                   gex_Coll_ReduceFn_t function, void *cdata, gex_Flags_t flags);

/* GASNet-1's collectives. Each rank is one image. */

typedef gex_TM_t gasnet_team_handle_t;
typedef gex_Event_t gasnet_coll_handle_t;
typedef gex_Rank_t gasnet_image_t;

gex_TM_t pli_first_team(void);
#define GASNET_TEAM_ALL pli_first_team()
#define GASNET_COLL_INVALID_HANDLE GEX_EVENT_INVALID

/* NOSYNC is served as MYSYNC, and ALLSYNC adds a barrier. */
#define GASNET_COLL_IN_NOSYNC (1 << 0)
#define GASNET_COLL_IN_MYSYNC (1 << 1)
#define GASNET_COLL_IN_ALLSYNC (1 << 2)
#define GASNET_COLL_OUT_NOSYNC (1 << 3)
#define GASNET_COLL_OUT_MYSYNC (1 << 4)
#define GASNET_COLL_OUT_ALLSYNC (1 << 5)
#define GASNET_COLL_SYNC_FLAG_MASK ((1 << 6) - 1)
#define GASNET_COLL_SINGLE (1 << 6)
#define GASNET_COLL_LOCAL (1 << 7)
#define GASNET_COLL_SRC_IN_SEGMENT (1 << 8)
#define GASNET_COLL_DST_IN_SEGMENT (1 << 9)

/* "size" is that of one rank's block. */
gex_Event_t gasnet_coll_broadcast_nb(gex_TM_t team, void *dst, gasnet_image_t root, const void *src,
                                     size_t size, int flags);
gex_Event_t gasnet_coll_scatter_nb(gex_TM_t team, void *dst, gasnet_image_t root, const void *src,
                                   size_t size, int flags);
gex_Event_t gasnet_coll_gather_nb(gex_TM_t team, gasnet_image_t root, void *dst, const void *src,
                                  size_t size, int flags);
gex_Event_t gasnet_coll_gather_all_nb(gex_TM_t team, void *dst, const void *src, size_t size,
                                      int flags);
gex_Event_t gasnet_coll_exchange_nb(gex_TM_t team, void *dst, const void *src, size_t size,
                                    int flags);

/* The M forms take lists of addresses: one for each rank with GASNET_COLL_SINGLE, else just one. */
PLI_INLINE void *pli_my_image(gex_TM_t team, void *const *list, int flags)
{
    return list[flags & GASNET_COLL_SINGLE ? gex_TM_QueryRank(team) : 0];
}

PLI_INLINE gex_Event_t gasnet_coll_broadcastM_nb(gex_TM_t team, void *const *dsts,
                                                 gasnet_image_t root, const void *src, size_t size,
                                                 int flags)
{
    return gasnet_coll_broadcast_nb(team, pli_my_image(team, dsts, flags), root, src, size, flags);
}

PLI_INLINE gex_Event_t gasnet_coll_scatterM_nb(gex_TM_t team, void *const *dsts,
                                               gasnet_image_t root, const void *src, size_t size,
                                               int flags)
{
    return gasnet_coll_scatter_nb(team, pli_my_image(team, dsts, flags), root, src, size, flags);
}

PLI_INLINE gex_Event_t gasnet_coll_gatherM_nb(gex_TM_t team, gasnet_image_t root, void *dst,
                                              void *const *srcs, size_t size, int flags)
{
    return gasnet_coll_gather_nb(team, root, dst, pli_my_image(team, srcs, flags), size, flags);
}

PLI_INLINE gex_Event_t gasnet_coll_gather_allM_nb(gex_TM_t team, void *const *dsts,
                                                  void *const *srcs, size_t size, int flags)
{
    return gasnet_coll_gather_all_nb(team, pli_my_image(team, dsts, flags),
                                     pli_my_image(team, srcs, flags), size, flags);
}

PLI_INLINE gex_Event_t gasnet_coll_exchangeM_nb(gex_TM_t team, void *const *dsts, void *const *srcs,
                                                size_t size, int flags)
{
    return gasnet_coll_exchange_nb(team, pli_my_image(team, dsts, flags),
                                   pli_my_image(team, srcs, flags), size, flags);
}

#define gasnet_coll_wait_sync(handle) gex_Event_Wait(handle)
#define gasnet_coll_try_sync(handle) (gasnet_AMPoll(), gex_Event_Test(handle))
#define gasnet_coll_wait_sync_all(handles, n) gex_Event_WaitAll(handles, n, 0)
#define gasnet_coll_wait_sync_some(handles, n) gex_Event_WaitSome(handles, n, 0)
#define gasnet_coll_try_sync_all(handles, n) (gasnet_AMPoll(), gex_Event_TestAll(handles, n, 0))
#define gasnet_coll_try_sync_some(handles, n) (gasnet_AMPoll(), gex_Event_TestSome(handles, n, 0))

#define gasnet_coll_broadcast(...) gex_Event_Wait(gasnet_coll_broadcast_nb(__VA_ARGS__))
#define gasnet_coll_scatter(...) gex_Event_Wait(gasnet_coll_scatter_nb(__VA_ARGS__))
#define gasnet_coll_gather(...) gex_Event_Wait(gasnet_coll_gather_nb(__VA_ARGS__))
#define gasnet_coll_gather_all(...) gex_Event_Wait(gasnet_coll_gather_all_nb(__VA_ARGS__))
#define gasnet_coll_exchange(...) gex_Event_Wait(gasnet_coll_exchange_nb(__VA_ARGS__))
#define gasnet_coll_broadcastM(...) gex_Event_Wait(gasnet_coll_broadcastM_nb(__VA_ARGS__))
#define gasnet_coll_scatterM(...) gex_Event_Wait(gasnet_coll_scatterM_nb(__VA_ARGS__))
#define gasnet_coll_gatherM(...) gex_Event_Wait(gasnet_coll_gatherM_nb(__VA_ARGS__))
#define gasnet_coll_gather_allM(...) gex_Event_Wait(gasnet_coll_gather_allM_nb(__VA_ARGS__))
#define gasnet_coll_exchangeM(...) gex_Event_Wait(gasnet_coll_exchangeM_nb(__VA_ARGS__))

void gasnet_coll_barrier_notify(gex_TM_t team, int id, int flags);
int gasnet_coll_barrier_wait(gex_TM_t team, int id, int flags);
int gasnet_coll_barrier_try(gex_TM_t team, int id, int flags);
int gasnet_coll_barrier(gex_TM_t team, int id, int flags);
int gasnet_coll_barrier_result(gex_TM_t team, int *id);

#define gasnet_coll_team_size(team) gex_TM_QuerySize(team)
#define gasnet_coll_team_rank2node(team, rank) gex_TM_TranslateRankToJobrank(team, rank)
#define gasnet_coll_team_node2rank(team, node) gex_TM_TranslateJobrankToRank(team, node)

PLI_INLINE gex_TM_t gasnet_coll_team_split(gex_TM_t parent, gex_Rank_t color, gex_Rank_t key,
                                           const void *unused_scratch)
{
    gex_TM_t team;
    (void)unused_scratch;
    gex_TM_Split(&team, parent, (int)color, (int)key, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    return team;
}

/* Plenum has no autotuner, so there is nothing to load or dump. */
#define gasnet_coll_loadTuningState(file, team) ((void)(file), (void)(team))
#define gasnet_coll_dumpTuningState(file, team) ((void)(file), (void)(team))
#define gasnet_coll_dumpProfile(file, team) ((void)(file), (void)(team))

PLI_END_C

#endif
