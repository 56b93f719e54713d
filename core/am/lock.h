/* A biased lock. An atomic exchange would wait for a sender's earlier stores to reach the
 * receiver's cache, which costs several times a message. So a lock that one thread keeps taking
 * becomes biased to it, and is then taken with plain stores. This is Dekker's algorithm, in which
 * the thread that revokes the bias pays for both fences, with membarrier(2). */
#ifndef PL_LOCK_H
#define PL_LOCK_H

#include <stdatomic.h>

#include "util/base.h"

/* A lock is always taken at one level, and a thread holds at most one lock of each. It may wait
 * only for a lock of a later level than those that it holds. */
enum pl_lock_level {
    PL_SERVING_LEVEL, /* a worker's arrivals */
    PL_HANDLER_LEVEL, /* the client's handlers */
    PL_OBJECT_LEVEL,  /* an object of a layer above, such as a team */
    PL_INNER_LEVEL,   /* a table or queue of theirs, held only for moments */
    PL_CHANNEL_LEVEL, /* a worker's channels */
    PL_LOCK_LEVELS
};

/* A thread, as locks know it. Holders are never freed, so a lock may point at one for ever: a new
 * thread takes over the holder of one that has ended, and its biases with it. */
struct pl_holder {
    _Alignas(PL_NO_SHARING) const struct pl_lock *_Atomic inside[PL_LOCK_LEVELS]; /* held by bias */
    struct pl_holder *next_spare;
};

/* Zeroed memory is a free lock. */
struct pl_lock {
    struct pl_holder *_Atomic biased_to;
    atomic_uint word;    /* a futex: free, held, or held with sleepers */
    atomic_uint overdue; /* a futex: how many have waited so long that newcomers stand back */
    /* The rest is written under the word. */
    unsigned streak;
    uint64_t unbiased_until;
    struct pl_holder *_Atomic favourite; /* has the bias, or lost it and may still be inside */
    struct pl_holder *last_holder;
};

/* Until the thread first takes a lock, this is a stand-in to which no lock is biased. */
extern _Thread_local struct pl_holder *pl_holder __attribute__((tls_model("initial-exec")));

void pl_locks_start(void);
bool pl_lock_unbiased(struct pl_lock *lock, enum pl_lock_level level, bool wait);
void pl_unlock_unbiased(struct pl_lock *lock);

/* A hint that writes nothing. */
bool pl_lock_looks_held(const struct pl_lock *lock, enum pl_lock_level level);

PL_INLINE void pl_unlock_by_bias(enum pl_lock_level level)
{
    atomic_store_explicit(&pl_holder->inside[level], NULL, memory_order_release);
}

PL_INLINE bool pl_lock_by_bias(struct pl_lock *lock, enum pl_lock_level level)
{
    struct pl_holder *self = pl_holder;
    if (pl_unlikely(atomic_load_explicit(&lock->biased_to, memory_order_relaxed) != self))
        return false;
    /* Release: a revoker of the lock that the slot named before may see only this store. */
    atomic_store_explicit(&self->inside[level], lock, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst); /* the revoker's membarrier makes this a real one */
    if (pl_likely(atomic_load_explicit(&lock->biased_to, memory_order_acquire) == self))
        return true;
    pl_unlock_by_bias(level);
    return false;
}

PL_INLINE void pl_lock(struct pl_lock *lock, enum pl_lock_level level)
{
    if (!pl_lock_by_bias(lock, level))
        pl_lock_unbiased(lock, level, true);
}

/* May fail while another thread merely tries, too. */
PL_INLINE bool pl_trylock(struct pl_lock *lock, enum pl_lock_level level)
{
    return pl_lock_by_bias(lock, level) || pl_lock_unbiased(lock, level, false);
}

PL_INLINE void pl_unlock(struct pl_lock *lock, enum pl_lock_level level)
{
    if (pl_likely(atomic_load_explicit(&pl_holder->inside[level], memory_order_relaxed)))
        pl_unlock_by_bias(level);
    else
        pl_unlock_unbiased(lock);
}

#endif
