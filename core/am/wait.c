/* Waiting: spin, yield, sleep. */
#include "am/wait.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>

#include "am/am.h"
#include "am/link.h"
#include "job/fatal.h"
#include "job/job.h"
#include "util/clock.h"
#include "util/futex.h"

/* Until this many polls have been in vain, a wait does not even look at the clock. */
enum { QUICK_POLLS = 128 };

#define YIELD_AFTER (30 * PL_US)
/* Waking takes some 50 us, which adds little to a wait that has lasted this long. */
#define SLEEP_AFTER (2 * PL_MS)
/* A direct put rings no bell, and a sender may miss one, so no sleep lasts longer than a nap. */
#define SHORTEST_NAP (50 * PL_US)
#define LONGEST_NAP PL_MS

atomic_bool pl_threads_asleep;

static atomic_int wait_mode = GASNET_WAIT_SPINBLOCK;

/* One sleeper watches the links and the bell. The others sleep on the count of wake-ups. */
static atomic_bool watching;
static atomic_uint wakeups, sleepers;
static int watcher_bell;

int pl_bell_create(void)
{
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        pl_fatal_once("cannot make an eventfd: %s. Raise `ulimit -n`.", strerror(errno));
    return bell;
}

void pl_bell_ring(int bell)
{
    eventfd_write(bell, 1);
}

void pl_await_alarms(int bell, const struct pl_alarm *alarms, size_t count, uint64_t deadline)
{
    struct pollfd fds[1 + PL_COUNT(pl_links)] = {{.fd = bell, .events = POLLIN}};
    for (size_t i = 0; i < count; i++) {
        fds[1 + i] = (struct pollfd){.fd = alarms[i].fd, .events = POLLIN};
        deadline = PL_MIN(deadline, alarms[i].deadline);
    }
    uint64_t now = pl_now_ns();
    if (deadline <= now)
        return;
    struct timespec limit = pl_timespec(deadline - now);
    eventfd_t rings;
    if (ppoll(fds, 1 + count, &limit, NULL) > 0 && fds[0].revents)
        eventfd_read(bell, &rings);
}

void pl_waiting_start(void)
{
    watcher_bell = pl_bell_create();
}

void pl_wake(pl_rank neighbour)
{
    pl_local_link->conduit.wake(neighbour);
}

void pl_wake_threads(void)
{
    if (!atomic_load_explicit(&pl_threads_asleep, memory_order_relaxed) ||
        !atomic_exchange(&pl_threads_asleep, false))
        return;
    wakeups++;
    if (sleepers > 1 || !watching)
        pl_futex_wake(&wakeups, INT_MAX);
    pl_bell_ring(watcher_bell);
}

static void watch_links(uint64_t most_ns)
{
    struct pl_alarm alarms[PL_COUNT(pl_links)];
    uint64_t now = pl_now_ns();
    for (unsigned i = 0; i < pl_link_count; i++) {
        struct pl_link *link = &pl_links[i];
        alarms[i] = (struct pl_alarm){.fd = -1, .deadline = now + LONGEST_NAP / 2};
        if (link->conduit.arm) {
            pl_lock(link->lock);
            alarms[i] = link->conduit.arm();
            pl_unlock(link->lock);
        }
    }
    /* A neighbour that set a flag just before the arming has rung no bell. */
    if (!pl_run_hooks())
        pl_await_alarms(watcher_bell, alarms, pl_link_count, now + most_ns);
    for (struct pl_link *link = pl_links; link < pl_links + pl_link_count; link++) {
        if (link->conduit.disarm) {
            pl_lock(link->lock);
            link->conduit.disarm();
            pl_unlock(link->lock);
        }
    }
}

void pl_sleep(uint64_t most_ns)
{
    enum { SLEEPERS_PER_NAP = 8 };
    unsigned seen = wakeups, company = sleepers++;
    pl_threads_asleep = true;
    if (!atomic_exchange(&watching, true)) {
        watch_links(most_ns);
        watching = false;
    } else {
        /* However many threads sleep, together they wake only so often. */
        struct timespec limit = pl_timespec(most_ns * (1 + company / SLEEPERS_PER_NAP));
        pl_futex_wait(&wakeups, seen, &limit);
    }
    /* A thread that falls asleep just now may lose its flag; it then sleeps out its nap. */
    if (--sleepers == 0)
        pl_threads_asleep = false;
}

static PL_NOINLINE void rest(struct pl_wait *wait)
{
    struct pli_patience *patience = &wait->patience;
    uint64_t now = pl_now_ns();
    if (patience->idle <= QUICK_POLLS)
        patience->idle = now; /* from here on, a time */
    if (!patience->next_note) {
        patience->next_note = now + PL_STALL_INTERVAL;
    } else if (now >= patience->next_note) {
        patience->next_note = now + PL_STALL_INTERVAL;
        pl_note_stall(wait);
    }

    int mode = atomic_load_explicit(&wait_mode, memory_order_relaxed);
    uint64_t idle = now - patience->idle;
    uint64_t sleep_after = mode == GASNET_WAIT_BLOCK ? YIELD_AFTER : SLEEP_AFTER;
    if (mode != GASNET_WAIT_SPIN && idle >= sleep_after)
        pl_sleep(PL_MIN(SHORTEST_NAP + idle - sleep_after, LONGEST_NAP));
    else if (idle >= YIELD_AFTER || pl_job.oversubscribed || pl_thread_count > PL_USUAL_THREADS)
        sched_yield();
}

void pl_wait_step(struct pl_wait *wait)
{
    bool spinning = wait->patience.idle > 0 && wait->patience.idle < QUICK_POLLS;
    if (spinning ? pl_poll_again() : pl_poll())
        wait->patience.idle = 0;
    else if (wait->patience.idle < QUICK_POLLS && !pl_job.oversubscribed)
        wait->patience.idle++;
    else
        rest(wait);
}

void pl_doze(uint64_t idle_ns, uint64_t most_ns)
{
    if (idle_ns >= YIELD_AFTER)
        pl_sleep(PL_MIN(SHORTEST_NAP + idle_ns - YIELD_AFTER, PL_MIN(most_ns, LONGEST_NAP)));
    else if (pl_job.oversubscribed)
        sched_yield();
}

void pli_block(struct pli_patience *patience)
{
    struct pl_wait wait = {.call = "GASNET_BLOCKUNTIL", .patience = *patience};
    pl_check_may_block(wait.call);
    pl_wait_step(&wait);
    *patience = wait.patience;
}

int gasnet_set_waitmode(int mode)
{
    if (mode != GASNET_WAIT_SPIN && mode != GASNET_WAIT_BLOCK && mode != GASNET_WAIT_SPINBLOCK)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "%s: there is no mode %d. Use GASNET_WAIT_SPIN, _BLOCK or _SPINBLOCK.",
                        __func__, mode);
    wait_mode = mode;
    return GASNET_OK;
}

void pl_serve_until(bool (*done)(void))
{
    pl_finished = true;
    wait_mode = GASNET_WAIT_BLOCK;
    struct pl_wait wait = {.call = "exit, serving the ranks that have not finished"};
    struct timespec nap = pl_timespec(LONGEST_NAP);
    while (!done()) {
        if (pl_started && !pl_self.restricted)
            pl_wait_step(&wait);
        else
            nanosleep(&nap, NULL);
    }
}
