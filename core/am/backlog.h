/* Sending without waiting: straight into a channel, or by way of the peer's backlog. */
#ifndef PL_BACKLOG_H
#define PL_BACKLOG_H

#include "am/lanes.h"
#include "am/message.h"
#include "am/thread.h"
#include "am/worker.h"

enum pl_line_result { PL_NO_LINE, PL_LINE_SENT, PL_LINE_NEEDS_WAKE };

/* The quickest path: a message of one cache line, to a neighbour. It calls nothing, so the caller
 * does the waking. */
PL_INLINE enum pl_line_result pl_send_line(pl_rank rank, struct pl_header header, enum pl_lane lane,
                                           const void *args, const void *data, size_t size)
{
    struct pl_worker *worker = pl_self.worker;
    size_t total = pl_whole_size(header.nargs, size);
    if (size > PL_LINE_MESSAGE || !pl_lock_by_bias(&worker->channel_lock, PL_CHANNEL_LEVEL))
        return PL_NO_LINE;
    const struct pl_peer *peer = atomic_load_explicit(&worker->peers[rank], memory_order_acquire);
    if (pl_unlikely(!peer || !pl_cursor_has_room(peer->cursors[lane], total))) {
        pl_unlock_by_bias(PL_CHANNEL_LEVEL);
        return PL_NO_LINE;
    }
    struct pl_cursor *cursor = peer->cursors[lane];
    struct pl_line *line = cursor->next;
    pl_write_whole(line->message, header, args, data, size);
    pl_cursor_commit(cursor, line, total);
    pl_count_up(&worker->links[PL_SHARED_MEMORY].sent, 1);
    pl_unlock_by_bias(PL_CHANNEL_LEVEL);
    atomic_signal_fence(memory_order_seq_cst); /* a sleeper makes up for a real one */
    return pl_unlikely(atomic_load_explicit(cursor->asleep, memory_order_relaxed))
               ? PL_LINE_NEEDS_WAKE
               : PL_LINE_SENT;
}

/* The direct path: sends a Short or a Medium in one step if it can, and otherwise does nothing. */
PL_INLINE bool pl_send_directly(pl_rank rank, struct pl_header header, const void *args,
                                const void *data, size_t size, bool more)
{
    struct pl_worker *worker = pl_self.worker;
    size_t total = pl_whole_size(header.nargs, size);
    if (!pl_lock_by_bias(&worker->channel_lock, PL_CHANNEL_LEVEL))
        return false;
    const struct pl_peer *peer = atomic_load_explicit(&worker->peers[rank], memory_order_acquire);
    struct pl_link *link = pl_likely(peer) ? peer->open[pl_lane_of(header)] : NULL;
    char *room = pl_likely(link && (!size || total <= link->max_message))
                     ? link->ops.reserve(link->channel, rank, pl_lane_of(header), total)
                     : NULL;
    if (pl_likely(room)) {
        pl_write_whole(room, header, args, data, size);
        link->ops.commit(link->channel, total, more);
        pl_link_used(link);
    }
    pl_unlock_by_bias(PL_CHANNEL_LEVEL);
    return room != NULL;
}

/* Hands this thread's worker as much of the message as its channel takes, and perhaps queues the
 * rest. Returns whether nothing is left for the caller. */
bool pl_try_send(struct pl_outgoing *message, enum pl_queueing queueing);

struct pl_outgoing_transfer {
    struct pl_transfer rest; /* its cookie is a counter, or null */
    bool is_put;
    bool borrowed; /* although rest.copy is set, the source stays until it has left the backlog */
    unsigned lane; /* PL_TRANSFER_LANE, or PL_REQUEST_LANE to stay in order with requests */
};

/* The same for a put or get of the network's. */
bool pl_try_transfer(struct pl_outgoing_transfer *transfer, enum pl_queueing queueing);

/* These need the channel lock. Flushing returns whether anything left. */
bool pl_flush_backlogs(struct pl_worker *worker);
bool pl_lane_has_backlog(struct pl_worker *worker, pl_rank peer, unsigned lane);

#endif
