/* How teams and sections keep to the budget for arrivals (am/budget.h).
 *
 * A receiver cannot refuse a message, so it is the senders that count what may be waiting there,
 * against an allowance. Teams and sections each have half of the account to allow. A receiver
 * counts too, and warns those whose data it has to keep while the account is spent. A warning takes
 * up the sender's whole allowance, until that data has been used. */
#ifndef PL_ALLOWANCE_H
#define PL_ALLOWANCE_H

#include "core.h"

/* An object's memory is counted in whole grains, so small traffic writes to no shared counter and
 * never waits for the budget. */
enum { PL_GRAIN = 16 * 1024 };

PL_INLINE size_t pl_whole_grains(size_t bytes)
{
    return bytes - bytes % PL_GRAIN;
}

/* During start-up. A part for each other rank, but so few parts that one sender keeps its speed. */
static inline int64_t pl_allowance(pl_rank most_parts)
{
    pl_rank parts = pl_job.size > 1 ? PL_MIN(pl_job.size - 1, most_parts) : 1;
    return pl_budget_room(PL_WAITING_ARRIVALS) / 2 / parts;
}

/* What waits in one object has changed. */
PL_INLINE void pl_count_arrivals(size_t before, size_t after)
{
    if (pl_likely(before / PL_GRAIN == after / PL_GRAIN))
        return;
    if (after > before)
        pl_budget_charge(PL_WAITING_ARRIVALS, pl_whole_grains(after) - pl_whole_grains(before));
    else
        pl_budget_refund(PL_WAITING_ARRIVALS, pl_whole_grains(before) - pl_whole_grains(after));
}

#endif
