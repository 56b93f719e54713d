/* The process's budget for traffic that waits in memory, PLENUM_BUFFER_BUDGET.
 *
 * Each account has a third of it, since one that waited for another could deadlock. An account is
 * checked before a message is accepted and charged afterwards, so the last message may overdraw. */
#ifndef PL_BUDGET_H
#define PL_BUDGET_H

#include <stdatomic.h>

#include "util/base.h"

enum pl_account {
    PL_WAITING_REQUESTS, /* for room in a conduit, as are the next */
    PL_WAITING_REPLIES,
    PL_WAITING_ARRIVALS, /* for the client to take them */
    PL_ACCOUNTS
};

/* So much may wait for each peer whatever the budget says, so that small traffic never stops. */
enum { PL_SMALL_CHANGE = 4096 };

extern struct pl_budget {
    _Alignas(PL_NO_SHARING) _Atomic int64_t room[PL_ACCOUNTS];
    atomic_uint reopenings[PL_ACCOUNTS]; /* how often it has had room again, if only briefly */
} pl_budget;

void pl_budget_start(void);

/* Negative if it is overdrawn. */
PL_INLINE int64_t pl_budget_room(enum pl_account account)
{
    return atomic_load_explicit(&pl_budget.room[account], memory_order_relaxed);
}

PL_INLINE bool pl_budget_is_spent(enum pl_account account)
{
    return pl_budget_room(account) <= 0;
}

static inline void pl_budget_charge(enum pl_account account, size_t bytes)
{
    atomic_fetch_sub_explicit(&pl_budget.room[account], (int64_t)bytes, memory_order_relaxed);
}

/* It wakes nobody: a wait for room is "unannounced" (wait.h). */
static inline void pl_budget_refund(enum pl_account account, size_t bytes)
{
    int64_t before =
        atomic_fetch_add_explicit(&pl_budget.room[account], (int64_t)bytes, memory_order_relaxed);
    if (before <= 0 && before + (int64_t)bytes > 0)
        pl_budget.reopenings[account]++;
}

#endif
