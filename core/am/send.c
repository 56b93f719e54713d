#include "am/send.h"

#include <stdio.h>
#include <stdlib.h>

#include "am/hold.h"
#include "am/onesided.h"
#include "job/fatal.h"

/* A peer's requests are held back while this much memory waits to be sent to it as replies. */
enum { CONGESTED_BYTES = 1 << 20 };

struct queued {
    struct queued *next;
    size_t bytes;
    struct pl_outgoing message;
    uint32_t args[PL_MAX_HEAD / sizeof(uint32_t)];
    char data[];
};

struct pl_backlog {
    struct pl_backlog *next;
    pl_rank peer;
    struct lane_queue {
        struct queued *first, *last;
        size_t bytes;
    } lanes[PL_LANES];
};

static bool send_whole(struct pl_link *link, const struct pl_outgoing *message)
{
    size_t data_at = pl_medium_data_at(message->header.nargs);
    size_t total = message->size ? data_at + message->size : pl_short_size(message->header.nargs);
    char *room = link->conduit.reserve(message->peer, pl_lane_of(message->header), total);
    if (!room)
        return false;
    pl_write_head(room, message->header, message->args);
    if (message->size)
        memcpy(room + data_at, message->data, message->size);
    link->conduit.commit(total, message->more);
    return true;
}

static bool send_piece(struct pl_link *link, struct pl_outgoing *message)
{
    size_t size = PL_MIN(message->size, link->limits.max_message - PL_PIECE_DATA_AT);
    char *room =
        link->conduit.reserve(message->peer, pl_lane_of(message->header), PL_PIECE_DATA_AT + size);
    if (!room)
        return false;
    struct pl_header header = pl_make_header(0, message->header.kind | PL_PIECE, 0, 0);
    uint64_t where = message->tail.where + message->tail.total - message->size;
    memcpy(room, &header, sizeof header);
    memcpy(room + sizeof header, &where, sizeof where);
    memcpy(room + PL_PIECE_DATA_AT, message->data, size);
    link->conduit.commit(PL_PIECE_DATA_AT + size, true);
    message->data += size;
    message->size -= size;
    return true;
}

/* Hands the conduit as much as it takes, with the lock held. Returns whether that was all. */
static bool advance(struct pl_link *link, struct pl_outgoing *message)
{
    if (!(message->header.kind & PL_TAIL))
        return send_whole(link, message);

    size_t tail_at = pl_tail_at(message->header.nargs), data_at = tail_at + sizeof message->tail;
    while (data_at + message->size > link->limits.max_message)
        if (!send_piece(link, message))
            return false;
    char *room =
        link->conduit.reserve(message->peer, pl_lane_of(message->header), data_at + message->size);
    if (!room)
        return false;
    pl_write_head(room, message->header, message->args);
    memcpy(room + tail_at, &message->tail.where, sizeof(uint64_t));
    memcpy(room + tail_at + sizeof(uint64_t), &message->tail.total, sizeof(uint64_t));
    if (message->size)
        memcpy(room + data_at, message->data, message->size);
    link->conduit.commit(data_at + message->size, message->more);
    return true;
}

static void update_congestion(const struct pl_backlog *backlog)
{
    size_t bytes = backlog->lanes[PL_REPLY_LANE].bytes;
    bool congested = pl_peers[backlog->peer].congested;
    if (congested ? bytes <= CONGESTED_BYTES / 2 : bytes > CONGESTED_BYTES)
        pl_set_congested(backlog->peer, !congested);
}

static void enqueue(struct pl_link *link, const struct pl_outgoing *message)
{
    size_t copied = message->borrowed ? 0 : message->size;
    struct queued *entry = pl_malloc(sizeof *entry + copied);
    entry->next = NULL;
    entry->bytes = sizeof *entry + copied;
    entry->message = *message;
    if (message->header.nargs)
        entry->message.args =
            memcpy(entry->args, message->args, message->header.nargs * sizeof *entry->args);
    if (copied)
        entry->message.data = memcpy(entry->data, message->data, copied);

    struct pl_backlog *backlog = pl_peers[message->peer].backlog;
    if (!backlog) {
        backlog = pl_peers[message->peer].backlog = pl_calloc(1, sizeof *backlog);
        backlog->peer = message->peer;
        backlog->next = atomic_exchange(&link->backlogs, backlog);
        pl_caretaker_rouse();
    }
    struct lane_queue *queue = &backlog->lanes[pl_lane_of(message->header)];
    *(queue->first ? &queue->last->next : &queue->first) = entry;
    queue->last = entry;
    queue->bytes += entry->bytes;
    pl_count_up(&link->queued, 1);
    update_congestion(backlog);
}

static bool flush_queue(struct pl_link *link, struct lane_queue *queue)
{
    bool moved = false;
    while (queue->first) {
        struct queued *entry = queue->first;
        size_t size_before = entry->message.size;
        entry->message.more = entry->next != NULL;
        if (!advance(link, &entry->message))
            return moved || entry->message.size != size_before;
        moved = true;
        queue->first = entry->next;
        queue->bytes -= entry->bytes;
        pl_count_up(&link->queued, (size_t)-1);
        pl_link_used(link);
        free(entry);
    }
    return moved;
}

bool pl_flush_backlogs(struct pl_link *link)
{
    bool moved = false;
    struct pl_backlog *first = link->backlogs;
    for (struct pl_backlog **at = &first; *at;) {
        struct pl_backlog *backlog = *at;
        moved |= flush_queue(link, &backlog->lanes[PL_REPLY_LANE]);
        moved |= flush_queue(link, &backlog->lanes[PL_REQUEST_LANE]);
        update_congestion(backlog);
        if (backlog->lanes[PL_REPLY_LANE].first || backlog->lanes[PL_REQUEST_LANE].first) {
            at = &backlog->next;
        } else {
            *at = backlog->next;
            pl_peers[backlog->peer].backlog = NULL;
            free(backlog);
        }
    }
    atomic_store_explicit(&link->backlogs, first, memory_order_relaxed);
    return moved;
}

bool pl_lane_has_backlog(pl_rank peer, enum pl_lane lane)
{
    return pl_peers[peer].backlog && pl_peers[peer].backlog->lanes[lane].first;
}

static void describe_full_lane(void *peer, char *text, size_t size)
{
    snprintf(text, size, "room in the queue to rank %u, which takes no requests", *(pl_rank *)peer);
}

bool pl_send(struct pl_outgoing *message, enum pl_when_full when_full)
{
    static atomic_uint medium_number;
    struct pl_link *link = pl_peers[message->peer].link;
    if (message->header.kind & GEX_FLAG_AM_LONG) {
        message->header.kind |= PL_TAIL;
    } else if (pl_medium_data_at(message->header.nargs) + message->size >
               link->limits.max_message) {
        message->header.kind |= PL_TAIL;
        message->tail = (struct pl_tail){(uint64_t)medium_number++ << 32, message->size};
    }

    struct pl_wait wait = {.call = "a request", describe_full_lane, &message->peer};
    for (;; pl_wait_step(&wait)) {
        size_t size_before = message->size;
        pl_lock(link->lock);
        bool sent = !pl_lane_has_backlog(message->peer, pl_lane_of(message->header)) &&
                    advance(link, message);
        bool begun = message->size != size_before;
        if (sent || begun)
            pl_link_used(link);
        if (!sent && (when_full == PL_QUEUE || (when_full == PL_REFUSE && begun))) {
            enqueue(link, message);
            sent = true;
        }
        pl_unlock(link->lock);
        if (sent || when_full == PL_REFUSE)
            return sent;
        if (begun)
            wait.patience = (struct pli_patience){0};
    }
}

bool pl_nothing_waits_before(pl_rank peer, enum pl_lane lane)
{
    struct pl_link *link = pl_peers[peer].link;
    pl_lock(link->lock);
    bool empty = !pl_lane_has_backlog(peer, lane);
    pl_unlock(link->lock);
    return empty;
}

/* The message follows the put at once: a conduit keeps them in order. */
static void send_long_by_put(struct pl_outgoing *message, uint64_t key, const char *call)
{
    struct pl_counter counter = {0};
    bool copy = message->size <= PL_COPY_PUTS_UP_TO;
    pl_network_put((struct pl_transfer){.peer = message->peer,
                                        .local = (void *)message->data,
                                        .remote = message->tail.where,
                                        .key = key,
                                        .size = message->size,
                                        .copy = copy,
                                        .cookie = copy ? NULL : &counter},
                   PL_POLL);
    message->size = 0;
    pl_send(message, PL_POLL);
    PL_WAIT_WHILE (!pl_counter_done(&counter), call)
        continue;
}

bool pl_send_long(struct pl_outgoing *message, enum pl_when_full when_full, const char *call)
{
    if (!message->size)
        return pl_send(message, when_full);

    gex_EP_Location_t owner = {message->peer, message->header.endpoint};
    struct pl_target target = pl_resolve(owner, (void *)message->tail.where, message->size, call);
    if (target.local) {
        /* A refusal must leave the destination untouched, so decide before the copy. */
        if (when_full == PL_REFUSE &&
            !pl_nothing_waits_before(message->peer, pl_lane_of(message->header)))
            return false;
        memmove(target.local, message->data, message->size);
        message->size = 0;
        return pl_send(message, when_full == PL_REFUSE ? PL_QUEUE : when_full);
    }
    if (target.one_sided && when_full == PL_POLL &&
        message->size > pl_network_link->limits.max_message) {
        send_long_by_put(message, target.key, call);
        return true;
    }
    return pl_send(message, when_full);
}

static bool send_internal(pl_rank peer, const struct pl_message *message, unsigned direction,
                          enum pl_when_full when_full)
{
    pl_assert(message->head_size <= PL_MAX_HEAD && message->head_size % 4 == 0);
    pl_assert(message->dest || message->size <= PLI_MAX_MEDIUM);
    struct pl_header header = pl_make_header(
        PLI_CALL(message->handler, message->head_size / sizeof(uint32_t)),
        PL_INTERNAL | direction | (message->dest ? GEX_FLAG_AM_LONG : GEX_FLAG_AM_MEDIUM), 0, 0);
    if (!message->dest &&
        pl_send_directly(peer, header, message->head, message->data, message->size, message->more))
        return true;
    struct pl_outgoing outgoing = {.header = header,
                                   .peer = peer,
                                   .more = message->more,
                                   .borrowed = message->borrowed,
                                   .args = message->head,
                                   .data = message->data,
                                   .size = message->size,
                                   .tail = {(uintptr_t)message->dest, message->size}};
    return pl_send(&outgoing, when_full);
}

bool pl_am_request(pl_rank peer, const struct pl_message *message, enum pl_when_full when_full)
{
    if (when_full == PL_POLL)
        pl_poll_occasionally(0);
    return send_internal(peer, message, GEX_FLAG_AM_REQUEST, when_full);
}

void pl_am_reply(pl_rank peer, const struct pl_message *message)
{
    send_internal(peer, message, GEX_FLAG_AM_REPLY, PL_QUEUE);
}

size_t pl_am_piece_size(pl_rank peer, size_t head_size)
{
    size_t data_at = pl_medium_data_at((unsigned)(head_size / sizeof(uint32_t)));
    return PL_MIN(pl_peers[peer].link->limits.max_message - data_at, PLI_MAX_MEDIUM);
}
