#include "am/backlog.h"

#include <stdlib.h>

#include "am/budget.h"
#include "am/directory.h"
#include "am/guard.h"
#include "am/pieces.h"

/* A peer's requests are held back while this much memory waits to be sent to it as replies. */
enum { CONGESTED_BYTES = 1 << 20 };

struct queued {
    struct pl_node node;
    size_t bytes;
    enum { MESSAGE, TRANSFER, MARK } kind;
    struct pl_counter *counter; /* unless null, has a part that finishes when this has left */
    union {
        struct pl_outgoing message;
        struct pl_outgoing_transfer transfer;
    };
    uint32_t args[PL_MAX_HEAD / sizeof(uint32_t)];
    char data[];
};

struct pl_backlog {
    struct pl_node node;
    pl_rank peer;
    unsigned first_lane;
    struct pl_queue lanes[PL_BACKLOG_LANES];
};

static enum pl_account account_of(unsigned lane)
{
    return lane == PL_REPLY_LANE ? PL_WAITING_REPLIES : PL_WAITING_REQUESTS;
}

bool pl_can_afford(unsigned lane, size_t copied)
{
    return copied <= PL_SMALL_CHANGE || !pl_budget_is_spent(account_of(lane));
}

/* "by" may be negative. */
static void count_reply_bytes(struct pl_worker *worker, pl_rank rank, size_t by)
{
    struct pl_peer *peer = pl_peer_of(worker, rank);
    pl_count_up(&peer->reply_bytes, by);
    bool congested = peer->congested;
    if (congested ? peer->reply_bytes <= CONGESTED_BYTES / 2
                  : peer->reply_bytes > CONGESTED_BYTES) {
        peer->congested = !congested;
        worker->holding += congested ? -1U : 1U;
    }
}

/* Joining a backlog. */

static struct pl_backlog *begin_backlog(struct pl_worker *worker, pl_rank peer)
{
    struct pl_backlog *backlog = pl_peer_of(worker, peer)->backlog = pl_calloc(1, sizeof *backlog);
    backlog->peer = peer;
    pl_queue_push(&worker->backlogs, &backlog->node);
    worker->chores |= PL_BACKLOGS;
    pl_rouse_progress_thread();
    return backlog;
}

/* Returns a new last entry, with room for so much data. It is a mark until it is filled in. */
static struct queued *enqueue(struct pl_worker *worker, pl_rank peer, unsigned lane, size_t copied,
                              struct pl_counter *counter)
{
    struct queued *entry = pl_malloc(sizeof *entry + copied);
    entry->bytes = sizeof *entry + copied;
    entry->kind = MARK;
    entry->counter = counter;
    if (counter)
        counter->started++;

    struct pl_peer *state = pl_peer_of(worker, peer);
    struct pl_backlog *backlog = state->backlog ? state->backlog : begin_backlog(worker, peer);
    if (lane < PL_LANES) {
        state->cursors[lane] = &pl_no_cursor;
        state->open[lane] = NULL;
    }
    pl_queue_push(&backlog->lanes[lane], &entry->node);
    pl_budget_charge(account_of(lane), entry->bytes);
    if (lane == PL_REPLY_LANE) {
        count_reply_bytes(worker, peer, entry->bytes);
        pl_self.queued_reply_bytes += entry->bytes;
    }
    pl_count_up(&worker->links[pl_transport_to(peer)].queued, 1);
    return entry;
}

static void enqueue_message(struct pl_worker *worker, const struct pl_outgoing *message)
{
    size_t copied = message->borrowed ? 0 : message->size;
    struct queued *entry =
        enqueue(worker, message->peer, pl_lane_of(message->header), copied, NULL);
    entry->kind = MESSAGE;
    entry->message = *message;
    if (message->header.nargs)
        entry->message.args =
            memcpy(entry->args, message->args, message->header.nargs * sizeof *entry->args);
    if (copied)
        entry->message.data = memcpy(entry->data, message->data, copied);
}

static void enqueue_transfer(struct pl_worker *worker, const struct pl_outgoing_transfer *transfer)
{
    const struct pl_transfer *rest = &transfer->rest;
    size_t copied = rest->copy && !transfer->borrowed ? rest->size : 0;
    struct queued *entry = enqueue(worker, rest->peer, transfer->lane, copied, rest->cookie);
    entry->kind = TRANSFER;
    entry->transfer = *transfer;
    if (copied) {
        entry->transfer.rest.local = memcpy(entry->data, rest->local, copied);
        entry->transfer.rest.local_region = NULL;
    }
}

/* Hands the channel as much as it takes. Returns how many parts that made. */
static size_t start_parts(struct pl_link *link, struct pl_outgoing_transfer *transfer)
{
    size_t parts = 0;
    for (struct pl_transfer *rest = &transfer->rest; rest->size; parts++) {
        size_t taken = (transfer->is_put ? link->ops.put : link->ops.get)(link->channel, rest);
        if (!taken)
            break;
        rest->local = (char *)rest->local + taken;
        rest->local_offset += rest->local_region ? taken : 0;
        rest->remote += taken;
        rest->remote_offset += taken;
        rest->size -= taken;
    }
    return parts;
}

/* Leaving it. */

/* Returns whether the entry has left whole, and sets "moved" if any of it has. */
static bool advance(struct pl_link *link, struct queued *entry, bool *moved)
{
    bool whole = true, begun = false;
    if (entry->kind == MESSAGE) {
        struct pl_outgoing *message = &entry->message;
        size_t size_before = message->size;
        /* The segment that a reply borrows from may have been destroyed meanwhile. */
        if (pl_lane_of(message->header) == PL_REPLY_LANE && message->borrowed)
            pl_check_own_range(message->peer, message->data, message->size, "a get");
        const struct queued *next = PL_ENTRY(entry->node.next, struct queued, node);
        message->more = next && next->kind == MESSAGE;
        whole = pl_write_message(link, message);
        pl_guard_end();
        begun = whole || message->size != size_before;
    } else if (entry->kind == TRANSFER) {
        size_t parts = start_parts(link, &entry->transfer);
        /* Only the counter's own thread may raise "started", so new parts count the other way. */
        if (parts && entry->counter)
            pl_counter_finish(entry->counter, -parts);
        whole = !entry->transfer.rest.size;
        begun = parts;
    }
    if (begun)
        pl_link_used(link);
    *moved |= whole || begun;
    return whole;
}

static bool flush_lane(struct pl_worker *worker, struct pl_backlog *backlog, unsigned lane)
{
    struct pl_link *link = &worker->links[pl_transport_to(backlog->peer)];
    bool moved = false;
    size_t freed = 0;
    for (struct queued *entry;
         (entry = PL_ENTRY(backlog->lanes[lane].first, struct queued, node)) &&
         advance(link, entry, &moved);) {
        pl_queue_pop(&backlog->lanes[lane]);
        pl_count_up(&link->queued, (size_t)-1);
        if (entry->counter)
            pl_counter_finish(entry->counter, 1);
        freed += entry->bytes;
        free(entry);
    }
    if (freed)
        pl_budget_refund(account_of(lane), freed);
    if (freed && lane == PL_REPLY_LANE)
        count_reply_bytes(worker, backlog->peer, -freed);
    return moved;
}

/* Lanes, and peers, may draw on the same room in the conduit. So whoever got some goes last. */
static bool flush_lanes(struct pl_worker *worker, struct pl_backlog *backlog, bool *is_empty)
{
    bool moved = false;
    for (unsigned first = backlog->first_lane, i = 0; i < PL_BACKLOG_LANES; i++) {
        unsigned lane = (first + i) % PL_BACKLOG_LANES;
        if (flush_lane(worker, backlog, lane) && !moved) {
            moved = true;
            backlog->first_lane = lane + 1;
        }
        *is_empty &= !backlog->lanes[lane].first;
    }
    return moved;
}

bool pl_flush_backlogs(struct pl_worker *worker)
{
    bool any_moved = false;
    struct pl_queue all = pl_queue_take(&worker->backlogs), served = {0};
    for (struct pl_node *node; (node = pl_queue_pop(&all));) {
        struct pl_backlog *backlog = PL_ENTRY(node, struct pl_backlog, node);
        bool is_empty = true, moved = flush_lanes(worker, backlog, &is_empty);
        any_moved |= moved;
        if (is_empty) {
            pl_peer_of(worker, backlog->peer)->backlog = NULL;
            free(backlog);
        } else {
            pl_queue_push(moved ? &served : &worker->backlogs, node);
        }
    }
    pl_queue_append(&worker->backlogs, served);
    if (any_moved && !worker->backlogs.first)
        worker->chores &= ~PL_BACKLOGS;
    return any_moved;
}

/* For senders. */

bool pl_lane_has_backlog(struct pl_worker *worker, pl_rank peer, unsigned lane)
{
    const struct pl_backlog *backlog = pl_peer_of(worker, peer)->backlog;
    return backlog && backlog->lanes[lane].first;
}

bool pl_lane_waits(pl_rank peer, unsigned lane)
{
    struct pl_worker *worker = pl_choose_worker();
    if (!(pl_chores(worker) & PL_BACKLOGS))
        return false;
    pl_lock_channels(worker);
    bool waits = pl_lane_has_backlog(worker, peer, lane);
    pl_unlock_channels(worker);
    return waits;
}

bool pl_may_queue(pl_rank peer, unsigned lane, size_t size)
{
    return pl_can_afford(lane, size) && !pl_lane_waits(peer, lane);
}

void pl_mark_backlog(pl_rank peer, unsigned lane, struct pl_counter *counter)
{
    struct pl_worker *worker = pl_choose_worker();
    pl_lock_channels(worker);
    if (pl_lane_has_backlog(worker, peer, lane))
        enqueue(worker, peer, lane, 0, counter);
    pl_unlock_channels(worker);
}

static bool should_queue(enum pl_queueing queueing, bool begun)
{
    return queueing == PL_ALWAYS_QUEUE || (queueing == PL_QUEUE_IF_BEGUN && begun);
}

static void open_direct_path(struct pl_worker *worker, struct pl_link *link, pl_rank rank,
                             enum pl_lane lane)
{
    struct pl_peer *peer = pl_peer_of(worker, rank);
    peer->open[lane] = link;
    if (link == &worker->links[PL_SHARED_MEMORY])
        peer->cursors[lane] = link->ops.cursor(link->channel, rank, lane);
}

bool pl_try_send(struct pl_outgoing *message, enum pl_queueing queueing)
{
    struct pl_worker *worker = pl_choose_worker();
    struct pl_header *header = &message->header;
    size_t size_before = message->size;
    pl_lock_channels(worker);
    struct pl_link *link = pl_peer_of(worker, message->peer)->open[pl_lane_of(*header)];
    bool blocked = false;
    if (pl_unlikely(!link)) {
        link = &worker->links[pl_transport_to(message->peer)];
        blocked = pl_lane_has_backlog(worker, message->peer, pl_lane_of(*header));
        if (!blocked)
            open_direct_path(worker, link, message->peer, pl_lane_of(*header));
    }

    bool is_cut = pl_medium_data_at(header->nargs) + message->size > link->max_message;
    if (header->kind & GEX_FLAG_AM_LONG) {
        header->kind |= PL_TAIL;
    } else if (!(header->kind & PL_TAIL) && is_cut) {
        header->kind |= PL_TAIL;
        message->tail = (struct pl_tail){(uint64_t)worker->mediums_cut++ << 32, message->size};
    }
    if (is_cut && queueing == PL_QUEUE_IF_BEGUN && !message->borrowed)
        blocked |= !pl_can_afford(pl_lane_of(*header), message->size);

    bool sent = !blocked && pl_write_message(link, message), begun = message->size != size_before;
    if (sent || begun)
        pl_link_used(link);
    if (!sent && should_queue(queueing, begun)) {
        enqueue_message(worker, message);
        sent = true;
    }
    pl_unlock_channels(worker);
    return sent;
}

bool pl_try_transfer(struct pl_outgoing_transfer *transfer, enum pl_queueing queueing)
{
    struct pl_transfer *rest = &transfer->rest;
    if (queueing == PL_QUEUE_IF_BEGUN && rest->copy && !pl_can_afford(transfer->lane, rest->size))
        return false;
    struct pl_worker *worker = pl_choose_worker();
    struct pl_link *link = &worker->links[PL_NETWORK];
    pl_lock_channels(worker);
    bool blocked = pl_unlikely(pl_chores(worker) & PL_BACKLOGS) &&
                   pl_lane_has_backlog(worker, rest->peer, transfer->lane);
    size_t parts = blocked ? 0 : start_parts(link, transfer);
    if (parts)
        pl_link_used(link);
    if (rest->cookie)
        ((struct pl_counter *)rest->cookie)->started += parts;
    bool sent = !rest->size;
    if (!sent && should_queue(queueing, parts)) {
        enqueue_transfer(worker, transfer);
        sent = true;
    }
    pl_unlock_channels(worker);
    return sent;
}
