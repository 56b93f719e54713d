/* Just enough of core to run many ranks in one thread, over a network that a seed drives. */
#ifndef PL_FAKE_CORE_H
#define PL_FAKE_CORE_H

#include "core.h"

extern struct fake {
    uint64_t random;
    size_t piece_size;
    unsigned refusals_in_16;
    unsigned workers; /* each message goes through any of them, and may overtake the others' */
    size_t messages, bytes; /* ever sent */
    size_t queued_bytes;    /* of those, with PL_QUEUE */
    bool has_backlog;
} fake;

enum { FAKE_ACCOUNT = 32 << 20 };

/* Starts the actors and streams too. */
void fake_start(pl_rank ranks);
void fake_set_budget(int64_t requests, int64_t arrivals);

uint64_t fake_below(uint64_t bound);

/* Delivers some messages to some ranks, and runs the hooks. Returns whether anything is left to
 * deliver or got anywhere. */
bool fake_progress(void);

#endif
