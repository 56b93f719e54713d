/* The blocking poll. Each thread remembers two counts, so that nothing is missed which happens
 * between its look at its own state and its call. */
#include <plenum/signal.h>

#include <math.h>

#include "am/progress.h"
#include "job/fatal.h"
#include "util/clock.h"

static atomic_size_t wakes;
static _Thread_local size_t wakes_seen, arrivals_seen;

void plenum_poll_wake(void)
{
    wakes++;
    pl_wake_threads();
}

static int take_news(void)
{
    int news = 0;
    if (wakes != wakes_seen) {
        wakes_seen = wakes;
        news |= PLENUM_POLL_WOKEN;
    }
    if (pl_arrival_count() != arrivals_seen) {
        pl_lock(PL_PROGRESS_LOCK); /* makes the work of their handlers visible */
        arrivals_seen = pl_arrival_count();
        pl_unlock(PL_PROGRESS_LOCK);
        news |= PLENUM_POLL_ARRIVED;
    }
    return news;
}

int plenum_poll_wait(double seconds)
{
    const double century = 3.2e9;
    pl_check_may_block(__func__);
    if (isnan(seconds))
        pl_fatal("%s: the time limit is not a number. Give seconds, or -1 for none.", __func__);
    const uint64_t start = pl_now_ns();
    const uint64_t limit = seconds < 0 || seconds > century ? PL_NEVER : (uint64_t)(seconds * 1e9);
    for (uint64_t idle = 0;; idle = pl_now_ns() - start) {
        pl_poll();
        int news = take_news();
        if (news || idle >= limit)
            return news;
        pl_doze(idle, limit - idle);
    }
}
