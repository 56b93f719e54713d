/* The one way to wait: test the condition, take a step, and test again. */
#ifndef PL_WAIT_H
#define PL_WAIT_H

#include <plenum/progress.h>

#include "am/report.h"
#include "am/thread.h"

/* Whoever meets a wait's condition must announce it. A handler or hook that worked does that by
 * itself; anything else calls pl_wake or pl_wake_threads afterwards. */
struct pl_wait {
    const char *call; /* for the report of a hung job; null if a long wait is no sign of one */
    pl_stall_fn *stalled;
    void *context;
    uint64_t deadline; /* if not 0, no step sleeps past it */
    bool sleeps_soon;  /* as with GASNET_WAIT_BLOCK, whatever the client's mode */
    bool unannounced;  /* nobody will announce the condition, so it never sleeps for long */
    bool cancellable;  /* a cancellation point: nothing is left half done if the thread ends */
    struct pli_patience patience; /* starts at 0 */
};

/* Polls once. The longer that has been in vain, the longer it rests: it spins, yields, and then
 * sleeps until something is announced or its nap is over. Returns whether the poll worked. */
bool pl_wait_step(struct pl_wait *wait);

#define PL_WAIT_WHILE(condition, call_name) \
    for (struct pl_wait wait_ = {.call = (call_name)}; (condition); pl_wait_step(&wait_))

/* plenum_poll_standby. */
void pl_stand_by(void);

/* The rest is for core. */

void pl_waiting_start(void);

/* gasnet_AMPoll, but no cancellation point. */
void pl_poll_for_client(const char *call);

/* Polls until a request that this thread has sent to its own rank has been handled. */
void pl_await_own_request(void);

/* Serves other ranks after the client has finished. */
void pl_wait_at_exit(bool (*done)(void));

#endif
