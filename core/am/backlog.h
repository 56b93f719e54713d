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

/* The direct path is taken with the channel lock, if that is biased to this thread. Returns null,
 * without the lock, if it is not, or if the peer is new. */
PL_INLINE const struct pl_peer *pl_enter_direct_path(struct pl_worker *worker, pl_rank rank)
{
    if (!pl_lock_by_bias(&worker->channel_lock, PL_CHANNEL_LEVEL))
        return NULL;
    const struct pl_peer *peer = atomic_load_explicit(&worker->peers[rank], memory_order_acquire);
    if (pl_unlikely(!peer))
        pl_unlock_by_bias(PL_CHANNEL_LEVEL);
    return peer;
}

/* On the direct path: sends in room that the conduit reserves, if there is any. */
PL_INLINE bool pl_write_by_conduit(struct pl_link *link, pl_rank rank, enum pl_lane lane,
                                   struct pl_header header, const void *args, const void *data,
                                   size_t size, bool more)
{
    size_t total = pl_whole_size(header.nargs, size);
    char *room = pl_likely(link && (!size || total <= link->max_message))
                     ? link->ops.reserve(link->channel, rank, lane, total)
                     : NULL;
    if (pl_unlikely(!room))
        return false;
    pl_write_whole(room, header, args, data, size);
    link->ops.commit(link->channel, total, more);
    pl_link_used(link);
    return true;
}

/* Sends a Short or a Medium in one step if it can, and otherwise does nothing. */
PL_INLINE bool pl_send_directly(pl_rank rank, struct pl_header header, const void *args,
                                const void *data, size_t size, bool more)
{
    struct pl_worker *worker = pl_self.worker;
    const struct pl_peer *peer = pl_enter_direct_path(worker, rank);
    if (pl_unlikely(!peer))
        return false;
    enum pl_lane lane = pl_lane_of(header);
    size_t lines = pl_lines_for(pl_whole_size(header.nargs, size));
    bool sent =
        peer->cursors[lane] != &pl_no_cursor && pl_cursor_has_room(peer->cursors[lane], lines);
    if (!sent)
        sent = pl_write_by_conduit(peer->open[lane], rank, lane, header, args, data, size, more);
    else if (pl_write_at_cursor(worker, peer->cursors[lane], lines, header, args, data, size))
        pl_wake(rank);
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
