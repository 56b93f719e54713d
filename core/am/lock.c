#include "am/lock.h"

#include <limits.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>

#include "job/fatal.h"
#include "util/clock.h"
#include "util/futex.h"

/* A streak of takings by one thread earns the bias. Revoking it interrupts every running thread, so
 * the lock then stays unbiased for several times as long as that took. */
enum { STREAK = 64, UNBIASED_FOR_COSTS = 8 };
#define MAX_UNBIASED PL_MS
enum { SPINS_BEFORE_SLEEP = 64 };
#define OVERDUE_AFTER PL_MS
enum { FREE, HELD, HELD_WITH_SLEEPERS };

static struct pl_holder nobody;
_Thread_local struct pl_holder *pl_holder = &nobody;

static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;
static struct pl_holder *spares;
static pthread_key_t holder_key;
static bool can_bias;

static void give_up_holder(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&spares_lock);
    pl_holder->next_spare = spares;
    spares = pl_holder;
    pthread_mutex_unlock(&spares_lock);
    pl_holder = &nobody;
}

static PL_COLD void get_holder(void)
{
    pthread_mutex_lock(&spares_lock);
    pl_holder = spares;
    if (spares)
        spares = spares->next_spare;
    pthread_mutex_unlock(&spares_lock);
    if (!pl_holder)
        pl_holder = pl_alloc_unshared(sizeof *pl_holder);
    if (pthread_setspecific(holder_key, pl_holder))
        pl_fatal("there is no memory for a thread's state. Run fewer threads.");
}

void pl_locks_start(void)
{
    if (pthread_key_create(&holder_key, give_up_holder))
        pl_fatal("no thread-specific key is left. Make fewer before starting Plenum.");
    /* Registering is quick only while the process has one thread. A child of fork inherits it. */
    can_bias = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

static bool try_take(struct pl_lock *lock)
{
    unsigned expected = FREE;
    return atomic_load_explicit(&lock->word, memory_order_relaxed) == FREE &&
           !atomic_load_explicit(&lock->overdue, memory_order_relaxed) &&
           atomic_compare_exchange_strong(&lock->word, &expected, HELD);
}

/* A running thread would take the lock again before a sleeper has woken. That is quick, and so is
 * allowed until the sleeper is overdue. */
static void take(struct pl_lock *lock)
{
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
        if (try_take(lock))
            return;
        pl_cpu_relax();
    }
    for (unsigned ahead; (ahead = atomic_load_explicit(&lock->overdue, memory_order_relaxed));)
        pl_futex_wait(&lock->overdue, ahead, NULL);

    uint64_t due = pl_now_ns() + OVERDUE_AFTER;
    bool is_overdue = false;
    while (atomic_exchange(&lock->word, HELD_WITH_SLEEPERS) != FREE) {
        if (!is_overdue && (is_overdue = pl_now_ns() >= due))
            lock->overdue++;
        pl_futex_wait(&lock->word, HELD_WITH_SLEEPERS, NULL);
    }
    if (is_overdue && !--lock->overdue)
        pl_futex_wake(&lock->overdue, INT_MAX);
}

static void give(struct pl_lock *lock)
{
    if (atomic_exchange_explicit(&lock->word, FREE, memory_order_release) == HELD_WITH_SLEEPERS)
        pl_futex_wake(&lock->word, 1);
}

static bool is_inside(const struct pl_holder *holder, const struct pl_lock *lock,
                      enum pl_lock_level level)
{
    return atomic_load_explicit(&holder->inside[level], memory_order_acquire) == lock;
}

bool pl_lock_looks_held(const struct pl_lock *lock, enum pl_lock_level level)
{
    const struct pl_holder *favourite =
        atomic_load_explicit(&lock->favourite, memory_order_acquire);
    return atomic_load_explicit(&lock->word, memory_order_relaxed) != FREE ||
           (favourite && is_inside(favourite, lock, level));
}

/* With the word held: makes sure that any favourite is outside, and stays there. */
static bool revoke_bias(struct pl_lock *lock, enum pl_lock_level level, bool wait)
{
    const struct pl_holder *favourite =
        atomic_load_explicit(&lock->favourite, memory_order_relaxed);
    if (!favourite)
        return true;
    if (atomic_load_explicit(&lock->biased_to, memory_order_relaxed)) {
        uint64_t began = pl_now_ns();
        atomic_store(&lock->biased_to, NULL);
        if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0))
            pl_fatal("membarrier(2) has stopped working. Allow it in the seccomp filter.");
        uint64_t now = pl_now_ns();
        lock->unbiased_until = now + PL_MIN(UNBIASED_FOR_COSTS * (now - began), MAX_UNBIASED);
    }
    while (is_inside(favourite, lock, level)) {
        if (!wait)
            return false;
        sched_yield();
    }
    atomic_store_explicit(&lock->favourite, NULL, memory_order_relaxed);
    return true;
}

bool pl_lock_unbiased(struct pl_lock *lock, enum pl_lock_level level, bool wait)
{
    if (pl_unlikely(pl_holder == &nobody))
        get_holder();
    pl_assert(!pl_holder->inside[level]);
    if (wait)
        take(lock);
    else if (pl_lock_looks_held(lock, level) || !try_take(lock))
        return false;
    if (!revoke_bias(lock, level, wait)) {
        give(lock);
        return false;
    }
    return true;
}

void pl_unlock_unbiased(struct pl_lock *lock)
{
    lock->streak = lock->last_holder == pl_holder ? lock->streak + 1 : 0;
    lock->last_holder = pl_holder;
    if (can_bias && lock->streak && lock->streak % STREAK == 0 &&
        pl_now_ns() >= lock->unbiased_until) {
        atomic_store_explicit(&lock->favourite, pl_holder, memory_order_release);
        atomic_store_explicit(&lock->biased_to, pl_holder, memory_order_relaxed);
    }
    give(lock);
}
