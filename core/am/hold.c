#include "am/hold.h"

#include <stdlib.h>

struct held {
    struct pl_node node;
    struct pl_arrival arrival;
    _Alignas(PL_FRAME_ALIGN) char frame[];
};

/* One peer's requests, in order. Never empty. */
struct pl_hold {
    struct pl_node node;
    pl_rank peer;
    struct pl_queue requests;
};

/* By topic, or else by handler: the library's indices lie below the client's. */
static atomic_bool replies_in_bulk[2][UINT8_MAX + 1];

static atomic_bool *bulk_mark_of(const struct pl_header *request)
{
    return request->topic ? &replies_in_bulk[1][request->topic]
                          : &replies_in_bulk[0][request->handler];
}

void pl_note_bulky_reply(const struct pl_header *request)
{
    atomic_store_explicit(bulk_mark_of(request), true, memory_order_relaxed);
}

/* A request to oneself is handled before its call returns, so only its own replies may delay it. */
static bool needs_budget(struct pl_worker *worker, const struct pl_arrival *request)
{
    return pl_peer_of(worker, request->peer)->reply_bytes ||
           (request->peer != pl_job.rank && *bulk_mark_of(request->data));
}

static bool must_wait(struct pl_worker *worker, const struct pl_arrival *request, bool may_overdraw)
{
    return pl_peer_of(worker, request->peer)->congested ||
           (!may_overdraw && pl_budget_is_spent(PL_WAITING_REPLIES) &&
            needs_budget(worker, request));
}

static void set_hold(struct pl_worker *worker, pl_rank peer, struct pl_hold *hold)
{
    struct pl_link *link = &worker->links[pl_transport_to(peer)];
    pl_peer_of(worker, peer)->hold = hold;
    worker->holding += hold ? 1U : -1U;
    if (link->ops.pause) {
        pl_lock_channels(worker);
        link->ops.pause(link->channel, peer, hold != NULL);
        pl_unlock_channels(worker);
    }
}

bool pl_hold_back(struct pl_worker *worker, const struct pl_arrival *message)
{
    struct pl_hold *hold = pl_peer_of(worker, message->peer)->hold;
    if (pl_lane_of(*(struct pl_header *)message->data) == PL_REPLY_LANE ||
        (!hold && !must_wait(worker, message, false)))
        return false;

    if (!hold) {
        hold = pl_calloc(1, sizeof *hold);
        hold->peer = message->peer;
        pl_queue_push(&worker->holds, &hold->node);
        set_hold(worker, message->peer, hold);
        worker->chores |= PL_HOLDS;
    }
    struct held *held = pl_malloc(sizeof *held + PL_FRAME_SIZE + message->size);
    held->arrival = *message;
    held->arrival.data = memcpy(held->frame + PL_FRAME_SIZE, message->data, message->size);
    pl_queue_push(&hold->requests, &held->node);
    return true;
}

/* The worker that frees some budget is the first to see it, and may spend it all again. So whenever
 * the account has had room, every other worker may overdraw it for one request. */
static bool release(struct pl_worker *worker, const struct pl_arrival *request,
                    pl_held_handler *handle)
{
    unsigned reopening = pl_budget.reopenings[PL_WAITING_REPLIES];
    bool draws = needs_budget(worker, request);
    if (must_wait(worker, request, worker->last_reopening != reopening) || !handle(worker, request))
        return false;
    if (draws)
        worker->last_reopening = reopening;
    return true;
}

bool pl_release_holds(struct pl_worker *worker, pl_held_handler *handle)
{
    bool worked = false;
    struct pl_queue all = pl_queue_take(&worker->holds), served = {0};
    for (struct pl_node *node; (node = pl_queue_pop(&all));) {
        struct pl_hold *hold = PL_ENTRY(node, struct pl_hold, node);
        bool any = false;
        for (struct held *held; (held = PL_ENTRY(hold->requests.first, struct held, node)) &&
                                release(worker, &held->arrival, handle);
             any = true) {
            pl_queue_pop(&hold->requests);
            free(held);
        }
        worked |= any;
        if (hold->requests.first) {
            pl_queue_push(any ? &served : &worker->holds, node);
        } else {
            set_hold(worker, hold->peer, NULL);
            free(hold);
        }
    }
    pl_queue_append(&worker->holds, served); /* the others get the budget first next time */
    if (!worker->holds.first)
        worker->chores &= ~PL_HOLDS;
    return worked;
}
