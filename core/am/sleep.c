/* An event count: a waker advances it, and a sleeper sleeps only while it equals its ticket. One
 * sleeper at a time, the lookout, sleeps on the conduits' alarms instead, on behalf of all.
 *
 * A waker pays no fence between its store and its look at pl_wake_wanted. So a sleeper that takes a
 * new ticket first naps while any such store drains, and has its caller test the condition again.
 * The flag stays set until a waker clears it, which makes the next sleep on that ticket safe. */
#include "am/sleep.h"

#include <limits.h>

#include "am/thread.h"
#include "am/worker.h"
#include "util/cancel.h"
#include "util/futex.h"

/* For what no alarm will announce. */
#define BLIND_NAP (500 * PL_US)

enum { HAS_LOOKOUT = 1, ONE_WAKE_UP = 2 };

atomic_bool pl_wake_wanted;

static atomic_uint wake_ups = ONE_WAKE_UP, sleepers;
static _Thread_local unsigned ticket;
static int lookout_bell;

void pl_sleep_start(void)
{
    lookout_bell = pl_bell_create();
}

void pl_wake(pl_rank neighbour)
{
    pl_transports[PL_SHARED_MEMORY].conduit->wake(neighbour);
}

void pl_wake_sleepers(void)
{
    if (!atomic_exchange(&pl_wake_wanted, false))
        return;
    bool has_lookout = atomic_fetch_add(&wake_ups, ONE_WAKE_UP) & HAS_LOOKOUT;
    if (sleepers)
        pl_futex_wake(&wake_ups, INT_MAX);
    if (has_lookout)
        pl_bell_ring(lookout_bell);
}

/* Arming takes the channel lock, which would cost a worker's own thread its bias. */
static bool is_anothers(const struct pl_worker *worker, uint64_t now)
{
    return pl_is_being_served(worker) ||
           (worker != pl_polled_worker() &&
            now < atomic_load_explicit(&worker->attended_until, memory_order_relaxed));
}

static enum pl_ring look_out(uint64_t deadline)
{
    PL_NO_CANCELLATION;
    struct pl_alarm alarms[PL_MAX_ALARMS];
    size_t count = 0;
    uint64_t now = pl_now_ns(), armed = 0;
    bool blind = false;
    PL_FOR_EACH_INDEX (index, pl_workers_in_use()) {
        struct pl_worker *worker = pl_workers[index];
        if (!worker || is_anothers(worker, now)) {
            blind = true;
            continue;
        }
        armed |= UINT64_C(1) << index;
        pl_lock_channels(worker);
        worker->armed = true;
        for (struct pl_link *link = worker->links; link < worker->links + pl_transport_count;
             link++)
            if (link->ops.arm)
                alarms[count++] = link->ops.arm(link->channel);
            else
                blind = true;
        blind |= pl_chores(worker) != 0;
        pl_unlock_channels(worker);
    }
    enum pl_ring rang = pl_await_alarms(lookout_bell, alarms, count,
                                        blind ? PL_MIN(deadline, now + BLIND_NAP) : deadline);
    PL_FOR_EACH_INDEX (index, armed) {
        struct pl_worker *worker = pl_workers[index];
        pl_lock_channels(worker);
        worker->armed = false;
        for (struct pl_link *link = worker->links; link < worker->links + pl_transport_count;
             link++)
            if (link->ops.disarm)
                link->ops.disarm(link->channel);
        pl_unlock_channels(worker);
    }
    return rang;
}

bool pl_sleep(uint64_t nap_ns, uint64_t deadline)
{
    /* However many threads sleep, together they wake only so often. */
    enum { SLEEPERS_PER_NAP = 8 };
    unsigned company = sleepers++, seen = wake_ups;
    if ((seen & ~HAS_LOOKOUT) != ticket) {
        ticket = seen & ~HAS_LOOKOUT;
        pl_wake_wanted = true;
        nap_ns = PL_MIN(nap_ns, PL_STORE_DRAIN_TIME);
    }
    uint64_t now = pl_now_ns(), alone = deadline;
    if (nap_ns != PL_NEVER) {
        alone = PL_MIN(deadline, now + nap_ns);
        deadline = PL_MIN(deadline, now + nap_ns * (1 + company / SLEEPERS_PER_NAP));
    }

    enum pl_ring rang = PL_NONE_RANG;
    for (; (seen & ~HAS_LOOKOUT) == ticket; seen = wake_ups, now = pl_now_ns()) {
        if (seen & HAS_LOOKOUT) {
            if (now >= deadline)
                break;
            struct timespec limit = pl_timespec(deadline - now);
            pl_futex_wait(&wake_ups, seen, deadline == PL_NEVER ? NULL : &limit);
        } else if (atomic_compare_exchange_strong(&wake_ups, &seen, seen | HAS_LOOKOUT)) {
            rang = look_out(alone);
            wake_ups -= HAS_LOOKOUT;
            /* An alarm may be for any of them. Otherwise one becomes the lookout. */
            if (rang != PL_NONE_RANG)
                pl_wake_sleepers();
            else if (sleepers > 1)
                pl_futex_wake(&wake_ups, 1);
            break;
        }
    }
    sleepers--;
    return rang == PL_DESCRIPTOR_RANG;
}
