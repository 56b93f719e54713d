/* The network's own puts, gets and atomics, and the counters that show when operations are done. */
#ifndef PL_ONESIDED_H
#define PL_ONESIDED_H

#include <stdatomic.h>

#include "am/am.h"

/* Operations in flight. Each side has one writer at a time, so neither needs an atomic update:
 * "started" belongs to the thread that starts them, "finished" to the progress lock. */
struct pl_counter {
    size_t started;
    atomic_size_t finished;
};

static inline bool pl_counter_done(const struct pl_counter *counter)
{
    return atomic_load_explicit(&counter->finished, memory_order_acquire) == counter->started;
}

/* Under the progress lock. The counter may be freed as soon as it is done. */
static inline void pl_counter_finish(struct pl_counter *counter, size_t count)
{
    size_t finished = atomic_load_explicit(&counter->finished, memory_order_relaxed);
    atomic_store_explicit(&counter->finished, finished + count, memory_order_release);
}

/* Up to this size, copying a put's source is quicker than waiting until the network has read it. */
enum { PL_COPY_PUTS_UP_TO = 32 << 10 };

/* What the network offers; all false without one, and under PLENUM_REFERENCE. */
bool pl_network_one_sided(void);
bool pl_network_atomics(void);

/* Each starts the whole operation, with a struct pl_counter or null as its cookie, and returns
 * true. With PL_REFUSE, it returns false instead if it cannot even begin. PL_QUEUE is not allowed.
 */
bool pl_network_put(struct pl_transfer transfer, enum pl_when_full when_full);
bool pl_network_get(struct pl_transfer transfer, enum pl_when_full when_full);
bool pl_network_atomic(const struct pl_atomic *atomic, enum pl_when_full when_full);

#endif
