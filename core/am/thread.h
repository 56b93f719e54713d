/* Each thread's state, and the few locks that guard the library. */
#ifndef PL_THREAD_H
#define PL_THREAD_H

#include <stdatomic.h>

#include "util/base.h"

/* A thread that holds the progress lock may take a conduit's lock; no other nesting is allowed. */
enum pl_lock_id {
    PL_PROGRESS_LOCK, /* held while handlers and hooks run, so they never run concurrently */
    PL_LOCAL_LOCK,    /* the shared-memory conduit */
    PL_NETWORK_LOCK,
    PL_LOCKS
};

struct pl_thread {
    atomic_bool holds_by_bias[PL_LOCKS];
    bool registered;     /* its end will be noticed */
    unsigned restricted; /* handlers, handler-safe locks and prepared messages that it is inside */
    unsigned requests_since_poll;
    unsigned empty_polls;
};

extern _Thread_local struct pl_thread pl_self __attribute__((tls_model("initial-exec")));

/* An atomic exchange would wait for the sender's earlier stores to reach the receiver's cache,
 * which costs several times a message. So a lock that one thread keeps taking becomes biased to it,
 * and is then taken with plain stores. Another thread ends the bias with membarrier(2). */
extern struct pl_lock {
    _Alignas(PL_NO_SHARING) struct pl_thread *_Atomic biased_to;
    atomic_uint word; /* a futex: free, held, or held with sleepers */
    /* The rest belongs to the word. */
    struct pl_thread *favourite; /* has the bias, or lost it and may still be inside */
    struct pl_thread *last_holder;
    unsigned streak, penalty;
} pl_locks[PL_LOCKS];

/* Live threads that have taken a lock. Usually those are one of the client's and the caretaker. */
extern atomic_uint pl_thread_count;
enum { PL_USUAL_THREADS = 2 };

void pl_threads_start(void);
bool pl_lock_unbiased(enum pl_lock_id id, bool wait);
void pl_unlock_unbiased(enum pl_lock_id id);

PL_INLINE void pl_unlock_by_bias(enum pl_lock_id id)
{
    atomic_store_explicit(&pl_self.holds_by_bias[id], false, memory_order_release);
}

PL_INLINE bool pl_lock_by_bias(enum pl_lock_id id)
{
    atomic_store_explicit(&pl_self.holds_by_bias[id], true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* the revoker's membarrier makes this a real one */
    if (pl_likely(atomic_load_explicit(&pl_locks[id].biased_to, memory_order_acquire) == &pl_self))
        return true;
    pl_unlock_by_bias(id);
    return false;
}

PL_INLINE void pl_lock(enum pl_lock_id id)
{
    if (!pl_lock_by_bias(id))
        pl_lock_unbiased(id, true);
}

PL_INLINE bool pl_trylock(enum pl_lock_id id)
{
    return pl_lock_by_bias(id) || pl_lock_unbiased(id, false);
}

PL_INLINE void pl_unlock(enum pl_lock_id id)
{
    if (pl_likely(atomic_load_explicit(&pl_self.holds_by_bias[id], memory_order_relaxed)))
        pl_unlock_by_bias(id);
    else
        pl_unlock_unbiased(id);
}

#endif
