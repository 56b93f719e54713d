/* Sleeping until something happens, and waking those who do. */
#ifndef PL_SLEEP_H
#define PL_SLEEP_H

#include <stdatomic.h>

#include "conduit.h"

/* Ends a neighbour's sleep after a direct store that it may be waiting for. Costs one load while
 * the neighbour is awake. */
void pl_wake(pl_rank neighbour);

extern atomic_bool pl_wake_wanted;
PL_COLD void pl_wake_sleepers(void);

/* The same for this process's other threads. */
PL_INLINE void pl_wake_threads(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (pl_unlikely(atomic_load_explicit(&pl_wake_wanted, memory_order_relaxed)))
        pl_wake_sleepers();
}

/* The rest is for core. */

void pl_sleep_start(void);

/* Sleeps until a message comes or a thread wakes it: for about the nap at most, and never past the
 * deadline. Either may be PL_NEVER. The caller tests its condition between any two calls.
 * Returns whether a conduit's descriptor has woken this thread. */
bool pl_sleep(uint64_t nap_ns, uint64_t deadline);

#endif
