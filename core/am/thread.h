/* Each thread's state, and the checks that it may make a call where it is. */
#ifndef PL_THREAD_H
#define PL_THREAD_H

#include <stdatomic.h>

#include "util/base.h"

/* What a peer's message has this rank read or write. */
struct pl_access {
    const char *what; /* as in "a put"; null if there is none */
    const void *address;
    size_t size;
    pl_rank source;
};

struct pl_thread {
    /* Its messages go through this: its own worker, or in a handler the one that it is serving.
     * Until it first sends, this is pl_no_worker, whose direct path is always closed. */
    struct pl_worker *worker;
    /* How many handlers, handler-safe locks and prepared messages it is inside. Code that calls
     * the client under a lock counts too. While it is not 0, nothing may poll or block. */
    unsigned restricted;
    unsigned requests_since_poll, own_requests, uncounted_polls, turned_away; /* progress.c's */
    unsigned empty_polls, brief_polls_left, yields_as_sender;                 /* wait.c's */
    uint64_t no_yields_until;                                                 /* wait.c's */
    struct pl_own_message *own_reply;                                         /* loopback.c's */
    size_t queued_reply_bytes; /* rises with each reply that finds no room */
    /* Kept only while there are several workers. */
    unsigned polls_in_run, last_turn, last_served;
    uint64_t last_poll;
    bool is_first;            /* it started the library */
    bool counted;             /* in pl_thread_count */
    bool stands_by;           /* it polls only for want of others, and is never counted */
    bool claims_worker;       /* it counts among its worker's threads */
    struct pl_access guarded; /* guard.h's */
};

extern _Thread_local struct pl_thread pl_self __attribute__((tls_model("initial-exec")));

/* The client's live threads that have polled or sent. */
extern atomic_uint pl_thread_count;

/* What a poll by the first thread must see to, beside the first worker's rings and chores: a bit
 * for each active hook, and one that may outlast its cause: other threads or workers, a network, or
 * too few cores. */
enum { PL_MAX_HOOKS = 8, PL_HOOK_DUTIES = (1 << PL_MAX_HOOKS) - 1, PL_COMPANY = 1 << PL_MAX_HOOKS };
extern atomic_uint pl_duties;

extern bool pl_started;

/* The client has returned from main, and this rank only serves the others. */
extern atomic_bool pl_finished;

_Noreturn PL_COLD void pl_fail_context(const char *call);

PL_INLINE void pl_check_started(const char *call)
{
    if (pl_unlikely(!pl_started))
        pl_fail_context(call);
}

/* Every call that may poll or block starts with this. */
PL_INLINE void pl_check_may_block(const char *call)
{
    if (pl_unlikely(pl_self.restricted || !pl_started))
        pl_fail_context(call);
}

extern struct pl_worker pl_no_worker;
PL_COLD struct pl_worker *pl_claim_worker(void);

/* The worker to send through. A thread's first send chooses one that no other live thread has, as
 * far as the limit allows, and the thread keeps it, so that its messages stay in order. A send
 * under a lock makes no choice: a client's call that sends so calls this beforehand. */
PL_INLINE struct pl_worker *pl_choose_worker(void)
{
    return pl_likely(pl_self.worker != &pl_no_worker) ? pl_self.worker : pl_claim_worker();
}

/* The rest is for core. */

/* The worker that the thread's polls attend. */
struct pl_worker *pl_polled_worker(void);

/* Handlers run with cancellation disabled, except in a program that shows no sign of threads, where
 * that would only cost time. */
PL_INLINE bool pl_may_be_cancelled(void)
{
    return !pl_self.is_first || atomic_load_explicit(&pl_thread_count, memory_order_relaxed) > 1;
}

void pl_threads_start(void);
/* Lets guard.h work in this thread: a fault whose signal is blocked kills at once. */
void pl_thread_admit_faults(void);

/* The thread gives up its place in the count, and sends through the first worker. So the others
 * keep the paths of a process with one thread fewer. */
void pl_thread_stand_by(void);

PL_COLD void pl_count_new_thread(void);

PL_INLINE void pl_count_thread(void)
{
    if (pl_unlikely(!pl_self.counted))
        pl_count_new_thread();
}

#endif
