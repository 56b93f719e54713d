/* Waiting: spin, yield, sleep. */
#include "am/wait.h"

#include <sched.h>

#include "am/dispatch.h"
#include "am/objects.h"
#include "am/progress.h"
#include "am/sleep.h"

/* A wait's "idle" counts its polls in vain up to this many, which saves looking at the clock. From
 * then on it is the time since which the wait has been idle. */
enum { QUICK_POLLS = 128 };

#define YIELD_AFTER (30 * PL_US)
/* Waking takes some 50 us, which adds little to a wait that has lasted this long. */
#define SLEEP_AFTER (2 * PL_MS)
/* A client may wait for a direct put, which nobody announces. So no sleep outlasts a nap. */
#define SHORTEST_NAP (50 * PL_US)
#define LONGEST_NAP PL_MS

static atomic_int wait_mode = GASNET_WAIT_SPINBLOCK;
static bool endless_naps;

void pl_waiting_start(void)
{
    endless_naps = pl_setting_value(&pl_settings[PL_PLENUM_ENDLESS_NAPS]);
}

/* What this thread waits for may need its core. */
static bool cores_are_short(void)
{
    return pl_job.oversubscribed ||
           atomic_load_explicit(&pl_thread_count, memory_order_relaxed) > 1;
}

static void note_if_stalled(struct pl_wait *wait, uint64_t now)
{
    uint64_t due = wait->patience.next_note;
    if (now < due || !wait->call)
        return;
    wait->patience.next_note = now + PL_STALL_INTERVAL;
    if (due)
        pl_note_stall(wait->call, wait->stalled, wait->context);
}

static PL_NOINLINE void rest(struct pl_wait *wait)
{
    uint64_t now = pl_now_ns();
    if (wait->patience.idle <= QUICK_POLLS)
        wait->patience.idle = now;
    note_if_stalled(wait, now);

    int mode = wait->sleeps_soon ? GASNET_WAIT_BLOCK
                                 : atomic_load_explicit(&wait_mode, memory_order_relaxed);
    uint64_t idle = now - wait->patience.idle;
    /* Where a lost wake-up is to show, waits get to sleep soon too. */
    uint64_t sleep_after = mode == GASNET_WAIT_BLOCK || endless_naps ? YIELD_AFTER : SLEEP_AFTER;
    if (mode != GASNET_WAIT_SPIN && idle >= sleep_after)
        pl_sleep(endless_naps && !wait->unannounced
                     ? PL_NEVER
                     : PL_MIN(SHORTEST_NAP + idle - sleep_after, LONGEST_NAP),
                 wait->deadline ? wait->deadline : PL_NEVER);
    else if (idle >= YIELD_AFTER || cores_are_short())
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

void pli_block(struct pli_patience *patience)
{
    struct pl_wait wait = {.call = "GASNET_BLOCKUNTIL", .patience = *patience};
    pl_check_may_block(wait.call);
    pl_wait_step(&wait);
    *patience = wait.patience;
}

/* A caller that finds nothing again and again is probably waiting, but must never be put to sleep.
 */
int gasnet_AMPoll(void)
{
    enum { EMPTY_POLLS_PER_YIELD = 8 };
    pl_check_may_block(__func__);
    if (pl_poll()) {
        pl_self.empty_polls = 0;
    } else if (pl_job.oversubscribed && ++pl_self.empty_polls >= EMPTY_POLLS_PER_YIELD) {
        pl_self.empty_polls = 0;
        sched_yield();
    }
    return GASNET_OK;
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

/* GASNet runs a request to the sender itself at once, and programs count on that: they send one
 * and never poll. */
void pl_serve_own_request(void)
{
    if (pl_drain_own_worker())
        return;
    struct pl_counter handled = {0};
    pl_mark_own_lane(PL_REQUEST_LANE, &handled);
    PL_WAIT_WHILE (!pl_counter_done(&handled), "a request to this rank itself")
        continue;
}

void pl_serve_until(bool (*done)(void))
{
    pl_finished = true;
    struct pl_wait wait = {.call = "exit, serving the ranks that have not finished",
                           .sleeps_soon = true,
                           .unannounced = true};
    const struct timespec nap = pl_timespec(LONGEST_NAP);
    while (!done()) {
        if (pl_started && !pl_self.restricted)
            pl_wait_step(&wait);
        else
            nanosleep(&nap, NULL);
    }
}
