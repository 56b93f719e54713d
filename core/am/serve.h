/* Serving one worker: its chores, and the handlers of what its channels report. */
#ifndef PL_SERVE_H
#define PL_SERVE_H

#include "am/message.h"
#include "am/thread.h"
#include "am/worker.h"

/* Bits of the result. Unfinished: another thread has the worker, or the turn to run handlers. */
enum { PL_WORKED = 1, PL_UNFINISHED = 2 };

/* Polls shared memory for up to max_local messages a batch, unless that is 0. */
unsigned pl_serve(struct pl_worker *worker, size_t max_local, bool poll_network);

/* The usual case, with its addresses and conditions as constants. */
unsigned pl_serve_first_locally(size_t max);

/* After a request to this rank itself: handles that and its reply, and gives their room back. */
unsigned pl_serve_own_messages(struct pl_worker *worker);

/* A small request to this rank itself, and its reply, need no ring. Returns false, having done
 * nothing, if the request might overtake another, or must wait for its turn. */
enum { PL_MAX_OWN_PAYLOAD = 4096 };
bool pl_serve_own_request(struct pl_worker *worker, struct pl_header header, const void *args,
                          const void *data, size_t size);

/* From that request's handler. Returns false for any other. */
PL_INLINE bool pl_keep_own_reply(struct pl_header header, const void *args, const void *data,
                                 size_t size)
{
    struct pl_arrival *reply = pl_self.own_reply;
    if (!reply || size > PL_MAX_OWN_PAYLOAD)
        return false;
    reply->size = (uint32_t)pl_write_whole(reply->data, header, args, data, size);
    return true;
}

/* This is the process's only thread that communicates, and no peer uses a further worker. */
PL_INLINE bool pl_is_alone(void)
{
    return pl_likely(pl_self.counted) && pl_likely(pl_workers_in_use() == 1) &&
           pl_likely(atomic_load_explicit(&pl_thread_count, memory_order_relaxed) == 1);
}

#endif
