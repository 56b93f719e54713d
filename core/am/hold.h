/* Back-pressure. While too many replies wait for a peer, its requests are held back, since each
 * could add another. The first one held also pauses the peer, which bounds how many more come.
 *
 * Once the budget for replies is spent, any reply that waits is too many, and a request whose
 * handler has queued bulky replies before is held from any other rank. Other traffic goes on. */
#ifndef PL_HOLD_H
#define PL_HOLD_H

#include "am/budget.h"
#include "am/message.h"
#include "am/worker.h"

PL_INLINE bool pl_may_hold_back(const struct pl_worker *worker)
{
    return pl_unlikely(atomic_load_explicit(&worker->holding, memory_order_relaxed)) ||
           pl_unlikely(pl_budget_is_spent(PL_WAITING_REPLIES));
}

/* Its handler has just queued more than PL_SMALL_CHANGE. */
void pl_note_bulky_reply(const struct pl_header *request);

/* These need the worker's serving lock. */

/* Returns whether it took a copy of the message, to be released later. */
PL_COLD bool pl_hold_back(struct pl_worker *worker, const struct pl_arrival *message);

typedef bool pl_held_handler(struct pl_worker *worker, const struct pl_arrival *request);

/* Offers "handle" each held request that need wait no longer, until it declines one.
 * Returns whether it took any. */
bool pl_release_holds(struct pl_worker *worker, pl_held_handler *handle);

#endif
