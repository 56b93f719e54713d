/* The biased lock under a weak memory model. A holder is alone and sees what earlier holders wrote,
 * and every waiter gets the lock, while biases are earned, revoked and inherited. */
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "job/fatal.h"
#include "model.h"
#include "util/clock.h"

static void take_mutex(void), give_mutex(void), *new_holder(void);

/* The system, as lock.c sees it. A waiter spins once, since further turns add nothing. */
#define syscall model_syscall
#define sched_yield model_yield
#define pl_cpu_relax() break
#define pl_now_ns() 0
#define pl_fatal(...) model_fail(#__VA_ARGS__)
#define pl_alloc_unshared(size) new_holder()
#define pthread_key_create(key, destructor) ((void)(key), (void)(destructor), 0)
#define pthread_setspecific(key, value) 0
#define pthread_mutex_lock(mutex) ((void)(mutex), take_mutex())
#define pthread_mutex_unlock(mutex) give_mutex()

#include "am/lock.c" // NOLINT(bugprone-suspicious-include): its static state is reset for each run

enum { THREADS = 3, LOCKS = 2 };
static const enum pl_lock_level level = PL_CHANNEL_LEVEL;

static struct guarded {
    struct pl_lock lock;
    unsigned count;
} guarded[LOCKS];

static unsigned takings[THREADS][LOCKS];
static struct pl_holder holders[THREADS + 1], *first_holders[THREADS];
static unsigned holders_made;
static atomic_bool mutex;

static void take_mutex(void)
{
    while (atomic_exchange_explicit(&mutex, true, memory_order_acquire))
        model_yield();
}

static void give_mutex(void)
{
    atomic_store_explicit(&mutex, false, memory_order_release);
}

/* The allocator zeroes memory with plain stores. */
static void *new_holder(void)
{
    take_mutex();
    struct pl_holder *holder = &holders[holders_made++];
    give_mutex();
    for (size_t at = 0; at < sizeof *holder; at += sizeof(uint64_t))
        *(uint64_t *)((char *)holder + at) = 0;
    return holder;
}

/* With "earn", this taking is the last of a streak. */
static void use_and_unlock(unsigned self, unsigned which, bool earn)
{
    struct guarded *it = &guarded[which];
    it->count++;
    takings[self][which]++;
    if (earn && !atomic_load_explicit(&pl_holder->inside[level], memory_order_relaxed)) {
        it->lock.last_holder = pl_holder;
        it->lock.streak = STREAK - 1;
    }
    pl_unlock(&it->lock, level);
}

static void use(unsigned self, unsigned which, bool earn)
{
    pl_lock(&guarded[which].lock, level);
    use_and_unlock(self, which, earn);
}

static void try_to_use(unsigned self, unsigned which)
{
    if (pl_trylock(&guarded[which].lock, level))
        use_and_unlock(self, which, false);
}

static void start_cold(void)
{
    memset(guarded, 0, sizeof guarded);
    memset(takings, 0, sizeof takings);
    holders_made = 0;
    atomic_init(&mutex, false);
    spares = NULL;
    pl_holder = &nobody;
    model_thread_local(&pl_holder);
    pl_locks_start();
}

/* Every thread has a holder, and both locks are biased to thread 0. */
static void start_biased(void)
{
    start_cold();
    for (unsigned i = THREADS; i--;)
        pl_holder = first_holders[i] = new_holder();
    for (unsigned which = 0; which < LOCKS; which++) {
        use(0, which, true);
        MODEL_CHECK(guarded[which].lock.biased_to == pl_holder);
    }
    pl_holder = &nobody;
}

static void revoke_and_earn(unsigned self)
{
    pl_holder = first_holders[self];
    use(self, 0, true);
    use(self, 0, true);
}

/* A try that finds the favourite inside leaves the revoking to be finished by another. */
static void try_and_wait(unsigned self)
{
    pl_holder = first_holders[self];
    if (self == 1)
        try_to_use(self, 0);
    else
        use(self, 0, false);
}

/* The favourite names both locks in the same slot, one after the other. */
static void two_locks(unsigned self)
{
    pl_holder = first_holders[self];
    use(self, 0, false);
    if (self == 0)
        use(self, 1, false);
}

static void first_use(unsigned self)
{
    if (self == 0) {
        use(self, 0, true);
        use(self, 0, false);
    } else {
        pl_lock_looks_held(&guarded[0].lock, level);
        try_to_use(self, 0);
    }
}

/* Thread 0 ends, and thread 1 may take over its holder while thread 2 revokes the bias. */
static void inherit(unsigned self)
{
    if (self != 1)
        pl_holder = first_holders[self];
    if (self == 0) {
        use(self, 0, false);
        give_up_holder(NULL);
    } else {
        if (self == 1)
            use(self, 1, false);
        use(self, 0, false);
    }
}

static void end(void)
{
    for (unsigned which = 0; which < LOCKS; which++) {
        unsigned total = 0;
        for (unsigned i = 0; i < THREADS; i++)
            total += takings[i][which];
        MODEL_CHECK(guarded[which].count == total);
        MODEL_CHECK(!pl_lock_looks_held(&guarded[which].lock, level));
    }
}

const struct model_scenario model_scenarios[] = {
    {"revoke and earn", 2, 3, start_biased, revoke_and_earn, end},
    {"three waiters", 3, 1, start_biased, revoke_and_earn, end},
    {"a try and a wait", 3, 2, start_biased, try_and_wait, end},
    {"two locks", 2, 4, start_biased, two_locks, end},
    {"first use", 2, 3, start_cold, first_use, end},
    {"an inherited bias", 3, 2, start_biased, inherit, end},
    {0},
};

const struct model_spare_order model_spare_orders[] = {
    {"revoke_bias", "store", "the membarrier that follows orders it"},
    {"pl_lock_by_bias", "load", "only this holder's threads store the value that it looks for"},
    {0},
};
