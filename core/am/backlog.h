/* Sending without waiting: straight into a channel, or by way of the peer's backlog. */
#ifndef PL_BACKLOG_H
#define PL_BACKLOG_H

#include "am/lanes.h"
#include "am/message.h"
#include "am/sleep.h"
#include "am/thread.h"
#include "am/worker.h"

/* With the channel lock, and room. Returns whether the peer needs waking. */
PL_INLINE bool pl_write_at_cursor(struct pl_worker *worker, struct pl_cursor *cursor, size_t lines,
                                  struct pl_header header, const void *args, const void *data,
                                  size_t size)
{
    atomic_size_t *sent = &worker->links[PL_SHARED_MEMORY].sent;
    struct pl_line *line = cursor->next;
    pl_cursor_commit(cursor, line, lines,
                     pl_write_whole((char *)line + PL_FRAME_SIZE, header, args, data, size));
    /* In an exchange there is time to get ready for the next, which is probably as large. */
    if (lines > 1 && (pl_lane_of(header) == PL_REPLY_LANE || !pl_has_sent(&worker->pacing, sent)))
        pl_cursor_prefetch(cursor, lines);
    pl_count_up(sent, 1);
    atomic_signal_fence(memory_order_seq_cst); /* a sleeper makes up for a real one */
    return pl_unlikely(atomic_load_explicit(cursor->asleep, memory_order_relaxed));
}

enum pl_line_result { PL_NO_LINE, PL_LINE_SENT, PL_LINE_NEEDS_WAKE };

/* The quickest path: a Short of one cache line, to a neighbour. It calls nothing, so the caller
 * does the waking. */
PL_INLINE enum pl_line_result pl_send_line(pl_rank rank, struct pl_header header, enum pl_lane lane,
                                           const void *args)
{
    struct pl_worker *worker = pl_self.worker;
    if (pl_unlikely(pl_short_size(header.nargs) > PL_LINE_MESSAGE) ||
        !pl_lock_by_bias(&worker->channel_lock, PL_CHANNEL_LEVEL))
        return PL_NO_LINE;
    const struct pl_peer *peer = atomic_load_explicit(&worker->peers[rank], memory_order_acquire);
    enum pl_line_result result = PL_NO_LINE;
    if (pl_likely(peer && pl_cursor_has_room(peer->cursors[lane], 1)))
        result = pl_write_at_cursor(worker, peer->cursors[lane], 1, header, args, NULL, 0)
                     ? PL_LINE_NEEDS_WAKE
                     : PL_LINE_SENT;
    pl_unlock_by_bias(PL_CHANNEL_LEVEL);
    return result;
}

/* The direct path: sends a Short or a Medium in one step if it can, and otherwise does nothing. */
PL_INLINE bool pl_send_directly(pl_rank rank, struct pl_header header, const void *args,
                                const void *data, size_t size, bool more)
{
    struct pl_worker *worker = pl_self.worker;
    enum pl_lane lane = pl_lane_of(header);
    size_t total = pl_whole_size(header.nargs, size), lines = pl_lines_for(total);
    if (!pl_lock_by_bias(&worker->channel_lock, PL_CHANNEL_LEVEL))
        return false;
    const struct pl_peer *peer = atomic_load_explicit(&worker->peers[rank], memory_order_acquire);
    struct pl_link *link = pl_likely(peer) ? peer->open[lane] : NULL;
    bool sent = link && total <= link->max_message;
    if (pl_likely(sent) && pl_cursor_has_room(peer->cursors[lane], lines)) {
        if (pl_write_at_cursor(worker, peer->cursors[lane], lines, header, args, data, size))
            pl_wake(rank);
    } else if (pl_likely(sent)) {
        char *room = link->ops.reserve(link->channel, rank, lane, total);
        if ((sent = room)) {
            pl_write_whole(room, header, args, data, size);
            link->ops.commit(link->channel, total, more);
            pl_link_used(link);
        }
    }
    pl_unlock_by_bias(PL_CHANNEL_LEVEL);
    return sent;
}

/* Hands this thread's worker as much of the message as its channel takes, and perhaps queues the
 * rest. Returns whether nothing is left for the caller. */
bool pl_try_send(struct pl_outgoing *message, enum pl_queueing queueing);

struct pl_outgoing_transfer {
    struct pl_transfer rest; /* its cookie is a counter, or null */
    bool is_put;
    bool borrowed; /* although rest.copy is set, the source stays until it has left the backlog */
    unsigned lane; /* PL_TRANSFER_LANE, or a lane of messages to stay in order with */
};

/* The same for a put or get of the network's. */
bool pl_try_transfer(struct pl_outgoing_transfer *transfer, enum pl_queueing queueing);

/* These need the channel lock. Flushing returns whether anything left. */
bool pl_flush_backlogs(struct pl_worker *worker);
bool pl_lane_has_backlog(struct pl_worker *worker, pl_rank peer, unsigned lane);

#endif
