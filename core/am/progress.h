/* Polling. */
#ifndef PL_PROGRESS_H
#define PL_PROGRESS_H

#include "am/thread.h"

/* Runs the handlers of what has arrived for this thread's worker, and for any that no thread is
 * polling; then the hooks. Returns whether there was any work. It waits for no other poller, and
 * takes no lock if nothing has come. Not for restricted contexts. */
bool pl_poll(void);

/* Work that every poll ends with while it is active. It runs with no lock held and nothing
 * restricted, in any number of threads at once, so it tries its own lock, after a look at whether
 * that is worth while. It may poll in turn. Returns whether it got anywhere, which is announced as
 * by pl_announce_work. It disables cancellation while it runs the client's code. */
struct pl_hook {
    bool (*run)(void);
    bool watches_device; /* which announces nothing: while it is active, waits only nap briefly */
    unsigned bit;        /* in pl_duties */
};

/* From one thread at a time. A hook stays for ever. */
void pl_add_hook(struct pl_hook *hook);

/* Under a lock of the hook's own. Every poll reads the word, so it is written only for a change. */
PL_INLINE void pl_activate_hook(const struct pl_hook *hook, bool active)
{
    if (active == !(atomic_load_explicit(&pl_duties, memory_order_relaxed) & hook->bit))
        pl_duties ^= hook->bit;
}

PL_INLINE bool pl_any_hook_is_active(void)
{
    return atomic_load_explicit(&pl_duties, memory_order_relaxed) & PL_HOOK_DUTIES;
}

/* Grows with every message handled, every one-sided operation done and every announcement, and
 * acquires their work. */
size_t pl_arrival_count(void);

/* After work that a client may be waiting for: wakes this process's sleepers, and ends each
 * thread's current or next plenum_poll_wait. */
void pl_announce_work(void);

/* What the AM-2 call that a thread is in asks of its polls. A callback hides it while it runs. */
extern _Thread_local struct pl_amx_call {
    struct pli_amx_bundle *serving; /* whose handlers they run */
    struct pl_counter *own_replies; /* in AM_Poll: counts those that it sends to this rank */
} pl_amx_call __attribute__((tls_model("initial-exec")));

/* The rest is for core. */

/* The bits of the hooks that watch a device. */
extern unsigned pl_device_duties;

/* For a wait whose last poll has only just found nothing. It takes one neighbour's message at most,
 * since looking for a second would be a cache miss ahead of the first one's handler. */
bool pl_poll_again(void);

/* Returns whether all that had come for this thread's worker has surely been handled. */
bool pl_drain_own_worker(void);

#endif
