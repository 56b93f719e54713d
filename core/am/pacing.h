/* A reader that keeps up with a flood takes each line from under its writer, and both then pay a
 * cache miss a message. So while messages come thick through shared memory and the worker sends
 * none, its polls look for new ones only every few microseconds, a delay that is short beside the
 * flood so far. */
#ifndef PL_PACING_H
#define PL_PACING_H

#include <stdatomic.h>

#include "job/job.h"
#include "util/clock.h"

/* Written under the serving lock. */
struct pl_pacing {
    _Atomic uint64_t next_look; /* or 0 */
    atomic_size_t sent;         /* the link's count at the last look */
    size_t streak;              /* messages read since that changed */
    size_t streak_when_timed;
    uint64_t timed_at;
};

/* Since the last look. */
PL_INLINE bool pl_has_sent(const struct pl_pacing *pacing, const atomic_size_t *sent)
{
    return atomic_load_explicit(&pacing->sent, memory_order_relaxed) !=
           atomic_load_explicit(sent, memory_order_relaxed);
}

PL_INLINE bool pl_pacing_defers(const struct pl_pacing *pacing, const atomic_size_t *sent)
{
    uint64_t until = atomic_load_explicit(&pacing->next_look, memory_order_relaxed);
    return pl_unlikely(until) && !pl_has_sent(pacing, sent) && pl_now_ns() < until;
}

/* After a look that has found so many messages. */
PL_INLINE void pl_pacing_note(struct pl_pacing *pacing, size_t sent, size_t count, bool caught_up)
{
    enum { MESSAGES = 32, INTERVAL_NS = 250, DELAY_NS_A_MESSAGE = 4, LONGEST_DELAY_NS = 6000 };
    uint64_t until = 0;
    if (sent != atomic_load_explicit(&pacing->sent, memory_order_relaxed)) {
        atomic_store_explicit(&pacing->sent, sent, memory_order_relaxed);
        pacing->streak = pacing->streak_when_timed = 0;
    } else if (count && (pacing->streak += count) > MESSAGES && caught_up &&
               !pl_job.oversubscribed) {
        uint64_t now = pl_now_ns();
        if (now - pacing->timed_at < (pacing->streak - pacing->streak_when_timed) * INTERVAL_NS)
            until = now + PL_MIN(pacing->streak * DELAY_NS_A_MESSAGE, LONGEST_DELAY_NS);
        pacing->timed_at = now;
        pacing->streak_when_timed = pacing->streak;
    }
    atomic_store_explicit(&pacing->next_look, until, memory_order_relaxed);
}

#endif
