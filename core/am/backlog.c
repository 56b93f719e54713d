#include "am/backlog.h"

#include <stdlib.h>

#include "am/budget.h"
#include "am/directory.h"

/* A peer's requests are held back while this much memory waits to be sent to it as replies. */
enum { CONGESTED_BYTES = 1 << 20 };

struct queued {
    struct pl_node node;
    size_t bytes;
    struct pl_outgoing message;
    uint32_t args[PL_MAX_HEAD / sizeof(uint32_t)];
    char data[];
};

struct pl_backlog {
    struct pl_node node;
    pl_rank peer;
    struct pl_queue lanes[PL_LANES];
    size_t bytes[PL_LANES];
};

static char *reserve(struct pl_link *link, const struct pl_outgoing *message, size_t size)
{
    return link->ops.reserve(link->channel, message->peer, pl_lane_of(message->header), size);
}

static bool send_whole(struct pl_link *link, const struct pl_outgoing *message)
{
    size_t data_at = pl_medium_data_at(message->header.nargs);
    size_t total = message->size ? data_at + message->size : pl_short_size(message->header.nargs);
    char *room = reserve(link, message, total);
    if (!room)
        return false;
    pl_write_head(room, message->header, message->args);
    if (message->size)
        memcpy(room + data_at, message->data, message->size);
    link->ops.commit(link->channel, total, message->more);
    return true;
}

static bool send_piece(struct pl_link *link, struct pl_outgoing *message)
{
    size_t size = PL_MIN(message->size, link->max_message - PL_PIECE_DATA_AT);
    char *room = reserve(link, message, PL_PIECE_DATA_AT + size);
    if (!room)
        return false;
    struct pl_header header = pl_make_header(0, message->header.kind | PL_PIECE, 0, 0);
    uint64_t where = message->tail.where + message->tail.total - message->size;
    memcpy(room, &header, sizeof header);
    memcpy(room + sizeof header, &where, sizeof where);
    memcpy(room + PL_PIECE_DATA_AT, message->data, size);
    link->ops.commit(link->channel, PL_PIECE_DATA_AT + size, true);
    message->data += size;
    message->size -= size;
    return true;
}

/* Hands the channel as much as it takes. Returns whether that was all. */
static bool advance(struct pl_link *link, struct pl_outgoing *message)
{
    if (!(message->header.kind & PL_TAIL))
        return send_whole(link, message);

    size_t tail_at = pl_tail_at(message->header.nargs), data_at = tail_at + sizeof message->tail;
    while (data_at + message->size > link->max_message)
        if (!send_piece(link, message))
            return false;
    char *room = reserve(link, message, data_at + message->size);
    if (!room)
        return false;
    pl_write_head(room, message->header, message->args);
    memcpy(room + tail_at, &message->tail.where, sizeof(uint64_t));
    memcpy(room + tail_at + sizeof(uint64_t), &message->tail.total, sizeof(uint64_t));
    if (message->size)
        memcpy(room + data_at, message->data, message->size);
    link->ops.commit(link->channel, data_at + message->size, message->more);
    return true;
}

static void update_congestion(struct pl_worker *worker, const struct pl_backlog *backlog)
{
    size_t bytes = backlog->bytes[PL_REPLY_LANE];
    bool congested = worker->peers[backlog->peer].congested;
    if (congested ? bytes <= CONGESTED_BYTES / 2 : bytes > CONGESTED_BYTES) {
        worker->peers[backlog->peer].congested = !congested;
        worker->holding += congested ? -1U : 1U;
    }
}

static struct pl_backlog *begin_backlog(struct pl_worker *worker, pl_rank peer)
{
    struct pl_backlog *backlog = worker->peers[peer].backlog = pl_calloc(1, sizeof *backlog);
    backlog->peer = peer;
    pl_queue_push(&worker->backlogs, &backlog->node);
    worker->routes[peer].open = NULL;
    worker->chores |= PL_BACKLOGS;
    pl_rouse_progress_thread();
    return backlog;
}

static void enqueue(struct pl_worker *worker, const struct pl_outgoing *message)
{
    size_t copied = message->borrowed ? 0 : message->size;
    struct queued *entry = pl_malloc(sizeof *entry + copied);
    entry->bytes = sizeof *entry + copied;
    entry->message = *message;
    if (message->header.nargs)
        entry->message.args =
            memcpy(entry->args, message->args, message->header.nargs * sizeof *entry->args);
    if (copied)
        entry->message.data = memcpy(entry->data, message->data, copied);

    struct pl_backlog *backlog = worker->peers[message->peer].backlog;
    if (!backlog)
        backlog = begin_backlog(worker, message->peer);
    pl_queue_push(&backlog->lanes[pl_lane_of(message->header)], &entry->node);
    backlog->bytes[pl_lane_of(message->header)] += entry->bytes;
    pl_budget_charge((enum pl_account)pl_lane_of(message->header), entry->bytes);
    pl_count_up(&worker->links[pl_transport_to(message->peer)].queued, 1);
    update_congestion(worker, backlog);
}

static bool flush_lane(struct pl_worker *worker, struct pl_backlog *backlog, enum pl_lane lane)
{
    struct pl_link *link = &worker->links[pl_transport_to(backlog->peer)];
    bool moved = false;
    while (backlog->lanes[lane].first) {
        struct queued *entry = PL_ENTRY(backlog->lanes[lane].first, struct queued, node);
        struct pl_outgoing *message = &entry->message;
        size_t size_before = message->size;
        /* The segment that a reply borrows from may have been destroyed meanwhile. */
        if (lane == PL_REPLY_LANE && message->borrowed)
            pl_check_own_range(backlog->peer, message->data, message->size, "a get");
        message->more = entry->node.next != NULL;
        bool whole = advance(link, message);
        if (whole || message->size != size_before) {
            moved = true;
            pl_link_used(link);
        }
        if (!whole)
            break;
        pl_queue_pop(&backlog->lanes[lane]);
        backlog->bytes[lane] -= entry->bytes;
        pl_budget_refund((enum pl_account)lane, entry->bytes);
        pl_count_up(&link->queued, (size_t)-1);
        free(entry);
    }
    return moved;
}

bool pl_flush_backlogs(struct pl_worker *worker)
{
    bool moved = false;
    struct pl_queue all = pl_queue_take(&worker->backlogs);
    for (struct pl_node *node; (node = pl_queue_pop(&all));) {
        struct pl_backlog *backlog = PL_ENTRY(node, struct pl_backlog, node);
        moved |= flush_lane(worker, backlog, PL_REPLY_LANE);
        moved |= flush_lane(worker, backlog, PL_REQUEST_LANE);
        update_congestion(worker, backlog);
        if (backlog->lanes[PL_REPLY_LANE].first || backlog->lanes[PL_REQUEST_LANE].first) {
            pl_queue_push(&worker->backlogs, node);
        } else {
            worker->peers[backlog->peer].backlog = NULL;
            free(backlog);
        }
    }
    if (moved && !worker->backlogs.first)
        worker->chores &= ~PL_BACKLOGS;
    return moved;
}

bool pl_lane_has_backlog(const struct pl_worker *worker, pl_rank peer, enum pl_lane lane)
{
    const struct pl_backlog *backlog = worker->peers[peer].backlog;
    return backlog && backlog->lanes[lane].first;
}

bool pl_nothing_waits_before(pl_rank peer, enum pl_lane lane)
{
    struct pl_worker *worker = pl_choose_worker();
    if (!(pl_chores(worker) & PL_BACKLOGS))
        return true;
    pl_lock_channels(worker);
    bool empty = !pl_lane_has_backlog(worker, peer, lane);
    pl_unlock_channels(worker);
    return empty;
}

bool pl_try_send(struct pl_outgoing *message, enum pl_queueing queueing)
{
    struct pl_worker *worker = pl_choose_worker();
    struct pl_header *header = &message->header;
    size_t size_before = message->size;
    pl_lock_channels(worker);
    struct pl_link *link = worker->routes[message->peer].open;
    bool blocked = false;
    if (pl_unlikely(!link)) {
        link = &worker->links[pl_transport_to(message->peer)];
        blocked = pl_lane_has_backlog(worker, message->peer, pl_lane_of(*header));
        if (!worker->peers[message->peer].backlog)
            worker->routes[message->peer].open = link;
    }

    if (header->kind & GEX_FLAG_AM_LONG) {
        header->kind |= PL_TAIL;
    } else if (!(header->kind & PL_TAIL) &&
               pl_medium_data_at(header->nargs) + message->size > link->max_message) {
        header->kind |= PL_TAIL;
        message->tail = (struct pl_tail){(uint64_t)worker->mediums_cut++ << 32, message->size};
    }

    bool sent = !blocked && advance(link, message), begun = message->size != size_before;
    if (sent || begun)
        pl_link_used(link);
    if (!sent && (queueing == PL_ALWAYS_QUEUE || (queueing == PL_QUEUE_IF_BEGUN && begun))) {
        enqueue(worker, message);
        sent = true;
    }
    pl_unlock_channels(worker);
    return sent;
}
