/* Non-contiguous transfers with GEX_FLAG_IMMEDIATE, which may neither wait nor copy their source.
 * One sends until a step of it has had to queue. A poll resumes it once that step has left. */
#include "transfer.h"

#include <stdlib.h>

struct deferred {
    struct pl_node node;
    struct pl_vis_rest rest; /* its walks follow in the same block, and then the notice's payload */
    struct pl_counter queued; /* a mark in the backlog */
    struct pl_counter parts;
    struct pl_counter *whole; /* the operation's, in which all this is one part */
    gex_EP_Location_t peer;
    struct pl_worker *worker; /* whichever thread resumes it; another's requests may be held back */
    struct pl_vis_completion completion;
    size_t bytes;
};

/* The transfers in one lane of one worker, to one peer. They wait for the same thing, so a poll
 * looks only at the first. */
struct line {
    struct pl_node node;
    struct line *next_to_peer;
    const struct pl_worker *worker;
    unsigned lane;
    struct pl_queue transfers;
};

static bool resume(void);
static struct pl_hook hook = {.run = resume};
static struct pl_lock lock;
static struct line **lines_to;  /* by job rank; all are made on first use, and kept */
static struct pl_queue waiting; /* the lines that are not empty */

void pl_vis_immediate_start(void)
{
    pl_add_hook(&hook);
}

static unsigned lane_of(const struct pl_vis_rest *rest)
{
    return rest->target.one_sided && !rest->is_packed ? PL_TRANSFER_LANE : PL_REQUEST_LANE;
}

static void send_while_there_is_room(struct pl_vis_rest *rest, struct pl_counter *counter)
{
    do
        pl_vis_send_next(rest, counter, PL_QUEUE);
    while (rest->size && !pl_lane_waits(rest->target.peer, lane_of(rest)));
}

static struct line *line_of(const struct deferred *transfer)
{
    if (!lines_to)
        lines_to = pl_calloc(pl_job.size, sizeof(struct line *));
    unsigned lane = lane_of(&transfer->rest);
    struct line **at = &lines_to[transfer->peer.gex_rank];
    while (*at && ((*at)->worker != transfer->worker || (*at)->lane != lane))
        at = &(*at)->next_to_peer;
    if (!*at) {
        *at = pl_malloc(sizeof **at);
        **at = (struct line){.worker = transfer->worker, .lane = lane};
    }
    return *at;
}

static void wait_for_poll(struct deferred *transfer)
{
    if (transfer->rest.size)
        pl_mark_backlog(transfer->rest.target.peer, lane_of(&transfer->rest), &transfer->queued);
    pl_lock(&lock, PL_INNER_LEVEL);
    struct line *line = line_of(transfer);
    if (!line->transfers.first)
        pl_queue_push(&waiting, &line->node);
    pl_queue_push(&line->transfers, &transfer->node);
    pl_activate_hook(&hook, true);
    pl_unlock(&lock, PL_INNER_LEVEL);
}

static struct deferred *defer(const struct pl_vis_rest *rest, gex_EP_Location_t peer,
                              const struct pl_vis_completion *completion, struct pl_counter *whole)
{
    size_t dest_size = pl_walk_size(rest->dest), source_size = pl_walk_size(rest->source);
    size_t payload = completion->handler ? completion->size : 0;
    size_t bytes = sizeof(struct deferred) + dest_size + source_size + payload;
    struct deferred *transfer = pl_malloc(bytes);
    char *behind = (char *)(transfer + 1);
    *transfer = (struct deferred){.rest = *rest,
                                  .whole = whole,
                                  .peer = peer,
                                  .worker = pl_choose_worker(),
                                  .completion = *completion,
                                  .bytes = bytes};
    transfer->rest.dest = memcpy(behind, rest->dest, dest_size);
    transfer->rest.source = memcpy(behind + dest_size, rest->source, source_size);
    if (payload)
        transfer->completion.source =
            memcpy(behind + dest_size + source_size, completion->source, payload);
    whole->started++;
    pl_budget_charge(PL_WAITING_REQUESTS, bytes);
    return transfer;
}

bool pl_vis_send_immediately(struct pl_vis_rest *rest, gex_EP_Location_t peer,
                             const struct pl_vis_completion *completion, struct pl_counter *counter)
{
    if (!pl_may_queue(peer.gex_rank, lane_of(rest), rest->is_packed ? rest->size : 0))
        return false;
    /* The notice must know when this transfer's own parts have ended. */
    if (completion->handler) {
        if (pl_budget_is_spent(PL_WAITING_REQUESTS) ||
            pl_lane_waits(peer.gex_rank, PL_REQUEST_LANE))
            return false;
        struct deferred *transfer = defer(rest, peer, completion, counter);
        send_while_there_is_room(&transfer->rest, &transfer->parts);
        rest->size = transfer->rest.size;
        wait_for_poll(transfer);
    } else {
        send_while_there_is_room(rest, counter);
        if (rest->size)
            wait_for_poll(defer(rest, peer, completion, counter));
    }
    return true;
}

static bool is_ready(const struct pl_node *node)
{
    const struct deferred *transfer = PL_ENTRY(node, struct deferred, node);
    return transfer && pl_counter_done(transfer->rest.size ? &transfer->queued : &transfer->parts);
}

static struct pl_queue take_ready(void)
{
    struct pl_queue ready = {0};
    pl_lock(&lock, PL_INNER_LEVEL);
    struct pl_queue all = pl_queue_take(&waiting);
    for (struct line *line; (line = PL_ENTRY(pl_queue_pop(&all), struct line, node));) {
        while (is_ready(line->transfers.first))
            pl_queue_push(&ready, pl_queue_pop(&line->transfers));
        if (line->transfers.first)
            pl_queue_push(&waiting, &line->node);
    }
    pl_activate_hook(&hook, waiting.first != NULL);
    pl_unlock(&lock, PL_INNER_LEVEL);
    return ready;
}

static bool resume(void)
{
    struct pl_queue ready = take_ready();
    bool any = ready.first;
    struct pl_worker *own = pl_self.worker;
    for (struct deferred *transfer;
         (transfer = PL_ENTRY(pl_queue_pop(&ready), struct deferred, node));) {
        pl_self.worker = transfer->worker;
        if (transfer->rest.size) {
            send_while_there_is_room(&transfer->rest, &transfer->parts);
            wait_for_poll(transfer);
            continue;
        }
        if (transfer->completion.handler)
            pl_vis_notify(transfer->peer, &transfer->completion, PL_QUEUE);
        pl_counter_finish(transfer->whole, 1);
        pl_budget_refund(PL_WAITING_REQUESTS, transfer->bytes);
        free(transfer);
    }
    pl_self.worker = own;
    return any;
}
