/* What the benchmarks share. They use only GASNet-EX, so any implementation can run them. */
#ifndef BENCH_CLIENT_H
#define BENCH_CLIENT_H

#include "slices.h"

#include <gasnetex.h>

#include <gasnet_coll.h>

#include <stdint.h>

static gex_TM_t world;
static gex_Rank_t me, ranks;
static char *mine, **base_of;

#define CHECK(condition)                                                               \
    do {                                                                               \
        if (!(condition)) {                                                            \
            fprintf(stderr, "rank %u: %s: wrong result: %s\n", (unsigned)me, __func__, \
                    #condition);                                                       \
            gasnet_exit(1);                                                            \
        }                                                                              \
    } while (0)

#define HANDLER(index, fn, kind, args)                  \
    {                                                   \
        index, (gex_AM_Fn_t)(fn), kind, args, NULL, #fn \
    }

static inline void barrier(void)
{
    gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
}

static inline double from_rank_0(double value)
{
    double agreed;
    gex_Event_Wait(gex_Coll_BroadcastNB(world, 0, &agreed, &value, sizeof agreed, 0));
    return agreed;
}

static inline void join_job(int *argc, char ***argv, gex_AM_Entry_t *handlers, size_t count,
                            size_t segment_size, int cores)
{
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_Segment_t segment;
    cpu_set_t allowed;

    sched_getaffinity(0, sizeof allowed, &allowed);
    CHECK(gex_Client_Init(&client, &endpoint, &world, "YARDSTICK", argc, argv, 0) == GASNET_OK);
    me = gex_TM_QueryRank(world);
    ranks = gex_TM_QuerySize(world);
    CHECK(ranks >= 2);
    pin_if_room(&allowed, (int)me, (int)ranks, cores);
    CHECK(gex_Segment_Attach(&segment, world, segment_size) == GASNET_OK);
    CHECK(gex_EP_RegisterHandlers(endpoint, handlers, count) == GASNET_OK);
    base_of = calloc(ranks, sizeof *base_of);
#if GASNET_SEGMENT_EVERYTHING
    mine = aligned_alloc(GASNET_PAGESIZE, segment_size);
    for (gex_Rank_t r = 0; r < ranks; r++)
        gex_Event_Wait(gex_Coll_BroadcastNB(world, r, &base_of[r], &mine, sizeof mine, 0));
#else
    mine = gex_Segment_QueryAddr(segment);
    for (gex_Rank_t r = 0; r < ranks; r++)
        gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, r, (void **)&base_of[r], NULL, NULL, 0));
#endif
    barrier();
}

static inline double measure(struct work work)
{
    return time_slices((struct party){(int)me, barrier, from_rank_0}, work);
}

/* For a figure that is no slice's time. Prints "NAME VALUE", or "NAME/PARAMETER VALUE". */
static inline void report(const char *name, size_t parameter, double value)
{
    if (me == 0 && parameter)
        printf("%s/%zu %.2f\n", name, parameter, value);
    else if (me == 0)
        printf("%s %.2f\n", name, value);
    fflush(stdout);
}

#endif
