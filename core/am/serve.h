/* Serving one worker: its chores, and the handlers of what its channels report. */
#ifndef PL_SERVE_H
#define PL_SERVE_H

#include "am/dispatch.h"
#include "am/thread.h"
#include "am/worker.h"
#include "util/cancel.h"

/* Bits of the result. Unfinished: another thread has the worker, or the turn to run handlers. */
enum { PL_WORKED = 1, PL_UNFINISHED = 2 };

/* Polls shared memory for up to max_local messages a batch, unless that is 0. */
unsigned pl_serve(struct pl_worker *worker, size_t max_local, bool poll_network);

/* The usual case, with its addresses and conditions as constants. */
unsigned pl_serve_first_locally(size_t max);

/* After a request to this rank itself: handles that and its reply, and gives their room back. */
unsigned pl_serve_own_messages(struct pl_worker *worker);

/* What a thread sets aside while it serves. */
struct pl_service {
    struct pl_worker *own;
    bool shields;
    int cancel_state;
};

/* With the serving lock, which pl_end_service releases. */
PL_INLINE struct pl_service pl_begin_service(struct pl_worker *worker)
{
    struct pl_service service = {.own = pl_self.worker, .shields = pl_may_be_cancelled()};
    if (pl_unlikely(service.shields))
        service.cancel_state = pl_forbid_cancellation();
    pl_self.worker = worker;
    pl_self.restricted++;
    return service;
}

PL_INLINE void pl_end_service(struct pl_worker *worker, struct pl_service service)
{
    pl_self.restricted--;
    pl_self.worker = service.own;
    pl_unlock(&worker->serving_lock, PL_SERVING_LEVEL);
    if (pl_unlikely(service.shields))
        pl_restore_cancellation(&service.cancel_state);
}

/* Lets other threads run handlers, and sends what is owed. */
PL_INLINE void pl_end_dispatch(struct pl_worker *worker)
{
    if (worker->has_handler_lock) {
        pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
        worker->has_handler_lock = false;
    }
    if (pl_unlikely(worker->owed.parts))
        pl_send_owed(worker);
}

/* This is the process's only thread that communicates, and no peer uses a further worker. */
PL_INLINE bool pl_is_alone(void)
{
    return pl_likely(pl_self.counted) && pl_likely(pl_workers_in_use() == 1) &&
           pl_likely(atomic_load_explicit(&pl_thread_count, memory_order_relaxed) == 1);
}

#endif
