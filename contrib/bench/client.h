/* What the benchmarks share. They use only GASNet-EX, so any implementation can run them. */
#ifndef BENCH_CLIENT_H
#define BENCH_CLIENT_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <gasnetex.h>

#include <gasnet_coll.h>

#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { KIB = 1024, MIB = 1024 * KIB };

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

static inline double clock_ns(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static inline void barrier(void)
{
    gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
}

/* With a core for every rank, gives each up to "max" of its own, so that runs compare. */
static inline void pin_if_room(const cpu_set_t *allowed, int max)
{
    int share = CPU_COUNT(allowed) / (int)ranks;
    share = share < max ? share : max;
    cpu_set_t own;
    CPU_ZERO(&own);
    for (int cpu = 0, seen = 0; share && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, allowed) && seen++ / share == (int)me)
            CPU_SET(cpu, &own);
    if (share)
        sched_setaffinity(0, sizeof own, &own);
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
    pin_if_room(&allowed, cores);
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

/* Doubles the operation count until one run lasts YARDSTICK_SECONDS. */
static inline double time_of_one(void (*reset)(void), void (*run)(long), long first_count)
{
    const char *seconds = getenv("YARDSTICK_SECONDS");
    double min_ns = 1e9 * (seconds ? atof(seconds) : 0.1);
    for (long n = first_count;; n *= 2) {
        reset();
        barrier();
        double start = clock_ns(CLOCK_MONOTONIC);
        run(n);
        barrier();
        double elapsed = clock_ns(CLOCK_MONOTONIC) - start, agreed;
        gex_Event_Wait(gex_Coll_BroadcastNB(world, 0, &agreed, &elapsed, sizeof agreed, 0));
        if (agreed >= min_ns)
            return agreed / n;
    }
}

/* Prints "NAME VALUE", or "NAME/PARAMETER VALUE". */
static inline void report(const char *name, size_t parameter, double value)
{
    if (me == 0 && parameter)
        printf("%s/%zu %.2f\n", name, parameter, value);
    else if (me == 0)
        printf("%s %.2f\n", name, value);
    fflush(stdout);
}

/* No argument selects everything. */
static inline int selected(const char *name, int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], name) == 0)
            return 1;
    return argc == 1;
}

#endif
