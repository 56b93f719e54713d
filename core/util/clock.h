/* The clock of the library's own time-outs. */
#ifndef PL_CLOCK_H
#define PL_CLOCK_H

#include <errno.h>
#include <stdint.h>
#include <time.h>

#define PL_US UINT64_C(1000)
#define PL_MS UINT64_C(1000000)
#define PL_SECOND UINT64_C(1000000000)
#define PL_NEVER UINT64_MAX

/* Ample for a store to become visible. A sleeper waits it out, so wakers need no fence. */
#define PL_STORE_DRAIN_TIME (50 * PL_US)

static inline uint64_t pl_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * PL_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec pl_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / PL_SECOND), .tv_nsec = (long)(ns % PL_SECOND)};
}

/* Safe in a signal handler. */
static inline void pl_nap(uint64_t ns)
{
    struct timespec left = pl_timespec(ns);
    while (nanosleep(&left, &left) && errno == EINTR) {
    }
}

#endif
