/* How every benchmark here takes a time, whichever library it runs on.
 *
 * Two cores are near when they share a cache, and far when they do not, and every timing follows.
 * A virtual machine's cores move between the two whenever the host reschedules them. So work is
 * timed in short slices, each between two probes of the distance, and compare.py sets side by side
 * only slices that saw the same. */
#ifndef BENCH_SLICES_H
#define BENCH_SLICES_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { KIB = 1024, MIB = 1024 * KIB, SLICES = 4 };

static inline double clock_ns(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

/* Null unless YARDSTICK_PROBE names a zeroed file of 4 KiB. */
static inline long *probe_page(void)
{
    static long *page;
    const char *path = getenv("YARDSTICK_PROBE");
    if (path && !page)
        page = mmap(NULL, 4 * KIB, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
    if (page == MAP_FAILED) {
        fprintf(stderr, "cannot map YARDSTICK_PROBE, %s\n", path);
        exit(1);
    }
    return page;
}

/* The round trip of a cache line between ranks 0 and 1, which call it together. Returns 0 without
 * a probe, or if the other does not come. */
static inline double distance_ns(int rank)
{
    enum { BATCHES = 8, TRIPS = 100, APART = 32, PATIENCE_NS = 200000000 };
    static long calls;
    long *page = rank < 2 ? probe_page() : NULL;
    if (!page)
        return 0;
    long *own = &page[rank ? APART : 0], *other = &page[rank ? 0 : APART];
    long count = calls++ * BATCHES * TRIPS;
    double best = PATIENCE_NS;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = clock_ns(CLOCK_MONOTONIC);
        for (int trip = 0; trip < TRIPS; trip++) {
            count++;
            if (rank == 0)
                __atomic_store_n(own, count, __ATOMIC_RELEASE);
            for (long spins = 1; __atomic_load_n(other, __ATOMIC_ACQUIRE) < count; spins++)
                if (spins % 100000 == 0 && clock_ns(CLOCK_MONOTONIC) - start > PATIENCE_NS)
                    return 0;
            if (rank == 1)
                __atomic_store_n(own, count, __ATOMIC_RELEASE);
        }
        double took = (clock_ns(CLOCK_MONOTONIC) - start) / TRIPS;
        best = took < best ? took : best;
    }
    return best;
}

/* What timing needs from a library. */
struct party {
    int rank;
    void (*barrier)(void);
    double (*broadcast)(double from_rank_0);
};

struct work {
    const char *name;
    void (*run)(long operations); /* on every rank; a barrier follows it */
    long first_count;
    void (*reset)(void), (*check)(void); /* optional, and untimed: before and after each run */
};

/* Doubles the operation count until a run lasts YARDSTICK_SECONDS. Rank 0 then prints
 * "NAME NANOSECONDS BEFORE AFTER" for each slice: the time of one operation, and the distances.
 * Returns the last slice's time. */
static inline double time_slices(struct party party, struct work work)
{
    const char *seconds = getenv("YARDSTICK_SECONDS");
    double min_ns = 1e9 * (seconds ? atof(seconds) : 0.02), elapsed = 0;
    long n = work.first_count;
    for (int slices = 0; slices < SLICES;) {
        if (work.reset)
            work.reset();
        party.barrier();
        double before = distance_ns(party.rank);
        party.barrier();
        double start = clock_ns(CLOCK_MONOTONIC);
        work.run(n);
        party.barrier();
        elapsed = clock_ns(CLOCK_MONOTONIC) - start;
        double after = distance_ns(party.rank);
        elapsed = party.broadcast(elapsed);
        /* A far shorter run shows that a hiccup has ended the doubling early. */
        if (elapsed < (slices ? min_ns / 8 : min_ns)) {
            n *= 2;
            continue;
        }
        if (work.check)
            work.check();
        if (party.rank == 0)
            printf("%s %.2f %.0f %.0f\n", work.name, elapsed / n, before, after);
        fflush(stdout);
        slices++;
    }
    return elapsed / n;
}

/* With a core for every rank, gives each up to "max" of its own, so that runs compare. */
static inline void pin_if_room(const cpu_set_t *allowed, int rank, int size, int max)
{
    int share = CPU_COUNT(allowed) / size;
    share = share < max ? share : max;
    cpu_set_t own;
    CPU_ZERO(&own);
    for (int cpu = 0, seen = 0; share && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, allowed) && seen++ / share == rank)
            CPU_SET(cpu, &own);
    if (share)
        sched_setaffinity(0, sizeof own, &own);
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
