/* Errors. A message names the cause, the value and the remedy; the rank and host are added. */
#ifndef PL_UTIL_FATAL_H
#define PL_UTIL_FATAL_H

#include "util/base.h"
#include <gasnet_config.h>
#include <stdlib.h>

/* Ends the whole job with a failing status. Works before the job has started, too. */
_Noreturn PL_COLD void pl_fatal(const char *format, ...) PL_PRINTF(1, 2);

/* The same for a fault that many ranks are likely to meet together: it is printed once. */
_Noreturn PL_COLD void pl_fatal_once(const char *format, ...) PL_PRINTF(1, 2);

PL_COLD void pl_warn(const char *format, ...) PL_PRINTF(1, 2);

/* These end the job if memory runs out. pl_calloc is for arrays, and zeroes them. */
void *pl_malloc(size_t size) __attribute__((malloc, returns_nonnull));
void *pl_calloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *pl_realloc(void *memory, size_t size) __attribute__((returns_nonnull));

/* Flushes the streams, and ends this process alone, without its exit handlers. */
_Noreturn void pl_exit_now(int status);

/* Zeroed memory that shares no cache line with any other. The byte before it leads to its block. */
static inline void *pl_alloc_unshared(size_t size)
{
    unsigned char *block = pl_calloc(1, pl_round_up(size, PL_NO_SHARING) + PL_NO_SHARING);
    unsigned char *memory = block + (PL_NO_SHARING - (uintptr_t)block % PL_NO_SHARING);
    memory[-1] = (unsigned char)(memory - block);
    return memory;
}

static inline void pl_free_unshared(void *memory)
{
    unsigned char *bytes = memory;
    if (bytes)
        free(bytes - bytes[-1]);
}

/* An internal invariant, checked after --enable-debug. */
#ifdef GASNET_DEBUG
#define pl_assert(condition) \
    ((condition) ? (void)0   \
                 : pl_fatal("%s:%d: assertion failed: %s", __FILE__, __LINE__, #condition))
#else
#define pl_assert(condition) ((void)sizeof(!(condition)))
#endif

/* The rest is for core/job, which makes one rank's failure the whole job's. */

/* Ends the job, or returns if this process has none. is_own is false for pl_fatal_once. */
extern void (*pl_failure_hook)(const char *text, bool is_own);

/* Without a job: what this thread does between a failure's message and its exit. */
void pl_on_early_failure(void (*action)(void));

/* Without a job: how long a process stays after a failure's message, in nanoseconds. */
extern uint64_t pl_early_failure_linger;

/* Who messages say is speaking. They name nobody while the host is null. */
extern struct pl_speaker {
    pl_rank rank;
    const char *host;
} pl_speaker;

#endif
