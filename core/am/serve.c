#include "am/serve.h"

#include "am/backlog.h"
#include "am/dispatch.h"
#include "am/hold.h"

enum { MAX_BATCHES = 16 };

/* Beside the bits of serve.h. */
enum { DISPATCHED = 4 };

/* Handles the batch from "next" on, and parks what cannot be handled yet. */
PL_INLINE unsigned dispatch_batch(struct pl_worker *worker, size_t next, size_t end)
{
    size_t taken = pl_dispatch(worker, worker->batch + next, end - next);
    unsigned result = pl_count_handled(worker, taken) ? DISPATCHED | PL_WORKED : DISPATCHED;
    if (pl_likely(next + taken == end))
        return result;
    worker->batch_next = next + taken;
    worker->batch_end = end;
    worker->chores |= PL_PARKED;
    return result | PL_UNFINISHED;
}

/* Handlers run without the channel lock, so other threads can send meanwhile. */
PL_INLINE unsigned serve_link(struct pl_worker *worker, struct pl_link *link, size_t max,
                              int min_batches)
{
    unsigned result = 0;
    size_t total = 0, count = 0;
    for (int batch = 0; batch < MAX_BATCHES; batch++) {
        pl_lock_channels(worker);
        total += count = link->ops.poll(link->channel, worker->batch, max);
        pl_count_up(&link->received, count);
        pl_unlock_channels(worker);
        if (!count)
            break;
        result |= dispatch_batch(worker, 0, count);
        if ((count < PL_BATCH && batch + 1 >= min_batches) || result & PL_UNFINISHED)
            break;
    }
    if (link == &worker->links[PL_SHARED_MEMORY])
        pl_pacing_note(&worker->pacing, atomic_load_explicit(&link->sent, memory_order_relaxed),
                       total, count < max);
    return result;
}

static PL_NOINLINE unsigned do_chores(struct pl_worker *worker)
{
    unsigned result = 0;
    if (pl_chores(worker) & PL_BACKLOGS) {
        pl_lock_channels(worker);
        result = pl_flush_backlogs(worker) ? PL_WORKED : 0;
        pl_unlock_channels(worker);
    }
    if (pl_chores(worker) & PL_PARKED) {
        worker->chores &= ~PL_PARKED;
        result |= dispatch_batch(worker, worker->batch_next, worker->batch_end);
    }
    if (pl_chores(worker) & PL_HOLDS && !(result & PL_UNFINISHED) &&
        pl_release_holds(worker, pl_dispatch_held))
        result |= PL_WORKED;
    return result;
}

PL_INLINE unsigned serve(struct pl_worker *worker, size_t max_local, int min_local_batches,
                         bool poll_network)
{
    if (!pl_trylock(&worker->serving_lock, PL_SERVING_LEVEL))
        return PL_UNFINISHED;
    struct pl_service service = pl_begin_service(worker);
    struct pl_link *network = &worker->links[PL_NETWORK];

    unsigned result = pl_unlikely(pl_chores(worker)) ? do_chores(worker) : 0;
    unsigned needs_flush = result;
    if (max_local && !(result & PL_UNFINISHED))
        result |=
            serve_link(worker, &worker->links[PL_SHARED_MEMORY], max_local, min_local_batches);
    if (poll_network && !(result & PL_UNFINISHED))
        result |= needs_flush |= serve_link(worker, network, PL_BATCH, 1);
    pl_end_dispatch(worker);
    if (needs_flush && network->ops.flush) {
        pl_lock_channels(worker);
        network->ops.flush(network->channel);
        pl_unlock_channels(worker);
    }
    pl_end_service(worker, service);
    return result & ~DISPATCHED;
}

unsigned pl_serve(struct pl_worker *worker, size_t max_local, bool poll_network)
{
    return serve(worker, max_local, 1, poll_network);
}

unsigned pl_serve_first_locally(size_t max)
{
    return serve(&pl_first_worker, max, 1, false);
}

unsigned pl_serve_own_messages(struct pl_worker *worker)
{
    return serve(worker, PL_BATCH, 3, false);
}
