/* Which workers a poll serves, and the hooks. */
#include "am/progress.h"

#include <sched.h>

#include "am/serve.h"
#include "am/sleep.h"

enum { OWN_REQUESTS_PER_POLL = 16 };

/* A worker counts as attended for this long after a poll by one of its own threads. Until then
 * other pollers leave it alone, so that its cache lines and its biases stay with that thread. */
#define LEASE (16 * PL_US)
/* After so many polls with gaps this short, a thread "keeps polling"; else it polls in passing. */
#define MAX_GAP_IN_A_RUN (64 * PL_US)
enum { POLLS_IN_A_RUN = 8 };
/* A look may be a system call. So of the others' workers that have had no work for this long, a
 * poller that keeps polling looks at one a poll, in turn. */
#define DORMANT_AFTER PL_MS

#define SHORTEST_BACK_OFF UINT64_C(64) /* ns */
enum { MAX_DOUBLINGS = 6 };

_Thread_local struct pl_amx_call pl_amx_call;

static bool (*hooks[PL_MAX_HOOKS])(void);
unsigned pl_device_duties;

/* An atomic addition would slow every barrier, so each thread counts its announcements in a tally
 * of its own. Threads that come too late for one share the last. */
enum { SHARED_TALLY = 63 };
static struct tally {
    _Alignas(PL_NO_SHARING) atomic_size_t count;
} tallies[SHARED_TALLY + 1];
static atomic_size_t announcers;

void pl_announce_work(void)
{
    static _Thread_local struct tally *own __attribute__((tls_model("initial-exec")));
    if (pl_unlikely(!own)) {
        size_t index = announcers++;
        own = &tallies[PL_MIN(index, SHARED_TALLY)];
    }
    if (pl_likely(own != &tallies[SHARED_TALLY]))
        pl_count_up(&own->count, 1);
    else
        own->count++;
    pl_wake_threads();
}

void pl_add_hook(struct pl_hook *hook)
{
    static unsigned count;
    if (count == PL_MAX_HOOKS)
        pl_fatal("the library has more than %d hooks. Raise PL_MAX_HOOKS.", PL_MAX_HOOKS);
    hooks[count] = hook->run;
    hook->bit = 1U << count++;
    if (hook->watches_device)
        pl_device_duties |= hook->bit;
}

PL_INLINE bool end_poll(bool worked)
{
    pl_self.requests_since_poll = 0;
    if (worked)
        pl_wake_threads(); /* now, since a hook may take long */
    /* A hook may activate a later one. */
    for (unsigned active, next = 0;
         (active =
              (atomic_load_explicit(&pl_duties, memory_order_acquire) & PL_HOOK_DUTIES) >> next);
         next++) {
        next += (unsigned)__builtin_ctz(active);
        if (hooks[next]()) {
            worked = true;
            pl_announce_work();
        }
    }
    return worked;
}

PL_INLINE unsigned poll_worker(struct pl_worker *worker, size_t max_local, bool alone)
{
    struct pl_link *local = &worker->links[PL_SHARED_MEMORY], *network = &worker->links[PL_NETWORK];
    if (pl_unlikely(!atomic_load_explicit(&worker->polled, memory_order_relaxed)))
        atomic_store_explicit(&worker->polled, true, memory_order_relaxed);
    bool on_local =
        !pl_pacing_defers(&worker->pacing, &local->sent) && pl_tags_show_news(worker->tags);
    bool on_network =
        network->channel && (!network->ops.peek || (alone && network->ops.peek_is_costly) ||
                             network->ops.peek(network->channel));
    if (!on_local && !on_network && pl_likely(!pl_chores(worker)))
        return 0;
    if (worker == &pl_first_worker && on_local && !on_network)
        return pl_serve_first_locally(max_local);
    return pl_serve(worker, on_local ? max_local : 0, on_network);
}

static unsigned poll_unless_served(struct pl_worker *worker, size_t max_local)
{
    bool alone = atomic_load_explicit(&pl_thread_count, memory_order_relaxed) == 1;
    return pl_is_being_served(worker) ? PL_UNFINISHED : poll_worker(worker, max_local, alone);
}

static uint64_t time_at(const _Atomic uint64_t *time)
{
    return atomic_load_explicit(time, memory_order_relaxed);
}

/* Moves a time on in steps, since every store costs the other pollers a cache miss. */
static void renew(_Atomic uint64_t *time, uint64_t now, uint64_t term)
{
    if (now + term / 2 > time_at(time))
        atomic_store_explicit(time, now + term, memory_order_relaxed);
}

static unsigned poll_anothers(struct pl_worker *worker, uint64_t now, bool its_turn)
{
    /* Its own thread may never win the handler lock against a flood. */
    if (!(pl_chores(worker) & (PL_PARKED | PL_HOLDS))) {
        bool in_passing = pl_self.polls_in_run < POLLS_IN_A_RUN;
        if ((!in_passing && !its_turn && now > time_at(&worker->lively_until)) ||
            now <= time_at(&worker->attended_until))
            return 0;
    }
    unsigned result = poll_unless_served(worker, PL_BATCH);
    if (result & PL_WORKED)
        renew(&worker->lively_until, now, DORMANT_AFTER);
    return result;
}

static unsigned poll_the_others(struct pl_worker *own, uint64_t in_use)
{
    uint64_t now = pl_now_ns();
    renew(&own->attended_until, now, LEASE);
    if (now - pl_self.last_poll > MAX_GAP_IN_A_RUN)
        pl_self.polls_in_run = 0;
    pl_self.polls_in_run += pl_self.polls_in_run < POLLS_IN_A_RUN;
    pl_self.last_poll = now;
    uint64_t later = in_use & ~UINT64_C(1) << pl_self.last_turn;
    pl_self.last_turn = later ? (unsigned)__builtin_ctzll(later) : 0;

    /* It begins with the worker that it served last, whose lines its cache may still hold. */
    unsigned result = 0, first = pl_self.last_served;
    PL_FOR_EACH_INDEX (place, in_use >> first | in_use << (-first % PL_MAX_CHANNELS)) {
        unsigned index = (first + (unsigned)place) % PL_MAX_CHANNELS;
        struct pl_worker *worker = pl_worker_wanted(index);
        if (!worker || worker == own)
            continue;
        unsigned outcome = poll_anothers(worker, now, index == pl_self.last_turn);
        if (outcome & ~result & PL_WORKED)
            pl_self.last_served = index;
        result |= outcome;
    }
    return result;
}

/* Exponential back-off, for a poller that finds only work that another thread is doing. Its caller
 * probably spins on what that thread's handlers write, and each look costs them a cache miss. That
 * thread may also have lost its core. The poller's own worker ends the delay if it has work. */
static bool back_off(struct pl_worker *own)
{
    if (pl_self.turned_away < MAX_DOUBLINGS)
        pl_self.turned_away++;
    else
        sched_yield();
    for (uint64_t until = pl_now_ns() + (SHORTEST_BACK_OFF << pl_self.turned_away);
         pl_now_ns() < until; pl_cpu_relax())
        if (own && poll_unless_served(own, PL_BATCH) & PL_WORKED)
            return true;
    return false;
}

static PL_NOINLINE bool poll_with_company(size_t max_local)
{
    enum { POLLS_PER_COUNT = 1024 };
    if (!pl_self.stands_by && pl_self.uncounted_polls++ % POLLS_PER_COUNT == POLLS_PER_COUNT - 1)
        pl_poll_count += POLLS_PER_COUNT;
    pl_count_thread();
    struct pl_worker *own = pl_polled_worker();
    unsigned own_result = poll_unless_served(own, max_local), result = own_result;
    uint64_t in_use = pl_workers_in_use();
    if (in_use != 1)
        result |= poll_the_others(own, in_use);
    if (result == PL_UNFINISHED)
        return back_off(own_result ? NULL : own);
    pl_self.turned_away = 0;
    return result & PL_WORKED;
}

PL_INLINE bool poll_for(size_t max_local)
{
    if (pl_unlikely(!pl_is_alone()))
        return end_poll(poll_with_company(max_local));
    pl_count_up(&pl_poll_count, 1);
    return end_poll(poll_worker(&pl_first_worker, max_local, true) & PL_WORKED);
}

bool pl_poll(void)
{
    return poll_for(PL_BATCH);
}

bool pl_poll_again(void)
{
    return poll_for(1);
}

/* No peek here: another thread may have taken the message, and not yet have handled it. */
bool pl_drain_own_worker(void)
{
    struct pl_worker *worker = pl_self.worker;
    const atomic_size_t *received = &worker->links[PL_SHARED_MEMORY].received;
    size_t before = atomic_load_explicit(received, memory_order_relaxed);
    unsigned result = pl_serve_own_messages(worker);
    /* After a full batch, the poll may have stopped at its limit. */
    bool is_drained = !(result & PL_UNFINISHED) && !(pl_chores(worker) & PL_HOLDS) &&
                      atomic_load_explicit(received, memory_order_relaxed) - before < PL_BATCH;
    /* A thread that sends only to itself must still serve the others. */
    if (++pl_self.own_requests % OWN_REQUESTS_PER_POLL == 0)
        pl_poll();
    end_poll(result & PL_WORKED);
    return is_drained;
}

size_t pl_arrival_count(void)
{
    size_t count = 0;
    PL_FOR_EACH_INDEX (index, pl_workers_in_use()) {
        const struct pl_worker *worker = pl_workers[index];
        if (worker)
            count += atomic_load_explicit(&worker->handled, memory_order_acquire);
    }
    for (size_t i = 0, used = announcers; i < used && i <= SHARED_TALLY; i++)
        count += atomic_load_explicit(&tallies[i].count, memory_order_acquire);
    return count;
}
