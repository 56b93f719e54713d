/* Completion counters: how many parts of an operation, or of several, are in flight. */
#ifndef PL_COUNTER_H
#define PL_COUNTER_H

#include <stdatomic.h>

#include "util/base.h"

struct pl_counter {
    size_t started; /* belongs to the thread that starts them */
    atomic_size_t finished;
};

static inline bool pl_counter_done(const struct pl_counter *counter)
{
    return atomic_load_explicit(&counter->finished, memory_order_acquire) == counter->started;
}

/* From any thread. The counter may be freed as soon as it is done. */
static inline void pl_counter_finish(struct pl_counter *counter, size_t parts)
{
    atomic_fetch_add_explicit(&counter->finished, parts, memory_order_release);
}

/* For a statistic with one writer at a time, which saves the atomic addition. */
PL_INLINE void pl_count_up(atomic_size_t *count, size_t by)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + by,
                          memory_order_release);
}

#endif
