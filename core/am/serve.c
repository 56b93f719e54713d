#include "am/serve.h"

#include "am/backlog.h"
#include "am/dispatch.h"
#include "am/hold.h"
#include "util/cancel.h"

enum { MAX_BATCHES = 16 };

/* Handles the batch from "next" on, and parks what cannot be handled yet. */
PL_INLINE unsigned dispatch_batch(struct pl_worker *worker, size_t next, size_t end)
{
    size_t taken = pl_dispatch(worker, worker->batch + next, end - next);
    if (pl_likely(next + taken == end))
        return PL_WORKED;
    worker->batch_next = next + taken;
    worker->batch_end = end;
    worker->chores |= PL_PARKED;
    return taken ? PL_WORKED | PL_UNFINISHED : PL_UNFINISHED;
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

/* Lets other threads run handlers, and sends what is owed. */
PL_INLINE void end_dispatch(struct pl_worker *worker)
{
    if (worker->has_handler_lock) {
        pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
        worker->has_handler_lock = false;
    }
    if (worker->owed.parts)
        pl_send_owed(worker);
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

/* What a thread sets aside while it serves. */
struct service {
    struct pl_worker *own;
    bool shields;
    int cancel_state;
};

/* With the serving lock, which end_service releases. */
PL_INLINE struct service begin_service(struct pl_worker *worker)
{
    struct service service = {.own = pl_self.worker, .shields = pl_may_be_cancelled()};
    if (pl_unlikely(service.shields))
        service.cancel_state = pl_forbid_cancellation();
    pl_self.worker = worker;
    pl_self.restricted++;
    return service;
}

PL_INLINE void end_service(struct pl_worker *worker, struct service service)
{
    pl_self.restricted--;
    pl_self.worker = service.own;
    pl_unlock(&worker->serving_lock, PL_SERVING_LEVEL);
    if (pl_unlikely(service.shields))
        pl_restore_cancellation(&service.cancel_state);
}

PL_INLINE unsigned serve(struct pl_worker *worker, size_t max_local, int min_local_batches,
                         bool poll_network)
{
    if (!pl_trylock(&worker->serving_lock, PL_SERVING_LEVEL))
        return PL_UNFINISHED;
    struct service service = begin_service(worker);
    struct pl_link *network = &worker->links[PL_NETWORK];

    unsigned result = pl_unlikely(pl_chores(worker)) ? do_chores(worker) : 0;
    unsigned needs_flush = result;
    if (max_local && !(result & PL_UNFINISHED))
        result |=
            serve_link(worker, &worker->links[PL_SHARED_MEMORY], max_local, min_local_batches);
    if (poll_network && !(result & PL_UNFINISHED))
        result |= needs_flush |= serve_link(worker, network, PL_BATCH, 1);
    end_dispatch(worker);
    if (needs_flush && network->ops.flush) {
        pl_lock_channels(worker);
        network->ops.flush(network->channel);
        pl_unlock_channels(worker);
    }
    end_service(worker, service);
    return result;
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

bool pl_serve_own_request(struct pl_worker *worker, struct pl_header header, const void *args,
                          const void *data, size_t size)
{
    enum { ROOM = PL_FRAME_ALIGN + PL_MAX_HEAD + PL_MAX_OWN_PAYLOAD };
    _Alignas(PL_FRAME_ALIGN) char rooms[PL_LANES][ROOM];
    if (size > PL_MAX_OWN_PAYLOAD || !pl_trylock(&worker->serving_lock, PL_SERVING_LEVEL))
        return false;
    struct service service = begin_service(worker);
    bool served = !pl_chores(worker) && !pl_tags_show_news(worker->tags);
    if (pl_likely(served)) {
        struct pl_arrival request = {rooms[PL_REQUEST_LANE] + PL_FRAME_SIZE, .peer = pl_job.rank};
        struct pl_arrival reply = {rooms[PL_REPLY_LANE] + PL_FRAME_SIZE, .peer = pl_job.rank};
        request.size = (uint32_t)pl_write_whole(request.data, header, args, data, size);
        pl_self.own_reply = &reply;
        served = pl_dispatch(worker, &request, 1);
        pl_self.own_reply = NULL;
        if (reply.size)
            pl_dispatch(worker, &reply, 1); /* its request has won the turn for it */
        end_dispatch(worker);
    }
    end_service(worker, service);
    return served;
}
