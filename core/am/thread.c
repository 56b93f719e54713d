#include "am/thread.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>

#include "job/fatal.h"
#include "util/clock.h"
#include "util/futex.h"

/* Ending a bias interrupts every running thread. The longer that took, the longer the streak that
 * earns the next one. */
enum { LEAST_STREAK = 16, LONGEST_STREAK = 4096, EVICTION_NS_A_TAKING = 16 };
enum { SPINS_BEFORE_SLEEP = 64 };
enum { FREE, HELD, HELD_WITH_SLEEPERS };

_Thread_local struct pl_thread pl_self;
struct pl_lock pl_locks[PL_LOCKS];
atomic_uint pl_thread_count;

static pthread_key_t thread_key;
static bool can_bias;

static bool try_take(struct pl_lock *lock)
{
    unsigned expected = FREE;
    return atomic_load_explicit(&lock->word, memory_order_relaxed) == FREE &&
           atomic_compare_exchange_strong(&lock->word, &expected, HELD);
}

static void take(struct pl_lock *lock)
{
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
        if (try_take(lock))
            return;
        pl_cpu_relax();
    }
    while (atomic_exchange(&lock->word, HELD_WITH_SLEEPERS) != FREE)
        pl_futex_wait(&lock->word, HELD_WITH_SLEEPERS, NULL);
}

static void give(struct pl_lock *lock)
{
    if (atomic_exchange_explicit(&lock->word, FREE, memory_order_release) == HELD_WITH_SLEEPERS)
        pl_futex_wake(&lock->word, 1);
}

/* No lock may point at a thread's state once that is gone. */
static void forget_thread(void *state)
{
    for (struct pl_lock *lock = pl_locks; lock < pl_locks + PL_LOCKS; lock++) {
        take(lock);
        if (lock->favourite == state) {
            atomic_store(&lock->biased_to, NULL);
            lock->favourite = NULL;
        }
        give(lock);
    }
    pl_self.registered = false;
    pl_thread_count--;
}

void pl_threads_start(void)
{
    if (pthread_key_create(&thread_key, forget_thread))
        pl_fatal("no thread-specific key is left. Make fewer before starting Plenum.");
    /* Registering is quick only while the process has one thread. A child of fork inherits it. */
    can_bias = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

/* With the word held: makes sure that the favourite thread is outside, and stays there. */
static bool evict_favourite(struct pl_lock *lock, enum pl_lock_id id, bool wait)
{
    const atomic_bool *inside = &lock->favourite->holds_by_bias[id];
    if (atomic_load_explicit(&lock->biased_to, memory_order_relaxed)) {
        if (!wait && atomic_load_explicit(inside, memory_order_relaxed))
            return false;
        uint64_t began = pl_now_ns();
        atomic_store(&lock->biased_to, NULL);
        if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0))
            pl_fatal("membarrier(2) has stopped working. Allow it in the seccomp filter.");
        lock->penalty = PL_MIN((pl_now_ns() - began) / EVICTION_NS_A_TAKING, LONGEST_STREAK);
    }
    while (atomic_load_explicit(inside, memory_order_acquire)) {
        if (!wait)
            return false;
        sched_yield();
    }
    lock->favourite = NULL;
    return true;
}

bool pl_lock_unbiased(enum pl_lock_id id, bool wait)
{
    struct pl_lock *lock = &pl_locks[id];
    if (!pl_self.registered) {
        pl_self.registered = true;
        pl_thread_count++;
        pthread_setspecific(thread_key, &pl_self);
    }
    if (wait)
        take(lock);
    else if (!try_take(lock))
        return false;
    if (lock->favourite && !evict_favourite(lock, id, wait)) {
        give(lock);
        return false;
    }
    return true;
}

void pl_unlock_unbiased(enum pl_lock_id id)
{
    struct pl_lock *lock = &pl_locks[id];
    lock->streak = lock->last_holder == &pl_self ? lock->streak + 1 : 0;
    lock->last_holder = &pl_self;
    if (can_bias && lock->streak >= LEAST_STREAK + lock->penalty) {
        lock->streak = 0;
        lock->favourite = &pl_self;
        atomic_store_explicit(&lock->biased_to, &pl_self, memory_order_release);
    }
    give(lock);
}
