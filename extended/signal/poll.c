/* The blocking poll. Each thread remembers two counts, so that nothing is missed which happens
 * between its look at its own state and its call. */
#include <plenum/signal.h>

#include <math.h>
#include <pthread.h>

#include "core.h"
#include "section/section.h"
#include "util/clock.h"

static atomic_size_t wakes;
/* A callback must not use up the news of the code that it has interrupted. */
static _Thread_local struct seen {
    size_t wakes, arrivals;
} seen_by_thread, seen_by_callbacks;

void plenum_poll_wake(void)
{
    wakes++;
    pl_wake_threads();
}

static int take_news(void)
{
    struct seen *seen = pl_in_callback() ? &seen_by_callbacks : &seen_by_thread;
    int news = 0;
    if (wakes != seen->wakes) {
        seen->wakes = wakes;
        news |= PLENUM_POLL_WOKEN;
    }
    size_t arrivals = pl_arrival_count();
    if (arrivals != seen->arrivals) {
        seen->arrivals = arrivals;
        news |= PLENUM_POLL_ARRIVED;
    }
    return news;
}

void plenum_poll_standby(void)
{
    pl_check_may_block(__func__);
    if (gex_System_QueryMaxThreads() == 1)
        pl_fatal("%s: a thread can stand by only beside others. Link with the PAR library.",
                 __func__);
    pl_stand_by();
}

int plenum_poll_wait(double seconds)
{
    const double century = 3.2e9;
    pl_check_may_block(__func__);
    if (isnan(seconds))
        pl_fatal("%s: the time limit is not a number. Give seconds, or -1 for none.", __func__);
    pthread_testcancel();
    struct pl_wait wait = {.sleeps_soon = true, .cancellable = true};
    bool limited = seconds >= 0 && seconds <= century;
    wait.deadline = limited ? pl_now_ns() + (uint64_t)(seconds * 1e9) : PL_NEVER;
    for (pl_poll();; pl_wait_step(&wait)) {
        int news = take_news();
        if (news || pl_now_ns() >= wait.deadline)
            return news;
    }
}
