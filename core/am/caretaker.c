/* A thread that keeps accepted messages moving while the client computes. It runs no handlers.
 *
 * While the client polls, the caretaker only looks at a counter once a tick: watching the network
 * as well would make the kernel wake it for every packet. */
#include <pthread.h>

#include "am/send.h"
#include "am/wait.h"
#include "job/job.h"
#include "util/clock.h"

#define SHORTEST_TICK PL_MS
#define LONGEST_TICK (32 * PL_MS)

static pthread_once_t started = PTHREAD_ONCE_INIT;
static int bell;
static atomic_bool resting;

static struct pl_alarm tend(struct pl_link *link)
{
    struct pl_alarm alarm = {.fd = -1, .deadline = PL_NEVER};
    if (!link->conduit.tend && !pl_link_has_backlog(link))
        return alarm;
    pl_lock(link->lock);
    if (link->conduit.tend)
        alarm = link->conduit.tend();
    if (pl_flush_backlogs(link))
        alarm.deadline = 0;
    pl_unlock(link->lock);
    return alarm;
}

static void *look_after_links(void *unused)
{
    size_t polls_seen = 0, sends_seen = 0;
    uint64_t tick = SHORTEST_TICK;
    /* Ticks disturb the client, so sends quicken them only where a message may be held back. */
    bool holds_back = pl_network_link->conduit.flush != NULL;
    for (;;) {
        struct pl_alarm alarms[PL_COUNT(pl_links)];
        size_t polls = pl_poll_count, sends = pl_network_link->sent, tended = 0;
        bool busy = holds_back && sends != sends_seen;
        for (struct pl_link *link = pl_links; link < pl_links + pl_link_count; link++) {
            if (polls == polls_seen)
                alarms[tended++] = tend(link);
            busy |= pl_link_has_backlog(link);
        }
        polls_seen = polls;
        sends_seen = sends;

        /* A sender that just misses the flag is noticed after the first longer tick. */
        tick = busy ? SHORTEST_TICK : PL_MIN(2 * tick, LONGEST_TICK);
        resting = !busy;
        pl_network_link->rouses_caretaker = holds_back && !busy;
        pl_await_alarms(bell, alarms, tended, pl_now_ns() + tick);
    }
    return unused;
}

static void start(void)
{
    bell = pl_bell_create();
    pl_job_start_thread(look_after_links, NULL);
}

void pl_caretaker_start(void)
{
    pthread_once(&started, start);
}

void pl_caretaker_rouse(void)
{
    pl_caretaker_start();
    pl_network_link->rouses_caretaker = false;
    if (atomic_exchange(&resting, false))
        pl_bell_ring(bell);
}
