/* Waiting: spin, yield, sleep. */
#include "am/wait.h"

#include <pthread.h>
#include <sched.h>

#include "am/dispatch.h"
#include "am/objects.h"
#include "am/progress.h"
#include "am/serve.h"
#include "am/sleep.h"
#include "util/clock.h"

/* A wait's "idle" counts its polls in vain up to this many, which saves looking at the clock. From
 * then on it is the time since which the wait has been idle. */
enum { QUICK_POLLS = 128 };

#define YIELD_AFTER (30 * PL_US)
/* Waking takes some 50 us, which adds little to a wait that has lasted this long. */
#define SLEEP_AFTER (2 * PL_MS)
/* A client may wait for a direct put, which nobody announces. So no sleep outlasts a nap. Naps grow
 * quickly to the usual length, and from there only as far as adds little to the wait so far. */
#define SHORTEST_NAP (50 * PL_US)
#define USUAL_NAP PL_MS
#define LONGEST_NAP (32 * PL_MS)
enum { WAIT_PER_NAP = 32 };

/* A yield that takes this long has given a whole time slice to a program that does not yield. */
#define COSTLY_YIELD (500 * PL_US)
#define LONGEST_YIELD_BAN (100 * PL_MS)
enum { BAN_PER_YIELD_TIME = 16 };

static atomic_int wait_mode = GASNET_WAIT_SPINBLOCK;
static bool endless_naps;
static bool rings_suffice; /* there is no network, and no poll need yield */
static atomic_uint yielding_senders;

void pl_waiting_start(void)
{
    endless_naps = pl_setting_value(&pl_settings[PL_PLENUM_ENDLESS_NAPS]);
    rings_suffice = pl_job.nbrhd.count == 1 && pl_job.cores && !pl_job.oversubscribed;
}

/* Whatever a thread waits for may then need its core. */
static bool threads_outnumber_cores(void)
{
    return atomic_load_explicit(&pl_thread_count, memory_order_relaxed) > pl_job.cores;
}

/* Polls, and says whether to yield. A thread that has just sent or worked is the likeliest to get
 * the next message, and a yield would cost it a turn of every other thread. So it spins briefly,
 * and the others give way at once. But with quick answers it would keep the core for a whole time
 * slice, so it gives way too if another sender has yielded. */
static PL_NOINLINE bool poll_among_many(bool *yields)
{
    enum { BRIEF_POLLS = 32, YIELDS_AS_SENDER = 8 };
    bool has_sent = pl_self.requests_since_poll, worked = pl_poll();
    if (has_sent)
        pl_self.yields_as_sender = YIELDS_AS_SENDER;
    if (has_sent && !worked && atomic_load_explicit(&yielding_senders, memory_order_relaxed))
        pl_self.brief_polls_left = 0;
    else if (has_sent || worked)
        pl_self.brief_polls_left = BRIEF_POLLS;
    *yields = !pl_self.brief_polls_left;
    pl_self.brief_polls_left -= !*yields;
    return worked;
}

static void yield_among_many(void)
{
    bool is_sender = pl_self.yields_as_sender;
    pl_self.yields_as_sender -= is_sender;
    if (is_sender)
        yielding_senders++;
    sched_yield();
    if (is_sender)
        yielding_senders--;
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

/* Beside a busy stranger, every yield would cost milliseconds, whereas a sleeper gets its core back
 * when it is woken. So for a while this thread's waits sleep instead. */
static void yield_to_strangers(uint64_t start)
{
    sched_yield();
    uint64_t end = pl_now_ns();
    if (end - start >= COSTLY_YIELD)
        pl_self.no_yields_until =
            end + PL_MIN((end - start) * BAN_PER_YIELD_TIME, LONGEST_YIELD_BAN);
}

/* However many ranks share a core, together they wake only so often. */
static uint64_t nap_after(uint64_t slept)
{
    enum { RANKS_PER_NAP = 4 };
    uint64_t crowd = 1 + pl_job.ranks_per_core / RANKS_PER_NAP;
    uint64_t most = PL_MAX(crowd * USUAL_NAP, PL_MIN(slept / WAIT_PER_NAP, LONGEST_NAP));
    return PL_MIN(crowd * SHORTEST_NAP + slept, most);
}

static uint64_t at_most_a_device_allows(uint64_t nap)
{
    return pl_duties & pl_device_duties ? nap_after(0) : nap;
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
    bool skips_yields = mode == GASNET_WAIT_BLOCK || endless_naps || now < pl_self.no_yields_until;
    uint64_t sleep_after = skips_yields ? YIELD_AFTER : SLEEP_AFTER;
    if (mode != GASNET_WAIT_SPIN && idle >= sleep_after) {
        size_t arrivals = pl_arrival_count();
        uint64_t nap =
            endless_naps && !wait->unannounced ? PL_NEVER : nap_after(idle - sleep_after);
        bool rang =
            pl_sleep(at_most_a_device_allows(nap), wait->deadline ? wait->deadline : PL_NEVER);
        /* Asleep again at once, it would cost the thread that is at work a wake-up a message. */
        if (pl_arrival_count() != arrivals ||
            (rang && pl_transports[PL_NETWORK].limits.target_serves))
            wait->patience.idle = 0;
    } else if (threads_outnumber_cores()) {
        yield_among_many();
    } else if (idle >= YIELD_AFTER) {
        yield_to_strangers(now);
    }
}

/* Whether shared memory is all that a poll would look at. */
PL_INLINE bool polls_only_rings(void)
{
    return pl_likely(pl_self.is_first) &&
           pl_likely(!(atomic_load_explicit(&pl_duties, memory_order_relaxed) |
                       pl_chores(&pl_first_worker)));
}

/* A newcomer sets the bit after it has changed the count, so the second look cannot miss it. */
PL_INLINE void note_if_alone(void)
{
    if (!rings_suffice || !(atomic_load_explicit(&pl_duties, memory_order_relaxed) & PL_COMPANY) ||
        !pl_self.is_first || !pl_is_alone())
        return;
    pl_duties &= ~PL_COMPANY;
    if (!pl_is_alone())
        pl_duties |= PL_COMPANY;
}

PL_INLINE void count_empty_poll(void)
{
    pl_self.requests_since_poll = 0;
    pl_count_up(&pl_poll_count, 1);
}

/* A few looks take less time than a return to the caller's loop, where a message would wait. */
PL_INLINE bool poll_again(void)
{
    enum { LOOKS = 8 };
    if (!polls_only_rings()) {
        note_if_alone();
        return pl_poll_again();
    }
    for (int look = 0; look < LOOKS; look++)
        if (pl_tags_show_news(pl_first_worker.tags))
            return pl_poll_again();
    count_empty_poll();
    return false;
}

enum step { HAS_WORKED, SPINS, RESTS };

PL_INLINE enum step poll_patiently(struct pli_patience *patience)
{
    uint64_t idle = patience->idle;
    bool worked, rests = idle >= QUICK_POLLS;
    if (pl_likely(!threads_outnumber_cores())) {
        worked = idle > 0 && !rests ? poll_again() : pl_poll();
    } else {
        bool yields = true;
        worked = pl_job.oversubscribed ? pl_poll() : poll_among_many(&yields);
        rests = yields;
    }
    if (worked)
        patience->idle = 0;
    else if (!rests && idle < QUICK_POLLS)
        patience->idle++;
    return worked ? HAS_WORKED : rests ? RESTS : SPINS;
}

bool pl_wait_step(struct pl_wait *wait)
{
    enum step step = poll_patiently(&wait->patience);
    if (step == RESTS)
        rest(wait);
    if (wait->cancellable && step != SPINS)
        pthread_testcancel();
    return step == HAS_WORKED;
}

/* While others poll it only naps: as the lookout it would be woken for every message. It never
 * yields, since a thread that computes would keep the core for a whole time slice. */
void pl_stand_by(void)
{
    static _Thread_local size_t polls_seen, arrivals_seen;
    static _Thread_local uint64_t nap;
    if (!pl_self.stands_by)
        pl_thread_stand_by();
    for (uint64_t sleep_at = pl_now_ns() + YIELD_AFTER;;) {
        pthread_testcancel();
        size_t polls = pl_poll_count;
        if (polls != polls_seen) {
            polls_seen = polls;
            nap = PL_MIN(nap + SHORTEST_NAP, USUAL_NAP / 2);
            pl_nap(nap);
            sleep_at = 0;
        } else {
            nap = 0;
            pl_poll();
        }
        size_t arrivals = pl_arrival_count();
        if (arrivals != arrivals_seen) {
            arrivals_seen = arrivals;
            return;
        }
        if (!nap && pl_now_ns() >= sleep_at)
            pl_sleep(at_most_a_device_allows(LONGEST_NAP), PL_NEVER);
    }
}

void pli_block_in(struct pli_patience *patience, const char *name)
{
    pl_check_may_block(name);
    enum step step = poll_patiently(patience);
    if (step == RESTS || pl_unlikely(pl_may_be_cancelled()))
        pthread_testcancel();
    if (step == RESTS) {
        struct pl_wait wait = {.call = name, .patience = *patience};
        rest(&wait);
        *patience = wait.patience;
    }
}

void pli_block(struct pli_patience *patience)
{
    pli_block_in(patience, "GASNET_BLOCKUNTIL");
}

/* A caller that keeps finding nothing is probably waiting, but must never be put to sleep. */
PL_INLINE void poll_for_client(const char *call)
{
    enum { EMPTY_POLLS_PER_YIELD = 8 };
    pl_check_may_block(call);
    bool yields = false;
    if (pl_unlikely(pl_job.oversubscribed)) {
        pl_self.empty_polls = pl_poll() ? 0 : pl_self.empty_polls + 1;
        yields = pl_self.empty_polls && pl_self.empty_polls % EMPTY_POLLS_PER_YIELD == 0;
    } else if (pl_unlikely(threads_outnumber_cores())) {
        poll_among_many(&yields);
    } else {
        pl_poll();
    }
    if (yields)
        yield_among_many();
}

void pl_poll_for_client(const char *call)
{
    poll_for_client(call);
}

static PL_NOINLINE int poll_in_full(void)
{
    poll_for_client("gasnet_AMPoll");
    note_if_alone();
    if (pl_may_be_cancelled())
        pthread_testcancel();
    return GASNET_OK;
}

int gasnet_AMPoll(void)
{
    if (pl_unlikely(pl_self.restricted) || !polls_only_rings() ||
        pl_tags_show_news(pl_first_worker.tags))
        return poll_in_full();
    count_empty_poll();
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
void pl_await_own_request(void)
{
    if (pl_drain_own_worker())
        return;
    struct pl_counter handled = {0};
    pl_mark_own_lane(PL_REQUEST_LANE, &handled);
    PL_WAIT_WHILE (!pl_counter_done(&handled), "a request to this rank itself")
        continue;
}

void pl_wait_at_exit(bool (*done)(void))
{
    pl_finished = true;
    struct pl_wait wait = {.call = "exit, serving the ranks that have not finished",
                           .sleeps_soon = true,
                           .unannounced = true};
    while (!done()) {
        if (pl_started && !pl_self.restricted)
            pl_wait_step(&wait);
        else
            pl_nap(USUAL_NAP);
    }
}
